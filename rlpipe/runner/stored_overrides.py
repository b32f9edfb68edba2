"""Checks the overrides that `resume`, `sync`, `eval` and `play` put on top of a stored run."""

import re
from collections.abc import Sequence

from rlpipe.config.overrides import Override, lines
from rlpipe.config.validate import KEYS, unknown_key
from rlpipe.core.errors import ConfigError
from rlpipe.core.trees import is_under


def given_text(overrides: Sequence[Override], key: str) -> str | None:
    """The value that the overrides give `key`, unless they give none, or null."""
    values = [override.value() for override in overrides if override.key_or_group == key]
    return str(values[-1]) if values and values[-1] is not None else None


def allow_only(overrides: Sequence[Override], allowed: Sequence[str], verb: str) -> None:
    for key in (override.key_or_group for override in overrides):
        if not is_under(key, *allowed):
            if not is_under(key, *KEYS):
                raise unknown_key(key)
            raise ConfigError(f"{key} has no effect on {verb}, which takes {', '.join(allowed)}.")


def check_trust_in_config(
    code: Sequence[str], overrides: Sequence[Override], trust_code: bool
) -> None:
    """Refuses to import what a stored config names, unless the overrides name it too."""
    typed = {word for line in lines(overrides) for word in re.findall(r"[\w.:/\-]+", line)}
    if not trust_code and (unknown := [name for name in code if name not in typed]):
        raise ConfigError(
            f"This run's config would import or run {', '.join(unknown)}. "
            "If you trust where it came from, add --trust-code."
        )
