"""Refuses input so large that reading or running it would not end. docs/limits.md lists it all."""

import re
from collections.abc import Iterator, Mapping
from contextlib import suppress
from functools import cache
from itertools import accumulate
from pathlib import PurePath
from typing import Any

import yaml

from rlpipe.core.errors import ConfigError

MAX_CHARACTERS = 2_000_000  # of a file, an override or a config, with everything expanded
MAX_VALUES = 100_000
MAX_DEPTH = 32
MAX_JOBS = 10_000
MAX_NAME_BYTES, MAX_PATH_BYTES = 255, 3_000  # a path has to leave room for a run's own files
_REFERENCE = re.compile(r"(?<!\\)\$\{\s*(?:oc\.select:\s*)?(\.*)([\w.\-\[\]]+)\s*[,}]")


class _Size:
    """Counts what an input expands to, and refuses it as soon as that is past a limit."""

    def __init__(self, subject: object) -> None:
        self.values = self.characters = 0
        self._subject = subject

    def add(self, values: int, characters: int, depth: int = 0) -> None:
        self.values += values
        self.characters += characters
        if depth > MAX_DEPTH:
            raise ConfigError(f"{self._subject} nests past the limit of {MAX_DEPTH} levels.")
        for count, limit, unit in (
            (self.values, MAX_VALUES, "values"),
            (self.characters, MAX_CHARACTERS, "characters"),
        ):
            if count > limit:
                raise ConfigError(
                    f"{self._subject} comes to more than the limit of {limit:,} {unit}. Keep data "
                    "in a file of its own, and give that file's path."
                )


def check_yaml(subject: object, text: str) -> None:
    """Measures YAML from its stream of events, which expands no alias and needs no recursion."""
    _Size(subject).add(0, len(text))
    size = _Size(subject)
    anchors: dict[str | None, tuple[int, int, int]] = {}  # values, characters and levels
    unclosed: list[tuple[str | None, int, int]] = []  # anchor, and the size where it began
    deepest = [0]  # the lowest level reached in the document, and in each of `unclosed`
    with suppress(yaml.YAMLError):  # reading it will say what is wrong
        for event in yaml.parse(text, yaml.SafeLoader):
            own = 0, 0, 0
            if isinstance(event, yaml.CollectionStartEvent):
                unclosed.append((event.anchor, size.values, size.characters))
                deepest.append(0)
                own = 1, 0, 0
            elif isinstance(event, yaml.CollectionEndEvent):
                (anchor, values, characters), level = unclosed.pop(), deepest.pop()
                levels = level - len(unclosed)
                anchors[anchor] = size.values - values, size.characters - characters, levels
                own = 0, 0, levels
            elif isinstance(event, yaml.ScalarEvent):
                own = anchors[event.anchor] = (
                    1,
                    len(event.value),
                    _levels_of_references(event.value),
                )
            elif isinstance(event, yaml.AliasEvent):
                if any(event.anchor == anchor for anchor, _, _ in unclosed):
                    raise ConfigError(f"{subject}: the value &{event.anchor} holds itself.")
                own = anchors.get(event.anchor, own)
            deepest[-1] = max(deepest[-1], len(unclosed) + own[2])
            size.add(*own[:2], deepest[-1])


def _levels_of_references(text: str) -> int:
    """How deep ${...} are inside each other."""
    changes = (-1 if mark == "}" else 1 for mark in re.findall(r"[{}]", text))
    return max(accumulate(changes)) - 1 if "${" in text else 0


def check_override(text: str) -> None:
    """Measures an override by its commas and brackets, since Hydra's parser is slow."""
    key, _, value = text.partition("=")
    size = _Size(f"The override {key[:60]}")
    depth = key.count(".")
    size.add(0, len(text), depth + _levels_of_references(value))
    for mark in re.findall(r"'[^']*'|\"[^\"]*\"|([,\[\](){}])", value):
        depth += (mark in ("[", "(", "{")) - (mark in ("]", ")", "}"))
        size.add(mark == ",", 0, depth)


def check_values(subject: object, tree: object) -> None:
    """Measures Python's own containers, which may hold each other many times, or themselves."""
    size = _Size(subject)

    def measure(node: Any, depth: int) -> None:
        size.add(getattr(node, "size", 1) if hasattr(node, "dtype") else 1, 0, depth)
        if isinstance(node, Mapping | list | tuple | range):
            for item in node.values() if isinstance(node, Mapping) else node:
                measure(item, depth + 1)

    measure(tree, 0)


def check_interpolations(raw: dict[Any, Any]) -> None:
    """Measures what a config's ${...} expand to, without expanding them."""
    nodes = dict(_nodes(raw, ()))
    underway: set[tuple[str, ...]] = set()

    @cache
    def size_at(path: tuple[str, ...]) -> tuple[int, int]:
        if path not in nodes or path in underway:  # OmegaConf says what is wrong with those
            return 0, 0
        underway.add(path)
        size, node = _Size(".".join(path) or "The config"), nodes[path]
        size.add(1, len(node) if isinstance(node, str) else 0, len(path))
        if len(underway) > 4 * MAX_DEPTH:
            size.add(0, 0, len(underway))
        for part in _parts(path, node):
            size.add(*size_at(part))
        underway.remove(path)
        return size.values, size.characters

    size_at(())


def _nodes(node: Any, path: tuple[str, ...]) -> Iterator[tuple[tuple[str, ...], Any]]:
    yield path, node
    for key, item in _items(node):
        yield from _nodes(item, (*path, str(key)))


def _items(node: Any) -> Iterator[tuple[Any, Any]]:
    if isinstance(node, dict | list):
        yield from node.items() if isinstance(node, dict) else enumerate(node)


def _parts(path: tuple[str, ...], node: Any) -> Iterator[tuple[str, ...]]:
    """The paths of what a node holds, or refers to."""
    yield from ((*path, str(key)) for key, _ in _items(node))
    for dots, key in _REFERENCE.findall(node) if isinstance(node, str) else ():
        yield *(path[: -len(dots)] if dots else ()), *re.findall(r"[\w\-]+", key)


def check_path(path: str) -> str:
    """The path, or a `ValueError` if no file system would take it."""
    lengths = [len(name.encode(errors="replace")) for name in PurePath(path).parts]
    if max(lengths, default=0) > MAX_NAME_BYTES:
        raise ValueError(f"a name in it is past the limit of {MAX_NAME_BYTES} bytes")
    if sum(lengths) + len(lengths) > MAX_PATH_BYTES:
        raise ValueError(f"it is past the limit of {MAX_PATH_BYTES:,} bytes")
    if "\0" in path:
        raise ValueError("a path cannot hold a NUL character")
    return path
