"""Reads `env.wrappers`, and takes over the job of Gymnasium's `NormalizeObservation`."""

import copy
import re
from dataclasses import replace
from typing import Any

from rlpipe.config.settings import Settings
from rlpipe.core.trees import flatten, put

_NORMALIZER = re.compile(r"gymnasium\.wrappers\.(\w+\.)?NormalizeObservation")
# Those that do the same whether or not the observations are normalised.
_INDIFFERENT = re.compile(
    r"gymnasium\.wrappers\.(\w+\.)?"
    r"(\w+Reward|\w+Action|Record\w+|TimeLimit|(Flatten|FrameStack|Reshape)Observation)"
)
NORMALIZER_WARNING = (
    "NormalizeObservation is replaced by env.normalize_observations=true, so that its "
    "statistics are stored and exported with the policy."
)


def judged_with(tree: dict[str, Any]) -> Any:
    """The wrappers that a config's policy is evaluated and gated with."""
    values = flatten(tree)
    own = values.get("eval.env.wrappers")
    return values.get("env.wrappers", []) if own is None else own


def with_own_normalizer(settings: Settings) -> Settings:
    """Replaces a `NormalizeObservation` wrapper with `env.normalize_observations=true`.

    It returns `settings` itself if there is none, or if a later wrapper would then see other
    values. The probe refuses a `NormalizeObservation` that remains.
    """
    config, public = settings.config, copy.deepcopy(settings.public)
    training, judging, shown = config.env.wrappers, config.eval.env.wrappers, flatten(public)
    lists = {
        "env.wrappers": training,
        **({} if judging is None else {"eval.env.wrappers": judging}),
    }
    if _normalizer_in(training) is None:
        return settings
    kept = {}
    for key, wrappers in lists.items():
        if not isinstance(shown.get(key), list):  # it comes from ${oc.env:...}
            return settings
        index = _normalizer_in(wrappers)
        kept[key] = [spec for n, spec in enumerate(wrappers) if n != index]
        put(public, key, [spec for n, spec in enumerate(shown[key]) if n != index])
    put(public, "env.normalize_observations", True)
    own = {"wrappers": kept["env.wrappers"], "normalize_observations": True}
    eval_env = config.eval.env.model_copy(update={"wrappers": kept.get("eval.env.wrappers")})
    sections = {
        "env": config.env.model_copy(update=own),
        "eval": config.eval.model_copy(update={"env": eval_env}),
    }
    return replace(settings, config=config.model_copy(update=sections), public=public)


def _normalizer_in(wrappers: list[dict[str, Any]]) -> int | None:
    for index in reversed(range(len(wrappers))):
        if _NORMALIZER.fullmatch(wrappers[index]["_target_"]):
            return index
        if not _INDIFFERENT.fullmatch(wrappers[index]["_target_"]):
            break
    return None
