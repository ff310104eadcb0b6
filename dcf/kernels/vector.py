"""A factor row as one LLVM vector value, which LLVM lowers for whatever CPU it runs on.

Vectors support `+ - * /` with each other and with scalars. Their width is part of their type, and
reaches a kernel as the length of its `lanes` tuple. Numba's disk cache does not notice edits to
this file: delete `dcf/kernels/__pycache__` after one.
"""

import operator
from collections.abc import Callable
from typing import Any

import numpy as np
from llvmlite import ir
from numba import extending, types
from numba.core import cgutils
from numba.extending import models, overload, register_model

# Callers leave out an intrinsic's first argument, which its declared type does not say.
intrinsic: Any = extending.intrinsic

FLOAT, INT = ir.FloatType(), ir.IntType(32)


def lanes_of(table: np.ndarray) -> tuple[int, ...]:
    """The argument that tells a kernel the width of `table`."""
    return (0,) * table.shape[1]


class Vector(types.Type):
    def __init__(self, width: int) -> None:
        self.width = width
        super().__init__(name=f"Vector({width})")


@register_model(Vector)
class _VectorModel(models.PrimitiveModel):
    def __init__(self, manager: Any, vector: Vector) -> None:
        super().__init__(manager, vector, ir.VectorType(FLOAT, vector.width))


def _is_matrix(array: Any) -> bool:
    """Any other layout or element type would be read as garbage."""
    return (array.dtype, array.ndim, array.layout) == (types.float32, 2, "C")


def _indices(values: Any) -> Any:
    values = list(values)
    return ir.Constant(ir.VectorType(INT, len(values)), values)


def _splat(builder: Any, scalar: Any, width: int) -> Any:
    blank = ir.Constant(ir.VectorType(scalar.type, width), ir.Undefined)
    first = builder.insert_element(blank, scalar, INT(0))
    return builder.shuffle_vector(first, blank, _indices([0] * width))


def _call(builder: Any, name: str, result: Any, *arguments: Any) -> Any:
    signature = ir.FunctionType(result, [argument.type for argument in arguments])
    return builder.call(cgutils.get_or_insert_function(builder.module, signature, name), arguments)


def _address(context: Any, builder: Any, signature: Any, args: Any, stride: int = 0) -> Any:
    """Where row `args[1]` of matrix `args[0]` starts, and the matrix's number of columns."""
    array = context.make_array(signature.args[0])(context, builder, args[0])
    row = context.cast(builder, args[1], signature.args[1], types.int64)
    columns = row.type(stride) if stride else builder.extract_value(array.shape, 1)
    return builder.gep(array.data, [builder.mul(row, columns)]), columns


def _masked(context: Any, builder: Any, signature: Any, args: Any, width: int) -> Any:
    address, columns = _address(context, builder, signature, args)
    limit = _splat(builder, builder.trunc(columns, INT), width)
    pointer = builder.bitcast(address, ir.VectorType(FLOAT, width).as_pointer())
    return pointer, INT(4), builder.icmp_signed("<", _indices(range(width)), limit)


@intrinsic
def gather(_: Any, table: Any, row: Any, lanes: Any) -> Any:
    """A row of a table that is exactly one vector wide."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        address, _ = _address(context, builder, signature, args, lanes.count)
        vector = ir.VectorType(FLOAT, lanes.count)
        return builder.load(builder.bitcast(address, vector.as_pointer()), align=4, typ=vector)

    return (Vector(lanes.count)(table, row, lanes), emit) if _is_matrix(table) else None


@intrinsic
def prefetch(_: Any, table: Any, row: Any, lanes: Any) -> Any:
    """Ask the cache for a row that `gather` will soon need."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        address, _ = _address(context, builder, signature, args, lanes.count)
        for line in range(0, lanes.count, 16):
            pointer = builder.bitcast(builder.gep(address, [INT(line)]), cgutils.voidptr_t)
            _call(builder, "llvm.prefetch.p0", ir.VoidType(), pointer, INT(0), INT(3), INT(1))

    return types.void(table, row, lanes), emit


@intrinsic
def load(_: Any, matrix: Any, row: Any, lanes: Any) -> Any:
    """A row of a matrix that may be narrower than the vector; the other lanes are zero."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        zeros = ir.Constant(ir.VectorType(FLOAT, lanes.count), None)
        where = _masked(context, builder, signature, args, lanes.count)
        return _call(builder, f"llvm.masked.load.v{lanes.count}f32.p0", zeros.type, *where, zeros)

    return (Vector(lanes.count)(matrix, row, lanes), emit) if _is_matrix(matrix) else None


@intrinsic
def store(_: Any, matrix: Any, row: Any, vector: Any) -> Any:
    """Write as many lanes as the matrix has columns."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        where = _masked(context, builder, signature, args, vector.width)
        _call(builder, f"llvm.masked.store.v{vector.width}f32.p0", ir.VoidType(), args[2], *where)

    return (types.void(matrix, row, vector), emit) if _is_matrix(matrix) else None


