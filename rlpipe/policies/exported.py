"""An exported model, and what its user needs to know. Unlike exporting, this imports no torch."""

from typing import NamedTuple, Protocol, runtime_checkable

import numpy as np

EXPORT_VERSION = 1


class Exported(NamedTuple):
    model: bytes  # ONNX
    observation_shape: tuple[int, ...]
    action_shape: tuple[int, ...]
    action_dtype: np.dtype
    layout: str | None  # which columns hold what, unless observations are a Box
    mask_size: int = 0  # of the input `action_mask`, if it has that
    state_size: int = 0  # of the input `state` and the output `next_state`, if it has those
    action_layout: str | None = None  # which columns hold what, if actions are a Tuple or Dict


@runtime_checkable
class Exportable(Protocol):
    """A policy that makes its own model."""

    def exported(self) -> Exported: ...
