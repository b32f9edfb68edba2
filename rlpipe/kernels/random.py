"""Lets a kernel draw from a NumPy generator, since a call from Python costs more than the draws."""

import ctypes
from typing import Any, NamedTuple

import numpy as np
from llvmlite import ir
from numba import types
from numba.extending import intrinsic


class Source(NamedTuple):
    """The addresses of a generator's C function and of its state. Keep the generator alive."""

    function: int
    state: int


def source_of(rng: np.random.Generator) -> Source:
    interface = rng.bit_generator.ctypes
    function = ctypes.cast(interface.next_double, ctypes.c_void_p).value
    return Source(function or 0, interface.state_address)


def _next_double(context: Any, source: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        function, state = (builder.extract_value(arguments[0], index) for index in range(2))
        kind = ir.FunctionType(ir.DoubleType(), [state.type])
        return builder.call(builder.inttoptr(function, kind.as_pointer()), [state])

    return types.float64(source), emit


uniform: Any = intrinsic(_next_double)  # `uniform(source)` is what `rng.random()` would give next
