"""Copies the numbers that an environment keeps in Python attributes, and puts them back."""

import sys
from collections import deque
from collections.abc import Iterator
from typing import Any, TypeAlias

import numpy as np
from gymnasium import Space
from gymnasium.envs.registration import EnvSpec

from rlpipe.core.packing import pack, unpack
from rlpipe.envs.fingerprint import fingerprint

Path: TypeAlias = tuple[str | int, ...]  # of attributes, keys and indices
Copy: TypeAlias = list[list[Any]]  # each is a path, and the packed value there
_LARGEST_ARRAY = 16_000_000  # bytes
_MOST_OBJECTS = 20_000
_LONGEST_LIST = 10_000


class Attributes:
    """The attributes of an environment that has just been reset, and of the objects it holds.

    Only what has changed since is copied. That leaves out constant data, and numbers such as ports
    and process ids, which would be wrong in another process. Text is left out, as it may be secret.
    """

    def __init__(self, root: object) -> None:
        self._root = root
        self._at_first = {path: fingerprint(pack(value)) for path, value in _walk(root, (), set())}

    def copy(self) -> Copy:
        now = ([path, pack(value)] for path, value in _walk(self._root, (), set()))
        return [pair for pair in now if fingerprint(pair[1]) != self._at_first.get(pair[0])]

    def restore(self, copy: Copy) -> None:
        for (*way, name), value in copy:
            holder: Any = self._root
            for key in way:
                holder = holder[key] if _is_container(holder) else getattr(holder, key)
            if _is_container(holder):
                holder[name] = unpack(value)
            else:
                setattr(holder, name, unpack(value))


def _walk(value: Any, path: Path, visited: set[int]) -> Iterator[tuple[Path, Any]]:
    if _is_numbers(value):
        yield path, value
    elif isinstance(value, np.random.Generator):
        yield (*path, "bit_generator", "state"), value.bit_generator.state
    elif isinstance(value, np.random.RandomState):
        yield (*path, "_bit_generator", "state"), value._bit_generator.state
    elif id(value) not in visited and len(visited) < _MOST_OBJECTS:
        visited.add(id(value))
        for key, part in _parts(value):
            yield from _walk(part, (*path, key), visited)


def _is_numbers(value: Any) -> bool:
    if isinstance(value, np.ndarray | np.generic):
        return value.dtype.kind in "biuf" and value.nbytes <= _LARGEST_ARRAY
    if type(value) in (list, tuple, deque):
        return len(value) <= _LONGEST_LIST and all(map(_is_numbers, value))
    return value is None or type(value) in (bool, int, float)


def _is_container(value: Any) -> bool:
    return isinstance(value, dict | list)


def _parts(value: Any) -> list[tuple[Any, Any]]:
    if isinstance(value, dict) and len(value) <= _LONGEST_LIST:
        return [(key, part) for key, part in value.items() if type(key) in (str, int)]
    if isinstance(value, list) and len(value) <= _LONGEST_LIST:
        return list(enumerate(value))
    is_pythons = type(value).__module__.partition(".")[0] in sys.stdlib_module_names
    if is_pythons or isinstance(value, Space | EnvSpec | type):
        return []
    return list(getattr(value, "__dict__", {}).items())
