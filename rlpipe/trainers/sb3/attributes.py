"""Saves and restores whatever state an SB3 object has, by going through its attributes.

Nothing is listed by algorithm, so a user's subclass keeps its own counters and networks too.
"""

import random
from collections.abc import Collection
from contextlib import suppress
from copy import copy
from enum import Enum
from types import ModuleType
from typing import Any

import numpy as np
import torch
from gymnasium import spaces

from rlpipe.core.packing import NotData, pack, unpack
from rlpipe.core.protocols import State

_DEEPEST = 4  # such as the model's noise, its list of noises, and one of those


def save(owner: Any, skipped: Collection[str] = (), seen: set[int] | None = None) -> State:
    """The state of each attribute that has any. Those whose ids are in `seen` are left out."""
    values = vars(owner)
    elsewhere = (id(values[name]) for name in skipped if name in values)  # under any other name too
    return _save_each(values, skipped, {id(owner), *elsewhere, *(seen or ())}, 0)


def _save_each(
    values: dict[Any, Any], skipped: Collection[str], seen: set[int], depth: int
) -> State:
    saved = {k: _save(own, seen, depth) for k, own in values.items() if k not in skipped}
    return {str(key): state for key, state in saved.items() if state}


def _save(value: Any, seen: set[int], depth: int) -> State | None:
    with suppress(NotData):
        return {"set": pack(list(value))} if type(value) is set else {"data": pack(value)}
    if id(value) in seen or depth > _DEEPEST or isinstance(value, type | Enum | ModuleType):
        return None
    seen.add(id(value))
    if hasattr(value, "state_dict") and hasattr(value, "load_state_dict"):
        return {"torch": pack(value.state_dict())}
    if (state := _generator_state(value)) is not None:
        return {"generator": pack(state)}
    if isinstance(value, list | tuple):
        parts = _save_each(dict(enumerate(value)), (), seen, depth + 1)
    else:
        own = value if isinstance(value, dict) else getattr(value, "__dict__", {})
        parts = _save_each(own, (), seen, depth + 1)
    return {"parts": parts} if parts else None


def restore(owner: Any, state: State) -> None:
    """Puts back what `save` gave, into an object that was made in the same way."""
    values: Any = owner if isinstance(owner, list | tuple | dict) else vars(owner)
    present_values = values if isinstance(values, dict) else dict(enumerate(values))
    keys = {str(key): key for key in present_values}
    for name, saved in state.items():
        if name not in keys and not isinstance(values, dict):
            raise NotData(f"item {name} of a list is added only while training")
        key = keys.get(name, name)
        present = present_values.get(key)
        if "data" in saved:
            if not isinstance(owner, tuple):  # whose plain values cannot have changed
                values[key] = _like(present, unpack(saved["data"]))
        elif present is None:
            raise NotData(f"{name} is made only while training")
        elif "set" in saved:
            present.clear()
            present.update(unpack(saved["set"]))
        elif "torch" in saved:
            present.load_state_dict(unpack(saved["torch"]))
        elif "generator" in saved:
            _set_generator_state(present, unpack(saved["generator"]))
        else:
            restore(present, saved["parts"])


def _generator_state(value: Any) -> Any:
    """The state of a random generator, or of a space's. None for anything else."""
    if isinstance(value, spaces.Space):
        value = value.np_random
    if isinstance(value, np.random.Generator):
        return value.bit_generator.state
    if isinstance(value, np.random.RandomState | torch.Generator):
        return value.get_state()
    return value.getstate() if type(value) is random.Random else None


def _set_generator_state(generator: Any, state: Any) -> None:
    if isinstance(generator, spaces.Space):
        generator = generator.np_random
    if isinstance(generator, np.random.Generator):
        generator.bit_generator.state = state
    elif isinstance(generator, random.Random):
        generator.setstate(state)
    else:
        generator.set_state(state)


def _like(present: Any, stored: Any) -> Any:
    """`stored`, in the present kinds of container. Tensors are filled, as others refer to them."""
    if isinstance(present, torch.Tensor) and present.shape == getattr(stored, "shape", None):
        present.data.copy_(stored)
        return present
    if isinstance(present, dict) and isinstance(stored, dict):
        filled, default = copy(present), getattr(present, "default_factory", None)
        filled.clear()
        for key, own in stored.items():
            filled[key] = _like(present[key] if default else present.get(key), own)
        return filled
    is_alike = isinstance(present, list | tuple) and isinstance(stored, list | tuple)
    if is_alike and len(present) == len(stored):
        items = map(_like, present, stored)
        if named := next((own for own in (present, stored) if hasattr(own, "_make")), None):
            return named._make(items)
        return type(stored)(items)
    return stored
