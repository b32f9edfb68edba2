"""Keeps credentials out of everything that is stored or printed."""

import re

HIDDEN = "***"
_NAME = r"(?:passw(?:or)?d|pwd|secret|token|credentials?|(?:api|access|private|secret)[_-]?key)"
_VARIABLE = r"\$\{oc\.env:\w+\}"
# A password may contain a slash, but digits followed by a slash are a port.
_URI_PASSWORD = re.compile(rf"(://(?:{_VARIABLE}|[^/\s:@])*+:)(?!{_VARIABLE}@|\d+/)\S+(?=@)")
_URI_TOKEN = re.compile(r"(https?://)[^/\s:@]+(?=@)")
_ASSIGNMENT = re.compile(rf"({_NAME}=)(?![\"']?\$\{{)[^&\s]+", re.IGNORECASE)
_IN_BRACES = re.compile(rf"([{{,] ?\w*{_NAME} ?: ?+)(?![\"']?\$\{{)[^,}}\s]+", re.IGNORECASE)
_FLAG = rf"(?<![\w-])--[\w.-]*{_NAME}"
_AFTER_FLAG = re.compile(
    rf"({_FLAG}[\"']?(?:, ?| )[\"']?+)(?![-{{]|\$\{{)[^,\]\s\"']+", re.IGNORECASE
)
_PATTERNS = _URI_PASSWORD, _URI_TOKEN, _ASSIGNMENT, _IN_BRACES, _AFTER_FLAG
_MIN_LENGTH = 6  # hiding shorter values wherever they occur would garble messages
_remembered: set[str] = set()


def is_secret_name(key: str) -> bool:
    return re.search(rf"{_NAME}$", key, re.IGNORECASE) is not None


def is_secret_argument(before: object, word: object) -> bool:
    """Whether a word of a command is a credential, as the one after `--api-key` is."""
    is_announced = re.fullmatch(_FLAG, str(before), re.IGNORECASE)
    return bool(is_announced) and not re.fullmatch(r"--.*|\{[\w.-]+\}", str(word))


def secret_placeholders(command: str) -> list[str]:
    """The names that a command passes as credentials, such as `k` in `--api-key {k}`."""
    return re.findall(rf"{_NAME}[= :]\{{([\w.-]+)\}}", command, re.IGNORECASE)


def is_secret(key: str, value: object) -> bool:
    """Whether a config value is a credential. A short number, as in `pad_token`, is not."""
    if isinstance(value, bool) or not isinstance(value, str | int | float):
        return False
    is_index = not isinstance(value, str) and len(str(value)) < _MIN_LENGTH
    return is_secret_name(key) and not (is_index and key.lower().endswith("token"))


def remember(secret: object) -> None:
    """Makes `scrub_message` hide this value for as long as the process lives."""
    if isinstance(secret, str) and len(secret) >= _MIN_LENGTH:
        _remembered.add(secret)


def remember_those_in(text: str) -> None:
    """Remembers each credential that `scrub` would hide in `text`."""
    for pattern in _PATTERNS:
        for match in pattern.finditer(text):
            remember(match[0].removeprefix(match[1]))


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
