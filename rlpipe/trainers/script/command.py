"""Fills in the placeholders of a script's command, and finds mistakes in it before it runs."""

import json
import os
import re
import shutil
import sys
from collections.abc import Callable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

from rlpipe.core.errors import ConfigError

_PLACEHOLDER = re.compile(r"\{([\w.\-]+)\}")
_SOURCE_FILE = re.compile(r"[^-=][^=\n]*\.(py|sh|jl|js|R)")


def fill(text: str, values: Mapping[str, Any], escape: Callable[[str], str] = str) -> str:
    """Replaces each known `{NAME}` in one pass. Other braces are text."""

    def value_of(match: re.Match[str]) -> str:
        return escape(_as_text(values[match[1]])) if match[1] in values else match[0]

    return _PLACEHOLDER.sub(value_of, text)


def arguments(
    command: Sequence[str], own: Mapping[str, Any], kwargs: Mapping[str, Any]
) -> list[str]:
    """The command with rlpipe's `own` values and the user's `kwargs` filled in, or appended."""
    values = {**kwargs, **own}
    words = [word for template in command for word in _expand(template, values)]
    filled = {name for template in command for name in _PLACEHOLDER.findall(template)}
    for name, value in kwargs.items():
        if name not in filled and value is not None:
            words += [f"--{name}", *_as_words(value)]
    return words


def _expand(template: str, values: Mapping[str, Any]) -> list[str]:
    names = [name for name in _PLACEHOLDER.findall(template) if name in values]
    if any(values[name] is None for name in names):
        return []
    if names and _PLACEHOLDER.fullmatch(template):
        return _as_words(values[names[0]])
    return [fill(template, values)]


def _as_words(value: Any) -> list[str]:
    return [_as_text(item) for item in (value if isinstance(value, list) else [value])]


def _as_text(value: Any) -> str:
    return json.dumps(value) if isinstance(value, dict | list) else str(value)


def _is_file(path: Path) -> bool:
    return os.path.isfile(path)  # noqa: PTH113  `Path.is_file` raises for a name that is too long


class Command(NamedTuple):
    words: list[str]
    folder: Path  # where it runs
    here: Path  # where the run was first started

    @property
    def name(self) -> str:
        """What to call it: the source file or Python module that it runs, or else the program."""
        for before, word in zip(["", *self.words], self.words, strict=False):
            if before == "-c":
                break
            if before == "-m" or _SOURCE_FILE.fullmatch(word):
                return Path(word).name
        return Path(self.words[0]).name

    def check(self) -> None:
        """Raises `ConfigError` if the program, or the source file that it is given, is missing."""
        if not self.words or any("\0" in word for word in self.words):
            raise ConfigError("trainer.command: it needs a program, and cannot hold a NUL.")
        program, *rest = self.words
        if not shutil.which(str(self.folder / program) if "/" in program else program):
            raise ConfigError(f"trainer.command: {self._why_not_runnable(program)}")
        sources = [word for word in rest if _SOURCE_FILE.fullmatch(word)]
        if advice := next(self.advice_on_paths(sources), None):
            raise ConfigError(f"trainer.command: {advice}")
        first = next((word for word in rest if word not in ("-u", "-O", "-B")), "")
        if first in sources and not _is_file(self.folder / first):
            raise ConfigError(f"trainer.command: {self.folder / first} does not exist.")

    def advice_on_paths(self, words: Sequence[str]) -> Iterator[str]:
        """Advice for each word that names a file from `here`, but not from where it runs."""
        for word in words:
            if _is_file(self.here / word) and not _is_file(self.folder / word):
                yield (
                    f"{word} is a relative path, and the script runs in another folder. "
                    f"Write {{here}}/{word.removeprefix('./')}, or set trainer.folder={{here}}."
                )

    def _why_not_runnable(self, program: str) -> str:
        paths = self.folder / program, self.here / program
        if any(map(_is_file, paths)) and not any(map(shutil.which, map(str, paths))):
            source = program if Path(program).is_absolute() else f"{{here}}/{program}"
            return f"{program} is not executable. Name what runs it, as in [python,{source}]."
        if advice := next(self.advice_on_paths([program]), None):
            return advice
        if program.startswith("python") and " " not in program:
            return f"there is no {program} on PATH. Give its path, such as {sys.executable}."
        hint = " Each argument is an item of its own in the list." if " " in program else ""
        return f"there is no program {program}.{hint}"
