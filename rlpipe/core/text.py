"""Respells names, and keeps users' text from being read as anything else."""

import re


def printable(text: str) -> str:
    """For a terminal, which would obey control characters."""
    return "".join(letter if letter.isprintable() else repr(letter)[1:-1] for letter in text)


def without_mathematics(text: str) -> str:
    """For Matplotlib."""
    return printable(text).replace("$", r"\$")


def as_code(text: str) -> str:
    """For Markdown, where nothing inside a code span is markup."""
    fence = "`" * (max(map(len, re.findall("`+", text)), default=0) + 1)
    return f"{fence} {printable(text)} {fence}"


def camel_case(name: str) -> str:
    return re.sub(r"_(.)", lambda match: match[1].upper(), name)


def snake_case(name: str) -> str:
    return re.sub(r"(?<=[a-z0-9])([A-Z])", lambda match: f"_{match[1].lower()}", name)
