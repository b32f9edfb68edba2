"""A checksum of observations and rewards, to tell whether two episodes are the same."""

import zlib
from typing import Any

import numpy as np


def fingerprint(value: Any, so_far: int = 0) -> int:
    """Continues the checksum `so_far` with one more value."""
    if isinstance(value, np.ndarray):
        return zlib.crc32(value.tobytes(), so_far)
    if isinstance(value, dict | tuple | list):
        for part in value.values() if isinstance(value, dict) else value:
            so_far = fingerprint(part, so_far)
        return so_far
    return zlib.crc32(repr(value).encode(), so_far)
