"""Parses command-line overrides, after respelling and quoting them as Hydra expects."""

import re
from collections.abc import Sequence
from itertools import islice

from hydra._internal.grammar import grammar_functions
from hydra.core.config_loader import ConfigLoader
from hydra.core.override_parser.overrides_parser import OverridesParser
from hydra.core.override_parser.types import Override as Override
from hydra.core.override_parser.types import Quote, QuotedString, RangeSweep
from hydra.errors import HydraException

from rlpipe.config.limits import MAX_JOBS, check_override
from rlpipe.config.redaction import escape
from rlpipe.config.schema import OPEN_MAPS, TEXT_KEYS, USER_MAPS
from rlpipe.core.errors import ConfigError
from rlpipe.core.secrets import scrub
from rlpipe.core.text import snake_case
from rlpipe.core.trees import is_under

_TOO_MANY = f"a range is past the limit of {MAX_JOBS:,} values."
_SHAPE = re.compile(r"(\+{0,2}|~)([^=]+)(?:=(.*))?", re.DOTALL)
# In a list: a quoted word, to be left alone, or a bare one with a placeholder or an equals sign.
_PLACEHOLDER_WORD = re.compile(r"""('[^']*'|"[^"]*")|([^\s,\[\]'"]*(?:\{\w+\}|=)[^\s,\[\]'"]*)""")


def parse(
    overrides: Sequence[str], multirun: bool = False, loader: ConfigLoader | None = None
) -> list[Override]:
    if isinstance(overrides, str):
        raise ConfigError("Overrides are a list of strings, such as ['+exp=cartpole_dqn'].")
    parser = OverridesParser.create(loader)  # glob() needs it
    parser.functions.functions["range"] = _short_range
    parsed = []
    for text in overrides:
        check_override(line := _respell(text, multirun))
        try:
            override = parser.parse_override(line)
        except HydraException as error:
            if _TOO_MANY in str(error):
                raise ConfigError(f"{scrub(text)}: {_TOO_MANY}") from None
            raise ConfigError(
                f"Cannot read {scrub(text)}. An override is key=value, and a value with commas, "
                "brackets or accents needs inner quotes: \"key='value'\"."
            ) from None
        if override.is_sweep_override() and not multirun:
            raise ConfigError(
                f"{scrub(text)} has several values. Add -m to train once with each, "
                "or write a list as [a,b]."
            )
        parsed.append(override)
    return parsed


def _short_range(start: float, stop: float | None = None, step: float = 1) -> RangeSweep:
    """Hydra's range(), unless it is so long that shuffling or sorting it would not end."""
    sweep = grammar_functions.range(start, stop, step)
    if next(islice(sweep.range(), MAX_JOBS, None), None) is not None:
        raise ValueError(_TOO_MANY)
    return sweep


def lines(overrides: Sequence[Override]) -> list[str]:
    return [str(override.input_line) for override in overrides]


def quoted(text: str) -> str:
    return QuotedString(text, Quote.single).with_quotes()


def literal(text: str) -> str:
    """`text` as an override's value, which Hydra will neither split nor interpolate."""
    return quoted(escape(text))


def respell_key(key: str) -> str:
    """The key in snake_case, unless it is Hydra's or inside a mapping that the user defines."""
    if key.startswith("hydra") or (is_under(key, *USER_MAPS) and not is_under(key, "schedules")):
        return key
    return snake_case(key)


def key_of(override: str) -> str:
    """The key that a `key=value` sets, without its pluses, and spelt as in the config."""
    return respell_key(override.lstrip("+").partition("=")[0])


def _respell(text: str, multirun: bool) -> str:
    match = _SHAPE.fullmatch(text)
    if match is None or match[3] is None:
        return text
    prefix, key, value = match.groups()
    key = respell_key(key)
    # These are not in Hydra's base config, and need no plus.
    is_free = key.startswith("extensions.") or is_under(key, *OPEN_MAPS, "trainer.kwargs")
    if is_free and prefix != "~":
        prefix = "++"
    if key in OPEN_MAPS and value == "{}":  # which Hydra would merge, to no effect
        value = "null"
    # Hydra would read the name 1.10 as a number, and refuse an accent.
    is_plain = value != "null" and not value.startswith(("'", '"'))
    is_plain &= not value.startswith("{") or key.startswith("trainer.")  # as in {out}/model.onnx
    if key == "trainer.command" and not multirun:  # Hydra would take {seed} for a dict
        value = _PLACEHOLDER_WORD.sub(lambda word: word[1] or quoted(word[2]), value)
    if is_under(key, *TEXT_KEYS) and is_plain and not (multirun and "," in value):
        value = quoted(value)
    return f"{prefix}{key}={value}"
