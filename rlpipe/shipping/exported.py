"""An exported model, and what its user needs to know. Unlike exporting, this imports no torch."""

from typing import NamedTuple

import numpy as np

EXPORT_VERSION = 1


class Exported(NamedTuple):
    model: bytes  # ONNX
    observation_shape: tuple[int, ...]
    action_shape: tuple[int, ...]
    action_dtype: np.dtype
    layout: str | None  # which columns hold what, unless observations are a Box
