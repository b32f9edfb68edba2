"""Splits a vectorised environment's `info` into one for each environment."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from rlpipe.core.protocols import Info

_FINAL = ("final_obs", "final_info")


class Infos(Sequence[Info]):
    """Each environment's `info`. One is only put together when it is asked for, as few are."""

    def __init__(self, batch: Info, count: int) -> None:
        self._batch, self._count = batch, count
        self.replaced: dict[int, Info] = {}

    def __len__(self) -> int:
        return self._count

    def __getitem__(self, env: Any) -> Any:
        if env >= self._count:
            raise IndexError(env)
        return self.replaced[env] if env in self.replaced else part_of(self._batch, env, _FINAL)


def part_of(batch: Info, env: int, without: Sequence[str] = ()) -> Info:
    """One environment's `info`. In Gymnasium, `_NAME` says which ones gave a value for `NAME`."""
    own = {}
    for name, values in batch.items():
        given = batch.get(f"_{name}")
        is_marker = str(name).startswith("_") and name[1:] in batch
        if is_marker or name in without or not (given is None or given[env]):
            continue
        if isinstance(values, dict):
            own[name] = part_of(values, env)
        else:
            is_each = isinstance(values, list | tuple) or np.ndim(values)
            own[name] = values[env] if is_each and env < len(values) else values
    return own
