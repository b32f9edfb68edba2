"""A Numba SIMD type: sixteen floats, which LLVM keeps in the CPU's vector registers.

Numba alone will not hold a tile of a matrix product in registers, and BLAS spends as long repacking
a 64x64 matrix as multiplying it. Indices here are not checked.
"""

from collections.abc import Callable
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic, models, register_model

LANES = 16
BLOCK = 4  # the rows of a tile, and the side of a square that `transpose_block` moves

_VECTOR = ir.VectorType(ir.FloatType(), LANES)
_ZERO = ir.Constant(_VECTOR, None)


class Lanes(types.Type):
    def __init__(self) -> None:
        super().__init__("rlpipe.Lanes")


@register_model(Lanes)
class _Model(models.PrimitiveModel):
    def __init__(self, manager: Any, numba_type: Lanes) -> None:
        super().__init__(manager, numba_type, _VECTOR)  # type: ignore[no-untyped-call]


def _instruction(result: Any) -> Callable[[Callable[..., Any]], Callable[..., Any]]:
    """A decorator that turns an emitter of LLVM instructions into a Numba intrinsic."""

    def decorate(emit: Callable[..., Any]) -> Any:
        def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
            values = [
                context.make_array(kind)(context, builder, value)
                if isinstance(kind, types.Array)
                else value
                for kind, value in zip(
                    signature.args[0], cgutils.unpack_tuple(builder, arguments[0]), strict=True
                )
            ]
            return emit(builder, *values) or context.get_dummy_value()

        def typed(context: Any, *kinds: Any) -> Any:
            return result(types.StarArgTuple.from_types(kinds)), generate

        return intrinsic(typed)

    return decorate


def _address(builder: Any, matrix: Any, row: Any, column: Any, vector: Any = _VECTOR) -> Any:
    offset = builder.add(builder.mul(row, builder.extract_value(matrix.shape, 1)), column)
    return builder.bitcast(builder.gep(matrix.data, [offset], inbounds=True), vector.as_pointer())


def _shuffle(builder: Any, first: Any, second: Any, order: list[int]) -> Any:
    mask = ir.Constant(ir.VectorType(ir.IntType(32), len(order)), order)
    return builder.shuffle_vector(first, second, mask)


@_instruction(Lanes())
def zeros(builder: Any) -> Any:
    return _ZERO


@_instruction(Lanes())
def load(builder: Any, matrix: Any, row: Any, column: Any) -> Any:
    return builder.load(_address(builder, matrix, row, column), align=4)


@_instruction(types.none)
def store(builder: Any, matrix: Any, row: Any, column: Any, lanes: Any) -> None:
    builder.store(lanes, _address(builder, matrix, row, column), align=4)


@_instruction(Lanes())
def add_scaled(builder: Any, total: Any, scale: Any, lanes: Any) -> Any:
    """`total + scale * lanes`, for a float32 `scale`."""
    first = builder.insert_element(_ZERO, scale, ir.IntType(32)(0))
    product = builder.fmul(_shuffle(builder, first, first, [0] * LANES), lanes, flags=["contract"])
    return builder.fadd(total, product, flags=["contract"])


@_instruction(Lanes())
def where_positive(builder: Any, condition: Any, lanes: Any) -> Any:
    """`lanes` where `condition` is above 0, and 0 elsewhere. A NaN in `lanes` stays.

    It multiplies, since LLVM would turn a selection into a masked store, which is far slower.
    """
    ones = ir.Constant(_VECTOR, [1.0] * LANES)
    keep = builder.select(builder.fcmp_ordered(">", condition, _ZERO), ones, _ZERO)
    return builder.fmul(lanes, keep)


@_instruction(types.none)
def transpose_block(
    builder: Any, target: Any, to_row: Any, to_column: Any, source: Any, row: Any, column: Any
) -> None:
    def line(matrix: Any, first_row: Any, column: Any, i: int) -> Any:
        row = builder.add(first_row, first_row.type(i))
        return _address(builder, matrix, row, column, ir.VectorType(ir.FloatType(), BLOCK))

    a, b, c, d = (builder.load(line(source, row, column, i), align=4) for i in range(BLOCK))
    top, bottom = (_shuffle(builder, *pair, list(range(2 * BLOCK))) for pair in ((a, b), (c, d)))
    for i in range(BLOCK):
        moved = _shuffle(builder, top, bottom, list(range(i, LANES, BLOCK)))
        builder.store(moved, line(target, to_row, to_column, i), align=4)


@_instruction(types.int64)
def nonzero_bits(builder: Any, lanes: Any) -> Any:
    """A mask with a bit set for each lane that is not zero. NaN counts as not zero."""
    flags = builder.fcmp_unordered("!=", lanes, _ZERO)
    return builder.zext(builder.bitcast(flags, ir.IntType(LANES)), ir.IntType(64))


@_instruction(types.int64)
def lowest_bit(builder: Any, mask: Any) -> Any:
    """The index of the lowest set bit. `mask` must not be 0."""
    return builder.cttz(mask, ir.IntType(1)(1))
