"""A Numba SIMD type: a row of floats, which LLVM keeps in the CPU's vector registers.

Numba alone will not hold a tile of a matrix product in registers, and BLAS spends as long repacking
a 64x64 matrix as multiplying it. `+ - * /` work on lanes, and where lanes are expected a float32
stands for that number in every lane. Indices here are not checked.
"""

import operator
from collections.abc import Callable
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import lower_builtin, models, register_model, type_callable

from rlpipe.kernels.compiler import instruction

LANES = 16  # a cache line. Rows of buffers are padded to a multiple of this
BLOCK = 4  # the rows of a tile


class Lanes(types.Type):
    def __init__(self, count: int = LANES) -> None:
        super().__init__(f"rlpipe.Lanes{count}")
        self.count = count


@register_model(Lanes)
class _Model(models.PrimitiveModel):
    def __init__(self, manager: Any, kind: Lanes) -> None:
        super().__init__(manager, kind, _vector(kind.count))  # type: ignore[no-untyped-call]


def _vector(count: int = LANES) -> Any:
    return ir.VectorType(ir.FloatType(), count)


def _first_lanes(*kinds: Any) -> Any:
    return next((kind for kind in kinds if isinstance(kind, Lanes)), None)


def _shuffle(builder: Any, first: Any, second: Any, order: list[int]) -> Any:
    mask = ir.Constant(ir.VectorType(ir.IntType(32), len(order)), order)
    return builder.shuffle_vector(first, second, mask)


def _spread(builder: Any, *values: Any) -> list[Any]:
    """The values, with each single number repeated to the width of the lanes among them."""
    vector = next(value.type for value in values if isinstance(value.type, ir.VectorType))

    def repeated(number: Any) -> Any:
        first = builder.insert_element(vector(None), number, ir.IntType(32)(0))
        return _shuffle(builder, first, first, [0] * vector.count)

    return [value if value.type == vector else repeated(value) for value in values]


def _define(operation: Callable[[Any, Any], Any], name: str) -> None:
    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        # Without `reassoc`, a sum is made in the order written, whatever surrounds it.
        return getattr(builder, name)(*_spread(builder, *arguments), flags=["contract"])

    declare: Any = type_callable
    declare(operation)(lambda context: lambda left, right: _first_lanes(left, right))
    for kinds in ((Lanes, Lanes), (types.float32, Lanes), (Lanes, types.float32)):
        lower_builtin(operation, *kinds)(emit)


_define(operator.add, "fadd")
_define(operator.sub, "fsub")
_define(operator.mul, "fmul")
_define(operator.truediv, "fdiv")


def _address(builder: Any, array: Any, index: Any, kind: Any) -> Any:
    """Of an element of a C-contiguous array with one axis or two, as a pointer to `kind`."""
    offset = index[-1]
    if len(index) == 2:
        offset = builder.add(builder.mul(index[0], builder.extract_value(array.shape, 1)), offset)
    return builder.bitcast(builder.gep(array.data, [offset], inbounds=True), kind.as_pointer())


def _call(builder: Any, name: str, *arguments: Any) -> Any:
    """Calls one of LLVM's own functions, whose result is of its first argument's type."""
    kind = ir.FunctionType(arguments[0].type, [argument.type for argument in arguments])
    return builder.call(cgutils.get_or_insert_function(builder.module, kind, name), arguments)


def zeros_of(count: int) -> Callable[[], Any]:
    """The function that gives `count` lanes of zeros. More than `LANES` take several registers."""
    return instruction(Lanes(count))(lambda builder: _vector(count)(None))


zeros = zeros_of(LANES)


@instruction(Lanes())
def load(builder: Any, array: Any, *index: Any) -> Any:
    return builder.load(_address(builder, array, index, _vector()), align=4)


@instruction(_first_lanes)
def load_like(builder: Any, like: Any, array: Any, *index: Any) -> Any:
    """Loads as many lanes as `like` has."""
    return builder.load(_address(builder, array, index, like.type), align=4)


