"""The form of a config that is safe to store: credentials hidden, and variables left unread."""

import os
import re
from collections.abc import Iterator
from typing import Any

from rlpipe.config.schema import METRIC_MAPS
from rlpipe.core import secrets
from rlpipe.core.secrets import HIDDEN
from rlpipe.core.trees import flatten, is_under

_FROM_ENVIRONMENT = "oc.env"
_ADDRESSES = ("dir", "id")  # run.dir and env.id: messages have to name them
_REFERENCE = re.compile(r"(?<!\\)\$\{\s*([\w.\-]+)")
_STAND_IN = "a-credential-of-some-length"


def escape(value: Any) -> Any:
    """Keeps text from being interpolated a second time."""
    if isinstance(value, dict):
        return {key: escape(item) for key, item in value.items()}
    if isinstance(value, list):
        return [escape(item) for item in value]
    return re.sub(r"(\\*)\$\{", r"\1\1\\${", value) if isinstance(value, str) else value


def hide(key: str, value: Any) -> Any:
    """The value of a dotted key, without its credentials. Hiding it again changes nothing."""
    if isinstance(value, dict):
        return {name: hide(f"{key}.{name}", item) for name, item in value.items()}
    if isinstance(value, list):
        return [hide(*own) for own in zip(_keys_of_words(key, value), value, strict=True)]
    if is_under(key, *METRIC_MAPS):  # whose names are of metrics, such as `found_secret`
        return value
    if secrets.is_secret(key, value):
        if not (isinstance(value, str) and _REFERENCE.search(value)):
            return HIDDEN
        value = secrets.without_defaults(value)
    return secrets.scrub(value) if isinstance(value, str) else value


def _keys_of_words(key: str, words: list[Any]) -> Iterator[str]:
    for before, word in zip([None, *words], words, strict=False):
        yield f"{key}.secret" if secrets.is_secret_argument(before, word) else key


class Redaction:
    """Hides and remembers a config's secrets. A value from ${oc.env:...} stays as that text."""

    def __init__(self, raw: Any) -> None:
        self.lacking: set[str] = set()  # the keys that hold `***` where a credential was
        self._private_names = {_FROM_ENVIRONMENT}
        command = flatten(raw).get("trainer.command")
        words = map(str, command) if isinstance(command, list) else ()
        self._passed_as_secrets = secrets.secret_placeholders(" ".join(words))
        secrets.remember_those_in_environment()
        # A value that refers to a private one is private too, however long the chain.
        while self._find_private(raw, ()):
            pass

    def _find_private(self, raw: Any, path: tuple[str, ...]) -> bool:
        if isinstance(raw, dict | list):
            items = raw.items() if isinstance(raw, dict) else enumerate(raw)
            return any(self._find_private(item, (*path, str(key))) for key, item in items)
        is_private = self._refers_to_private(raw) or any(map(secrets.is_secret_name, path))
        if is_private and not self._private_names.issuperset(path):
            self._private_names.update(path)
            return True
        return False

    def _refers_to_private(self, raw: Any) -> bool:
        references = _REFERENCE.findall(raw) if isinstance(raw, str) else []
        return any({name, name.rpartition(".")[2]} & self._private_names for name in references)

    def apply(self, key: str, raw: Any, value: Any) -> Any:
        """`value` is what `raw` resolves to, and `key` is the dotted key of both."""
        if self._refers_to_private(raw):
            return self._reference(key, raw, value)
        if isinstance(value, dict):
            inner, prefix = raw if isinstance(raw, dict) else {}, key and f"{key}."
            return {k: self.apply(f"{prefix}{k}", inner.get(k), item) for k, item in value.items()}
        if isinstance(value, list):
            items = raw if isinstance(raw, list) else [None] * len(value)
            each = zip(_keys_of_words(key, value), items, value, strict=True)
            return [self.apply(*own) for own in each]
        return self._literal(key, value)

    def _reference(self, key: str, raw: str, value: Any) -> Any:
        if key.rpartition(".")[2] not in _ADDRESSES:
            secrets.remember(str(value) if secrets.is_secret(key, value) else value)
        secrets.remember_those_in(str(value))
        if key == "trainer.command":  # a script may print a variable without the rest of its word
            _remember_variables(raw)
        if HIDDEN in raw and HIDDEN in str(value):
            self.lacking.add(key)
        return hide(key, raw)

    def _literal(self, key: str, value: Any) -> Any:
        is_passed = key.rpartition(".")[2] in self._passed_as_secrets
        as_if = f"{key}.secret" if is_passed else key
        escaped = escape(value)
        if (public := hide(as_if, escaped)) != escaped:
            secrets.remember_those_in(str(value))
            if public == HIDDEN:
                secrets.remember(str(value))
        # Other asterisks are the user's own, as in the map of a maze.
        if isinstance(value, str) and HIDDEN in value:
            filled = escaped.replace(HIDDEN, _STAND_IN)
            if hide(as_if, filled) == escaped:
                self.lacking.add(key)
        return public


def _remember_variables(raw: str) -> None:
    """Remembers the value of each ${oc.env:...}, unless it is a folder, as $HOME is."""
    for name in re.findall(r"oc\.env:\s*(\w+)", raw):
        if not os.path.isdir(value := os.environ.get(name, "")):  # noqa: PTH112
            secrets.remember(value)
