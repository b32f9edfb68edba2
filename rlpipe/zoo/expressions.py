"""Reads the Python expressions in RL Zoo's files as data. Nothing in them is ever run."""

import ast
import re
from typing import Any

from rlpipe.config.trainer_keys import names_a_class
from rlpipe.core.errors import ConfigError
from rlpipe.core.text import printable, shorten

_LONGEST = 10_000  # characters
_DEEPEST = 16
_CONSTANTS = {"true": True, "false": False, "none": None}
_DOTTED_NAME = re.compile(r"\w+(\.\w+)*")


def read(key: str, text: str) -> Any:
    """The value of literals, lists and dicts. A class comes as its name, where `key` takes one."""
    if len(text) > _LONGEST:
        raise ConfigError(f"{key} is past the limit of {_LONGEST:,} characters.")
    try:
        return _value(key, ast.parse(text.strip(), mode="eval").body)
    except (SyntaxError, RecursionError, MemoryError):
        raise ConfigError(f"{key}: {_quoted(text)} is no Python expression.") from None


def _value(key: str, node: ast.expr, depth: int = 0) -> Any:
    if depth > _DEEPEST:
        raise ConfigError(f"{key} nests past the limit of {_DEEPEST} levels.")
    match node:
        case ast.Constant(value=bool() | int() | float() | str() | None):
            return node.value
        case ast.UnaryOp(ast.USub(), ast.Constant(value=int() | float() as number)):
            return -number
        case ast.Name(name) if name.lower() in _CONSTANTS:
            return _CONSTANTS[name.lower()]
        case ast.List(items) | ast.Tuple(items):
            return [_value(key, item, depth + 1) for item in items]
        case ast.Call(ast.Name("dict"), [], words) if all(word.arg for word in words):
            return {w.arg: _value(f"{key}.{w.arg}", w.value, depth + 1) for w in words}
        case ast.Dict(keys, values) if all(isinstance(own, ast.Constant) for own in keys):
            names = [str(_value(key, own)) for own in keys if own]
            pairs = zip(names, values, strict=True)
            return {name: _value(f"{key}.{name}", own, depth + 1) for name, own in pairs}
    text = ast.unparse(node)
    if names_a_class(key) and _DOTTED_NAME.fullmatch(text):
        return re.sub(r"^th\.", "torch.", text)  # as RL Zoo imports it
    raise ConfigError(
        f"{key}: {_quoted(text)} is not understood. rlpipe runs no code from the file, so write "
        "the value itself: numbers, text, lists and dict(...)."
    )


def _quoted(text: str) -> str:
    return f"`{printable(shorten(text, 80))}`"