@instruction(types.none)
def store(builder: Any, lanes: Any, array: Any, *index: Any) -> None:
    builder.store(lanes, _address(builder, array, index, lanes.type), align=4)


@instruction(_first_lanes)
def if_below(builder: Any, *values: Any) -> Any:
    """`if_below(a, b, x, y)` is `x if a < b else y` in each lane. So a NaN gives `y`."""
    a, b, x, y = _spread(builder, *values)
    return builder.select(builder.fcmp_ordered("<", a, b), x, y)


@instruction(Lanes())
def absolute(builder: Any, lanes: Any) -> Any:
    return _call(builder, f"llvm.fabs.v{LANES}f32", lanes)


@instruction(Lanes())
def root(builder: Any, lanes: Any) -> Any:
    return _call(builder, f"llvm.sqrt.v{LANES}f32", lanes)


@instruction(types.float32)
def total(builder: Any, lanes: Any) -> Any:
    """The sum of the lanes."""
    while half := lanes.type.count // 2:
        halves = (_shuffle(builder, lanes, lanes, [*range(at, at + half)]) for at in (0, half))
        lanes = builder.fadd(*halves, flags=["contract"])
    return builder.extract_element(lanes, ir.IntType(32)(0))


@instruction(types.none)
def transpose_block(builder: Any, target: Any, source: Any, row: Any, column: Any) -> None:
    """Moves `LANES` rows and `BLOCK` columns of `source` to their mirror image in `target`."""

    def joined(rows: range) -> Any:
        if len(rows) == 1:
            index = builder.add(row, row.type(rows[0])), column
            return builder.load(_address(builder, source, index, _vector(BLOCK)), align=4)
        halves = joined(rows[: len(rows) // 2]), joined(rows[len(rows) // 2 :])
        return _shuffle(builder, *halves, list(range(BLOCK * len(rows))))

    def within_fours(first: Any, second: Any, order: tuple[int, ...]) -> Any:
        """Every CPU shuffles quickly within groups of four. 4 to 7 stand for `second`'s group."""
        picks = [at + i % 4 + i // 4 * LANES for at in range(0, LANES, 4) for i in order]
        return _shuffle(builder, first, second, picks)

    a, b, c, d = (joined(range(first, LANES, BLOCK)) for first in range(BLOCK))
    for i in range(BLOCK):
        pair = (0, 4, 1, 5) if i < 2 else (2, 6, 3, 7)
        upper, lower = within_fours(a, b, pair), within_fours(c, d, pair)
        moved = within_fours(upper, lower, (2, 3, 6, 7) if i % 2 else (0, 1, 4, 5))
        index = builder.add(column, column.type(i)), row
        builder.store(moved, _address(builder, target, index, _vector()), align=4)


@instruction(types.int64)
def nonzero_bits(builder: Any, lanes: Any) -> Any:
    """A mask with a bit set for each lane that is not zero. NaN counts as not zero."""
    flags = builder.fcmp_unordered("!=", lanes, lanes.type(None))
    return builder.zext(builder.bitcast(flags, ir.IntType(LANES)), ir.IntType(64))


@instruction(types.none)
def mark_nonzeros(builder: Any, masks: Any, first: Any, lanes: Any, bit: Any) -> None:
    """Sets `bit` in `masks[first + i]` for each lane i that is not zero. `masks` is a pointer."""
    words = ir.VectorType(ir.IntType(64), LANES)
    address = builder.bitcast(builder.gep(masks, [first]), words.as_pointer())
    before, bits = _spread(builder, builder.load(address, align=8), bit)
    flags = builder.fcmp_unordered("!=", lanes, lanes.type(None))
    builder.store(builder.or_(before, builder.and_(builder.sext(flags, words), bits)), address, 8)


@instruction(types.int64)
def lowest_bit(builder: Any, mask: Any) -> Any:
    """The index of the lowest set bit. `mask` must not be 0."""
    return builder.cttz(mask, ir.IntType(1)(1))


@instruction(types.int64)
def count_bits(builder: Any, mask: Any) -> Any:
    return builder.ctpop(mask)
