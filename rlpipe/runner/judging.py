"""Any policy outside a run: finds it and its environment, and gates it. Nothing is written."""

import logging
from collections.abc import Container, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import NamedTuple

from rlpipe.config.compose import Composer
from rlpipe.config.foreign_code import foreign_code
from rlpipe.config.overrides import Override, parse
from rlpipe.config.redaction import escape
from rlpipe.config.schema import DEFAULTS
from rlpipe.config.settings import Settings
from rlpipe.config.stored import stored_settings
from rlpipe.config.wrappers import judged_with
from rlpipe.core.errors import ConfigError
from rlpipe.core.interrupts import Interrupt
from rlpipe.core.policy import Policy, TrustAll
from rlpipe.core.trees import ABSENT, flatten, is_under
from rlpipe.evaluation.experience import Experience
from rlpipe.evaluation.first_action import try_first_action
from rlpipe.policies.function import FunctionPolicy
from rlpipe.policies.loading import on_backend, taking_masks
from rlpipe.policies.onnx_model import OnnxPolicy
from rlpipe.policies.uniform import UniformPolicy
from rlpipe.runner.assembly import targets
from rlpipe.runner.assembly.backend import thread_limit
from rlpipe.runner.assembly.environments import Environments
from rlpipe.runner.assembly.probing import probe_for_gate
from rlpipe.runner.gating import Gating, Judgement
from rlpipe.runner.locate import Found, is_python_function, readable_folder, require_policy, run_of
from rlpipe.runner.stored_overrides import allow_only, check_trust_in_config, given_text
from rlpipe.runner.users_code import running_users_code
from rlpipe.tracking.addresses import stored_uri

_PLAYED_IN = ("env.kwargs", "env.wrappers", "env.step_limit")
KEYS_FOR_PLAYING = (
    *("env.id", "env.metrics", "env.action_mask", *_PLAYED_IN, "eval.env", "eval.deterministic"),
    *("gate.env", "seed", "backend", "threads", "tracking.uri"),
)

log = logging.getLogger(__name__)


class Request(NamedTuple):
    """What the user asked to be gated or played."""

    policy: str | Path | Policy
    overrides: Sequence[str]
    trust_code: bool = False
    config_dir: str | Path | None = None
    experience: Experience = Experience()  # of a policy that is given as an object


class Ready(NamedTuple):
    policy: Policy
    experience: Experience
    settings: Settings
    environments: Environments
    trusted: Container[str]  # the code that a baseline may import
    interrupt: Interrupt


def gate(request: Request) -> Judgement:
    with made_ready(request, "eval", ("gate", *KEYS_FOR_PLAYING)) as ready:
        policy, experience, settings, environments, trusted, interrupt = ready
        uri = settings.config.tracking.uri
        gating = Gating(settings, environments, policy, uri, trusted, interrupt)
        return gating.run(policy, experience)


@contextmanager
def made_ready(request: Request, verb: str, allowed_keys: Sequence[str]) -> Iterator[Ready]:
    parsed = parse(request.overrides)
    allow_only(parsed, (*allowed_keys, "exp"), verb)
    # The policy plays in `eval.env`, whose values from a file would otherwise win over these.
    for override in parsed:
        if is_under(override.key_or_group, *_PLAYED_IN):
            override.key_or_group = f"eval.{override.key_or_group}"
    found = _find(request, parsed)
    settings_of = _settings_of_its_run if found.is_from_a_run else _composed_settings
    settings = _with_typed_kwargs_on_top(settings_of(found, parsed, request), parsed)
    config = settings.config
    if not config.gate.episodes and any(o.key_or_group == "gate.episodes" for o in parsed):
        raise ConfigError("gate.episodes must be at least 2 here.")
    if config.seed is None:
        raise ConfigError("seed: give a number, so that the verdict can be repeated.")
    if code := foreign_code(config, training=False):
        targets.search_working_folder()
    policy = on_backend(found.policy, None if config.backend == "auto" else config.backend)
    if config.env.action_mask:
        policy = taking_masks(policy)
    elif policy.needs_masks and any(o.key_or_group == "env.action_mask" for o in parsed):
        raise ConfigError("env.action_mask: this policy cannot act without a mask.")
    episodes = config.gate.episodes or DEFAULTS["gate"]["episodes"]
    settings, experience = settings.replace({"gate.episodes": episodes}), found.experience
    if found.wrappers not in (None, judged_with(settings.public)):  # so on another scale
        experience = experience._replace(worst_return=None)
    ranges = experience.metric_ranges
    if reduced_anew := [name for name in ranges if f"env.metrics.{name}" in settings.given]:
        experience = experience._replace(
            metric_ranges={name: ranges[name] for name in ranges.keys() - reduced_anew}
        )
    trusted = TrustAll() if request.trust_code else code
    with running_users_code() as (interrupt, cleanup), thread_limit(config.backend, config.threads):
        environments = Environments(settings.config, cleanup)
        probe_for_gate(environments)
        if isinstance(request.policy, str | Path) and not found.is_from_a_run:
            try_first_action(policy, found.address, environments.for_gate(policy).env)
        yield Ready(policy, experience, settings, environments, trusted, interrupt)


