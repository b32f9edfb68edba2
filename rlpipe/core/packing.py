"""Turns torch's and Python's data into the arrays and JSON data of a checkpoint, and back."""

import sys
from collections import deque, namedtuple
from functools import cache
from typing import Any

import numpy as np

_TYPE = "$type"


class NotData(TypeError):
    """A value is an object that only a pickle could store. The argument says where it is."""


def pack(value: Any, where: str = "state") -> Any:
    """A copy that `unpack` restores with its types, keys and dtypes."""
    torch = sys.modules.get("torch")
    if isinstance(value, np.ndarray | np.generic) and not value.dtype.hasobject:
        is_scalar = isinstance(value, np.generic)
        return {_TYPE: "scalar", "of": np.array(value)} if is_scalar else np.array(value)
    if value is None or type(value) in (bool, int, float, str):
        return value
    if torch and isinstance(value, torch.Tensor):
        tensor = value.detach().cpu()
        array = (tensor.float() if tensor.dtype == torch.bfloat16 else tensor).numpy().copy()
        return {_TYPE: "tensor", "of": array, "dtype": str(tensor.dtype).removeprefix("torch.")}
    if isinstance(value, dict):
        pairs = [[pack(k, where), pack(own, f"{where}[{k!r}]")] for k, own in value.items()]
        return {_TYPE: "dict", "of": pairs}
    if isinstance(value, list | tuple | deque):
        items = [pack(item, f"{where}[{index}]") for index, item in enumerate(value)]
        if isinstance(value, deque):
            return {_TYPE: "deque", "of": items, "maxlen": value.maxlen}
        if fields := getattr(value, "_fields", None):
            return {_TYPE: "namedtuple", "of": items, "fields": " ".join(fields)}
        return {_TYPE: "tuple", "of": items} if isinstance(value, tuple) else items
    raise NotData(f"{where} has the type {type(value).__name__}")


def unpack(packed: Any) -> Any:
    if isinstance(packed, list):
        return [unpack(item) for item in packed]
    if not isinstance(packed, dict):
        return packed.copy() if isinstance(packed, np.ndarray) else packed
    kind, content = packed[_TYPE], packed["of"]
    if kind == "tensor":
        import torch

        return torch.tensor(content).to(getattr(torch, packed["dtype"]))
    if kind == "scalar":
        return content[()]
    if kind == "namedtuple":
        return _named_tuple(packed["fields"])(*unpack(content))
    if kind == "deque":
        return deque(unpack(content), packed["maxlen"])
    return dict(unpack(content)) if kind == "dict" else tuple(unpack(content))


@cache
def _named_tuple(fields: str) -> Any:
    """A class with these fields, since importing the original one would run code."""
    return namedtuple("Restored", fields, rename=True)
