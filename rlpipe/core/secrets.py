"""Keeps credentials out of everything that is stored or printed."""

import re

HIDDEN = "***"
_NAME = r"(?:passw(?:or)?d|pwd|secret|token|credentials?|(?:api|access|private|secret)[_-]?key)"
_URI_PASSWORD = re.compile(r"(://[^/\s:@]*:)[^\s/]+(?=@)")
_URI_TOKEN = re.compile(r"(https?://)[^/\s:@]+(?=@)")
_ASSIGNMENT = re.compile(rf"({_NAME}=)(?![\"']?\$\{{)[^&\s]+", re.IGNORECASE)
_MIN_LENGTH = 6  # hiding shorter values wherever they occur would garble messages
_remembered: set[str] = set()


def is_secret_name(key: str) -> bool:
    return re.search(rf"{_NAME}$", key, re.IGNORECASE) is not None


def remember(secret: object) -> None:
    """Has `scrub_message` hide this value for as long as the process lives."""
    if isinstance(secret, str) and len(secret) >= _MIN_LENGTH:
        _remembered.add(secret)


def scrub_message(text: str) -> str:
    """For text that others' code wrote, such as an exception, which may quote anything."""
    for secret in sorted(_remembered, key=len, reverse=True):
        text = text.replace(secret, HIDDEN)
    return scrub(text)


def scrub(text: str) -> str:
    """Hides whatever looks like a credential in a URI or an assignment."""
    for pattern in (_URI_PASSWORD, _URI_TOKEN, _ASSIGNMENT):
        text = pattern.sub(rf"\1{HIDDEN}", text)
    return text