def _with_typed_kwargs_on_top(settings: Settings, overrides: Sequence[Override]) -> Settings:
    """Takes out of `gate.env.kwargs` whatever would hide a value that was typed."""
    typed = flatten({own.key_or_group: own.value() for own in overrides})
    hiding = {
        f"gate{key.removeprefix('eval')}" for key in typed if is_under(key, "eval.env.kwargs")
    }
    hiding = (hiding & flatten(settings.public).keys()) - typed.keys()
    return settings.with_values(dict.fromkeys(hiding, ABSENT)) if hiding else settings


def _find(request: Request, overrides: Sequence[Override]) -> Found:
    if not isinstance(request.policy, str | Path):
        return Found(request.policy, "The policy", None, request.experience, is_from_a_run=False)
    if request.trust_code or is_python_function(request.policy):
        targets.search_working_folder()
    return require_policy(request.policy, given_text(overrides, "tracking.uri"), request.trust_code)


def _composed_settings(found: Found, overrides: Sequence[Override], request: Request) -> Settings:
    if not any(override.key_or_group in ("env.id", "exp") for override in overrides):
        raise ConfigError(
            f"{found.address} has no run, so name its environment: env.id=ID or +exp."
        )
    lines = [
        f"++{own.key_or_group}={own.get_value_element_as_str()}"
        if is_under(own.key_or_group, "eval.env") and not own.is_delete()
        else str(own.input_line)
        for own in overrides
    ]
    settings = Composer(request.config_dir).settings(lines)
    is_sampled = not settings.config.eval.deterministic and "eval.deterministic" in settings.typed
    if is_sampled and isinstance(found.policy, FunctionPolicy | OnnxPolicy | UniformPolicy):
        log.warning("eval.deterministic: this policy acts alike either way.")
    return settings


def _settings_of_its_run(found: Found, overrides: Sequence[Override], request: Request) -> Settings:
    if request.config_dir:
        raise ConfigError("--config-dir: a run's policy is judged with the run's own config.")
    uri = given_text(overrides, "tracking.uri")
    with readable_folder(run_of(found.address, uri), uri) as folder:
        settings = stored_settings(folder.config, overrides)
        result, manifest = folder.read_result(), folder.read_manifest()
        is_final = found.address.startswith("models:") or (result and result.status == "finished")
        if manifest and not is_final:
            step = found.policy.step
            log.warning("The run has not finished. This is its policy from step %d.", step)
    if settings.config.gate.baseline and not {"gate.baseline", "tracking.uri"} & settings.given:
        # In any other store, the run's baseline would count as not yet set, and go untested.
        # A run without a manifest was just downloaded from the default store.
        configured = settings.config.tracking.uri if manifest else None
        store = stored_uri(configured, (manifest or {}).get("trackingUri"))
        settings = settings.with_values({"tracking.uri": escape(store)})
    config, own = settings.config, settings.config.eval.env
    inherited = [f"env.kwargs.{key}" for key in config.env.kwargs if key not in own.kwargs]
    inherited += ["env.wrappers"] if own.wrappers is None else []
    settings.require_credentials("eval", "gate", *inherited)
    check_trust_in_config(foreign_code(config, training=False), overrides, request.trust_code)
    return settings
