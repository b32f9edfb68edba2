"""Converts names between cases, and escapes text for terminals, Matplotlib and Markdown."""

import re


def printable(text: str) -> str:
    """Escapes control characters, which a terminal would obey."""
    return "".join(letter if letter.isprintable() else repr(letter)[1:-1] for letter in text)


def shorten(text: str, length: int = 200) -> str:
    return text if len(text) <= length else f"{text[: length - 3]}..."


def escape_mathtext(text: str) -> str:
    """Escapes text for Matplotlib, which would read `$...$` as a formula."""
    return printable(text).replace("$", r"\$")


def as_code(text: str) -> str:
    """Wraps text in a Markdown code span, so that none of it is read as markup."""
    fence = "`" * (max(map(len, re.findall("`+", text)), default=0) + 1)
    return f"{fence} {printable(text)} {fence}"


def counted(count: int, noun: str) -> str:
    """A count with its noun, such as "1 run" or "1,200 runs"."""
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def how_it_ended(exit_code: int) -> str:
    """What became of a process, such as "exited with code 1". A negative code is a signal."""
    if exit_code < 0:
        return f"was killed by signal {-exit_code}"
    return f"exited with code {exit_code}"


def short_value(value: object) -> str:
    """A value as one word. A float has four digits, or more if those would round it to 1."""
    if not isinstance(value, float):
        return str(value).replace(" ", "")
    texts = (f"{value:.{digits}g}" for digits in range(4, 18))
    return next(text for text in texts if text != "1" or value == 1)


def assignments(values: dict[str, object]) -> str:
    """The values as short `key=value` words."""
    return " ".join(f"{key}={short_value(value)}" for key, value in values.items())


def score_text(value: float | None) -> str:
    return "-" if value is None else f"{value:,.0f}" if abs(value) >= 1000 else f"{value:z.4g}"


def return_text(value: float) -> str:
    """A return or a like figure, with more decimals the smaller it is."""
    if 0 < abs(value) < 0.01:
        return f"{value:.3g}"
    return f"{value:,.1f}" if abs(value) >= 10 else f"{value:z.3f}"


def score_with_interval(mean: float, lower: float, upper: float) -> str:
    return f"{score_text(mean)} (95% interval {score_text(lower)} to {score_text(upper)})"


def camel_case(name: str) -> str:
    return re.sub(r"_(.)", lambda match: match[1].upper(), name)


def snake_case(name: str) -> str:
    return re.sub(r"(?<=[a-z0-9])([A-Z])", lambda match: f"_{match[1].lower()}", name)


def format_bytes(size: float) -> str:
    """A number of bytes as text, such as "1.5 GB"."""
    for unit in ("kB", "MB", "GB", "TB"):
        size /= 1000
        if size < 1000 or unit == "TB":
            break
    return f"{size:,.1f} {unit}"
