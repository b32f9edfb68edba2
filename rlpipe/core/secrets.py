"""Knows credentials by their names and shapes, and keeps them out of text."""

import json
import os
import re
from urllib.parse import quote, quote_plus, unquote

HIDDEN = "***"
_KEYS = "api|access|private|secret|account|auth|app|client|license|session|signing|subscription"
# Only after one of these is `pass` a password. `low_pass` and `render_pass` are none.
_LOGINS = "db|database|sql|pg|postgres|redis|mongo|user|admin|root|login|proxy|smtp|ftp|ssh|mqtt"
# These also name harmless numbers, as `pad_token` does.
_WEAK_NAME = r"(?:token|auth|cookie|(?<![\w-])pass)"
_NAME = (
    r"(?:passw(?:or)?d|passphrase|pwd|secret|credentials?|authorization|webhook(?:[_-]?url)?"
    rf"|(?:{_KEYS})[_-]?key|(?:{_LOGINS})[_-]?(?:pass|pw)|{_WEAK_NAME})"
)
_VARIABLE = r"\$\{oc\.env:\w+\}"
_NO_REFERENCE = r"(?![\"']?(?:\w+ )?\$\{)"  # as in ${oc.env:KEY} and 'Bearer ${oc.env:KEY}'
_QUOTED = r"\"[^\"]*\"|'[^']*'"
_DEFAULT = rf"(?!null\}}|''|\"\"|\$\{{)(?:{_QUOTED}|[^}}]+)"  # of ${oc.env:NAME,DEFAULT}
_FLAG = rf"(?<![\w-])--[\w.-]*{_NAME}"
# Each matches a credential, with what announces it as its first group.
_SHAPES = {
    # It may contain a slash, but digits followed by a slash are a port.
    "a URI's password": rf"(://(?:{_VARIABLE}|[^/\s:@])*+:)(?!{_VARIABLE}@|\d+/)\S+(?=@)",
    "a token in place of a user": r"(https?://)[^/\s:@]+(?=@)",
    "a signed link": rf"([?&](?:sig|[\w-]*signature|key|code)=){_NO_REFERENCE}[^&\s\"']+",
    "a variable's default": rf"(\$\{{oc\.env: *\w*{_NAME} *, *+){_DEFAULT}",
    "a key's default": rf"({_NAME} ?[=:] ?[\"']?(?:\w+ )?\$\{{oc\.env: *\w+ *, *+){_DEFAULT}",
    "an assignment": rf"({_NAME}(?:\.[\w-]+)*=){_NO_REFERENCE}(?:{_QUOTED}|\{{.*\}}|[^&\s]+)",
    "in braces": rf"([{{,] ?[\w-]*{_NAME} ?: ?+){_NO_REFERENCE}(?:{_QUOTED}|\{{.*?\}}|[^,}}\s]+)",
    "a header": rf"((?<![\w.])(?:authorization|x-[\w-]*{_NAME}): *+){_NO_REFERENCE}[^\"'\n,\]}}]+",
    "a bearer token": r"(\bBearer )[\w.~+/=-]{16,}",
    "after a flag": rf"({_FLAG}[\"']?(?:, ?| )[\"']?+)(?![-{{]|\$\{{)[^,\]\s\"']+",
}
_PATTERNS = [re.compile(shape, re.IGNORECASE) for shape in _SHAPES.values()]
_SECRET_NAME = re.compile(rf"{_NAME}$", re.IGNORECASE)
_MIN_LENGTH = 6  # hiding shorter values wherever they occur would garble messages
_MIN_LENGTH_IN_ENVIRONMENT = 10  # where USE_AUTH=enabled is as likely as a password
_remembered: set[str] = set()


def is_secret_name(key: str) -> bool:
    return _SECRET_NAME.search(key) is not None


def is_secret_argument(before: object, word: object) -> bool:
    """Whether a word of a command is a credential, as the one after `--api-key` is."""
    is_announced = re.fullmatch(_FLAG, str(before), re.IGNORECASE)
    return bool(is_announced) and not re.fullmatch(r"--.*|\{[\w.-]+\}", str(word))


def secret_placeholders(command: str) -> list[str]:
    """The names that a command passes as credentials, such as `k` in `--api-key {k}`."""
    return re.findall(rf"{_NAME}[= :]\{{([\w.-]+)\}}", command, re.IGNORECASE)


def is_secret(key: str, value: object) -> bool:
    """Whether a config value is a credential, as everything inside `credentials` is."""
    if isinstance(value, bool) or not isinstance(value, str | int | float):
        return False
    names = [name for name in key.split(".") if is_secret_name(name)]
    if isinstance(value, float) or (isinstance(value, int) and len(str(value)) < _MIN_LENGTH):
        names = [name for name in names if not re.search(rf"{_WEAK_NAME}$", name, re.IGNORECASE)]
    return bool(names) and not key.endswith("._target_")


def without_defaults(text: str) -> str:
    """Hides the DEFAULT of each ${oc.env:NAME,DEFAULT}."""
    return re.sub(rf"(\$\{{oc\.env: *\w+ *, *+){_DEFAULT}", _hide_and_remember, text)


def _hide_and_remember(match: re.Match[str]) -> str:
    secret = match[0].removeprefix(match[1]).strip("\"'")
    remember(secret)
    remember(unquote(secret))
    return match[1] + HIDDEN


def remember(secret: object) -> None:
    """Makes `scrub_message` hide this value, however it is quoted, while the process lives."""
    if not isinstance(secret, str) or secret in _remembered:
        return
    data = secret.encode(errors="replace")
    forms = {secret, repr(secret)[1:-1], json.dumps(secret)[1:-1], repr(data)[2:-1]}
    forms |= {quote(data, safe=""), quote_plus(data), *map(str.strip, secret.splitlines())}
    forms.add(re.sub(r"(?i)^(bearer|basic|token) ", "", secret))
    if len(secret) >= _MIN_LENGTH:
        _remembered.update(form for form in forms if len(form) >= _MIN_LENGTH)


def remember_those_in(text: str) -> None:
    """Remembers each credential that `scrub` would hide in `text`."""
    for pattern in _PATTERNS:
        text = pattern.sub(_hide_and_remember, text)


def remember_those_in_environment() -> None:
    """Remembers variables such as MLFLOW_TRACKING_PASSWORD, which other code may quote."""
    for name, value in os.environ.items():
        is_likely = is_secret_name(name) and len(value) >= _MIN_LENGTH_IN_ENVIRONMENT
        if is_likely and not value.startswith("/"):  # as $PWD does
            remember(value)


def remembered() -> frozenset[str]:
    return frozenset(_remembered)


def scrub_message(text: str) -> str:
    """Like `scrub`, but also hides remembered secrets, which exceptions and the like may quote."""
    for secret in sorted(_remembered, key=len, reverse=True):
        text = text.replace(secret, HIDDEN)
    return scrub(text)


def scrub(text: str) -> str:
    """Hides whatever looks like a credential in a URI, in an assignment or after a flag."""
    for pattern in _PATTERNS:
        text = pattern.sub(rf"\1{HIDDEN}", text)
    return text
