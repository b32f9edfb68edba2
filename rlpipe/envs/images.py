"""Recognises image observations, finds their axes, and picks default convolutions."""

import math

import numpy as np
from gymnasium import spaces

from rlpipe.envs.spaces import Space

_SMALLEST_SIDE = 3
_LARGE_SIDE = 36  # the least that the convolutions for large images take
_LARGE_CONVOLUTIONS = [(32, 8, 4), (64, 4, 2), (64, 3, 1)]  # Mnih et al. 2015
_SMALL_CONVOLUTIONS = [(16, 3, 1)]  # Young and Tian 2019


def image_axes(shape: tuple[int, ...]) -> tuple[int, int, int, int]:
    """An image's shape as (leading channels, height, width, trailing channels).

    The picture is the two neighbouring axes with the most pixels, and any other axis counts as
    channels. So frames may be stacked in front of channels that come last.
    """
    first = max(range(len(shape) - 1), key=lambda axis: shape[axis] * shape[axis + 1])
    return math.prod(shape[:first]), shape[first], shape[first + 1], math.prod(shape[first + 2 :])


def shorter_side(shape: tuple[int, ...]) -> int:
    return min(image_axes(shape)[1:3]) if len(shape) > 1 else 0


def is_image(space: Space) -> bool:
    """Whether a space holds images. A 2-D one must be large, or it could be a stack of vectors."""
    if not (isinstance(space, spaces.Box) and space.dtype in (np.uint8, np.bool_)):
        return False
    return shorter_side(space.shape) >= (_SMALLEST_SIDE if len(space.shape) > 2 else _LARGE_SIDE)


def default_convolutions(shape: tuple[int, ...]) -> list[tuple[int, int, int]]:
    """The default layers for an image of this shape, each as (filters, kernel, stride)."""
    return _LARGE_CONVOLUTIONS if shorter_side(shape) >= _LARGE_SIDE else _SMALL_CONVOLUTIONS