@intrinsic
def full(_: Any, scalar: Any, lanes: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return _splat(builder, args[0], lanes.count)

    return Vector(lanes.count)(types.float32, lanes), emit


def _inner_products(builder: Any, left: Any, rights: list[Any]) -> list[Any]:
    """Sum each product in one fixed tree, so the bits depend on neither the CPU nor the batch.

    Every step adds the upper half of each partial sum to its lower half. Packing the partial sums
    of several products into one register lets them share those steps.
    """

    def pick(first: Any, second: Any, lanes: Any) -> Any:
        return builder.shuffle_vector(first, second, _indices(lanes))

    width = left.type.count
    size = min(width, 16)
    sums = []
    for right in rights:
        total = builder.fmul(pick(left, left, range(size)), pick(right, right, range(size)))
        for start in range(size, width, size):
            factors = (pick(side, side, range(start, start + size)) for side in (left, right))
            total = _call(builder, f"llvm.fma.v{size}f32", total.type, *factors, total)
        sums.append(total)
    while size > 1:
        size //= 2
        count = sums[0].type.count * min(len(sums), 2)
        lower = [lane for lane in range(count) if not lane & size]
        upper = [lane + size for lane in lower]
        pairs = zip(sums[::2], sums[1::2] or sums, strict=True)
        sums = [builder.fadd(pick(*pair, lower), pick(*pair, upper)) for pair in pairs]
    return [
        builder.extract_element(total, INT(lane))
        for total in sums
        for lane in range(total.type.count)
    ]


@intrinsic
def dot(_: Any, left: Any, right: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return _inner_products(builder, args[0], [args[1]])[0]

    return types.float32(left, right), emit


@intrinsic
def dots(_: Any, left: Any, rights: Any) -> Any:
    """`dot` of one vector with each of a tuple of 2, 4 or 8, for less than they cost apart."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        results = _inner_products(builder, args[0], cgutils.unpack_tuple(builder, args[1]))
        return context.make_tuple(builder, signature.return_type, results)

    return types.UniTuple(types.float32, rights.count)(left, rights), emit


def _lanewise(operation: Callable[..., Any], *operands: Any) -> Any:
    """Type and emit `operation(builder, *vectors)`, spreading scalars over all lanes."""
    vector = next(operand for operand in operands if isinstance(operand, Vector))

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        vectors = [
            value if kind == vector else _splat(builder, value, vector.width)
            for kind, value in zip(signature.args, args, strict=True)
        ]
        return operation(builder, *vectors)

    return vector(*(kind if kind == vector else types.float32 for kind in operands)), emit


def _llvm(name: str) -> Callable[..., Any]:
    return lambda builder, *vectors: _call(
        builder, f"llvm.{name}.v{vectors[0].type.count}f32", vectors[0].type, *vectors
    )


@intrinsic
def fma(_: Any, left: Any, right: Any, addend: Any) -> Any:
    """`left * right + addend`, rounded once."""
    return _lanewise(_llvm("fma"), left, right, addend)


@intrinsic
def sqrt(_: Any, vector: Any) -> Any:
    return _lanewise(_llvm("sqrt"), vector)


@intrinsic
def maximum(_: Any, left: Any, right: Any) -> Any:
    return _lanewise(lambda b, x, y: b.select(b.fcmp_ordered("<", x, y), y, x), left, right)


@intrinsic
def where_positive(_: Any, test: Any, vector: Any) -> Any:
    """`vector` in the lanes where `test` is above zero, and zero in the others."""

    def choose(builder: Any, test: Any, vector: Any) -> Any:
        zeros = ir.Constant(test.type, None)
        return builder.select(builder.fcmp_ordered(">", test, zeros), vector, zeros)

    return _lanewise(choose, test, vector)


def _define(symbol: Any, instruction: str) -> None:
    @intrinsic
    def apply(_: Any, left: Any, right: Any) -> Any:
        return _lanewise(getattr(ir.IRBuilder, instruction), left, right)

    @overload(symbol, jit_options={"forceinline": True})
    def _overload(left, right):  # type: ignore[no-untyped-def]  # Numba compares the annotations
        if isinstance(left, Vector) or isinstance(right, Vector):
            return lambda left, right: apply(left, right)


_define(operator.add, "fadd")
_define(operator.sub, "fsub")
_define(operator.mul, "fmul")
_define(operator.truediv, "fdiv")
