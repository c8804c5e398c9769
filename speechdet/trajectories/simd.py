"""Eight float32 values at a time, for numba kernels.

numba vectorises a loop only when it can prove that arrays do not overlap, which fails for most
image filters. This gives kernels an explicit vector value instead. It is plain LLVM vector code,
so it compiles for any processor (one AVX register, or two NEON ones).

Vectors support ``+ - * / < min max abs``, also against a scalar. Nothing here checks bounds.
numba's cache does not notice edits to this file: delete ``__pycache__`` after one.
"""

import operator
from collections.abc import Callable
from typing import Any

from llvmlite import ir
from numba import extending, njit
from numba.core import cgutils, types
from numba.extending import lower_builtin, models, register_model, type_callable

from framescore import kernels

LANES = 8
Vector = Any

# Untyped, because numba's annotations describe neither an intrinsic's call nor every option.
_jit: Any = njit
_intrinsic: Any = extending.intrinsic

kernel = kernels.kernel(error_model="numpy")
"""Decorates a function that Python calls."""
helper = _jit(error_model="numpy", forceinline=True, no_cpython_wrapper=True, _nrt=False)
"""Decorates a function that only kernels call. It cannot allocate or return an array."""

_FLOATS = ir.VectorType(ir.FloatType(), LANES)
_INTS = ir.VectorType(ir.IntType(32), LANES)


class _Lanes(types.Type):
    def __init__(self, name: str, llvm_type: ir.VectorType) -> None:
        self.llvm_type = llvm_type
        super().__init__(name)

    def __reduce__(self) -> str:
        return self.name


@register_model(_Lanes)
class _LanesModel(models.PrimitiveModel):
    def __init__(self, manager: Any, lanes: _Lanes) -> None:
        super().__init__(manager, lanes, lanes.llvm_type)


_vector = _Lanes("_vector", _FLOATS)
_mask = _Lanes("_mask", ir.VectorType(ir.IntType(1), LANES))


def _shuffle(builder: Any, a: Any, b: Any, lanes: list[int]) -> Any:
    return builder.shuffle_vector(a, b, ir.Constant(_INTS, lanes))


def _broadcast(context: Any, builder: Any, value: Any, kind: Any) -> Any:
    if kind == _vector:
        return value
    scalar = context.cast(builder, value, kind, types.float32)
    first = builder.insert_element(ir.Constant(_FLOATS, None), scalar, ir.IntType(32)(0))
    return _shuffle(builder, first, first, [0] * LANES)


def _call(builder: Any, name: str, value: Any) -> Any:
    signature = ir.FunctionType(_FLOATS, [_FLOATS])
    function = cgutils.get_or_insert_function(builder.module, signature, f"llvm.{name}.v8f32")
    return builder.call(function, [value])


def _minimum(builder: Any, a: Any, b: Any) -> Any:
    return builder.select(builder.fcmp_ordered("<", a, b), a, b)


def _maximum(builder: Any, a: Any, b: Any) -> Any:
    return builder.select(builder.fcmp_ordered(">", a, b), a, b)


def _define_binary(function: Any, emit: Callable[..., Any], result: _Lanes = _vector) -> None:
    def typer(a: Any, b: Any) -> _Lanes | None:
        return result if _vector in (a, b) else None

    def lower(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        pairs = zip(args, signature.args, strict=True)
        return emit(builder, *(_broadcast(context, builder, *pair) for pair in pairs))

    type_callable(function)(lambda context: typer)
    for kinds in ((_Lanes, _Lanes), (_Lanes, types.Number), (types.Number, _Lanes)):
        lower_builtin(function, *kinds)(lower)


def _arithmetic(instruction: str) -> Callable[..., Any]:
    # "contract" allows fused multiply-adds, and nothing that reorders a sum.
    return lambda builder, a, b: getattr(builder, instruction)(a, b, flags=["contract"])


_define_binary(operator.add, _arithmetic("fadd"))
_define_binary(operator.iadd, _arithmetic("fadd"))
_define_binary(operator.sub, _arithmetic("fsub"))
_define_binary(operator.mul, _arithmetic("fmul"))
_define_binary(operator.truediv, _arithmetic("fdiv"))
_define_binary(operator.lt, lambda builder, a, b: builder.fcmp_ordered("<", a, b), _mask)
# Both give their second argument for a NaN, so a clamped coordinate is always inside the image.
_define_binary(min, _minimum)
_define_binary(max, _maximum)
type_callable(abs)(lambda context: lambda value: _vector if value == _vector else None)
lower_builtin(abs, _Lanes)(lambda context, builder, _, args: _call(builder, "fabs", args[0]))


@_intrinsic
def sqrt(typing: Any, value: Any) -> Any:
    """Square root of each lane."""
    return _vector(value), lambda context, builder, _, args: _call(builder, "sqrt", args[0])


@_intrinsic
def floor(typing: Any, value: Any) -> Any:
    """Each lane rounded down."""
    return _vector(value), lambda context, builder, _, args: _call(builder, "floor", args[0])


@_intrinsic
def full(typing: Any, value: Any) -> Any:
    """A scalar in every lane."""
    return _vector(value), lambda context, builder, _, args: _broadcast(
        context, builder, args[0], value
    )


@_intrinsic
def where(typing: Any, mask: Any, chosen: Any, otherwise: Any) -> Any:
    """``chosen`` in the lanes where a comparison holds, else ``otherwise``."""

    def emit(context: Any, builder: Any, _: Any, args: Any) -> Any:
        return builder.select(
            args[0],
            _broadcast(context, builder, args[1], chosen),
            _broadcast(context, builder, args[2], otherwise),
        )

    return _vector(mask, chosen, otherwise), emit


def _address(context: Any, builder: Any, signature: Any, args: Any, lanes: Any) -> Any:
    array_type, index_type = signature.args[:2]
    array = context.make_array(array_type)(context, builder, args[0])
    values, kinds = [args[1]], [index_type]
    if isinstance(index_type, types.BaseTuple):
        values, kinds = cgutils.unpack_tuple(builder, args[1]), list(signature.args[1])
    index = [context.cast(builder, *pair, types.intp) for pair in zip(values, kinds, strict=True)]
    pointer = cgutils.get_item_pointer(context, builder, array_type, array, index)
    return builder.bitcast(pointer, lanes.as_pointer())


@_intrinsic
def load(typing: Any, array: Any, index: Any) -> Any:
    """The eight values of a contiguous float32 array that start at ``array[index]``."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return builder.load(_address(context, builder, signature, args, _FLOATS), align=4)

    return (_vector(array, index), emit) if array.dtype == types.float32 else None


@_intrinsic
def store(typing: Any, array: Any, index: Any, value: Any) -> Any:
    """Write eight values from ``array[index]`` on, truncating them if the array is int32."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        lanes = builder.fptosi(args[2], _INTS) if array.dtype == types.int32 else args[2]
        builder.store(lanes, _address(context, builder, signature, args, lanes.type), align=4)
        return context.get_dummy_value()

    is_supported = array.dtype in (types.float32, types.int32)
    return (types.void(array, index, value), emit) if is_supported else None


@_intrinsic
def total(typing: Any, value: Any) -> Any:
    """The sum of a vector's lanes."""

    def emit(context: Any, builder: Any, _: Any, args: Any) -> Any:
        sums = args[0]
        for distance in (4, 2, 1):
            partners = [lane ^ distance for lane in range(LANES)]
            sums = builder.fadd(sums, _shuffle(builder, sums, sums, partners))
        return builder.extract_element(sums, ir.IntType(32)(0))

    return types.float32(value), emit


# The three rounds of an 8x8 transposition, as shuffles that AVX does in one instruction.
_SINGLES = ([0, 8, 1, 9, 4, 12, 5, 13], [2, 10, 3, 11, 6, 14, 7, 15])
_PAIRS = ([0, 1, 8, 9, 4, 5, 12, 13], [2, 3, 10, 11, 6, 7, 14, 15])
_HALVES = ([0, 1, 2, 3, 8, 9, 10, 11], [4, 5, 6, 7, 12, 13, 14, 15])


@_intrinsic
def transpose(typing: Any, rows: Any) -> Any:
    """The eight columns of a tuple of eight vectors."""

    def emit(context: Any, builder: Any, _: Any, args: Any) -> Any:
        v = cgutils.unpack_tuple(builder, args[0])
        v = [_shuffle(builder, v[i], v[i + 1], lanes) for i in (0, 2, 4, 6) for lanes in _SINGLES]
        v = [_shuffle(builder, v[i], v[i + 2], lanes) for i in (0, 1, 4, 5) for lanes in _PAIRS]
        v = [_shuffle(builder, v[i], v[i + 4], lanes) for lanes in _HALVES for i in range(4)]
        return context.make_tuple(builder, rows, v)

    return rows(rows), emit


@_intrinsic
def totals(typing: Any, rows: Any) -> Any:
    """A vector whose lane i is the sum of the i-th of eight vectors."""

    def emit(context: Any, builder: Any, _: Any, args: Any) -> Any:
        v = cgutils.unpack_tuple(builder, args[0])
        neighbours = ([0, 2, 8, 10, 4, 6, 12, 14], [1, 3, 9, 11, 5, 7, 13, 15])
        for patterns in (neighbours, neighbours, _HALVES):
            v = [
                builder.fadd(*(_shuffle(builder, a, b, lanes) for lanes in patterns))
                for a, b in zip(v[::2], v[1::2], strict=True)
            ]
        return v[0]

    return _vector(rows), emit


@_intrinsic
def merge(typing: Any, first: Any, second: Any) -> Any:
    """Merge two tuples of vectors that are sorted in every lane, by Batcher's odd-even network.

    The compiler drops the comparisons behind any result that the caller does not use.
    """
    result = types.UniTuple(_vector, len(first) + len(second))

    def network(builder: Any, a: list[Any], b: list[Any]) -> list[Any]:
        if not a or not b:
            return a + b
        if len(a) == len(b) == 1:
            return [_minimum(builder, a[0], b[0]), _maximum(builder, a[0], b[0])]
        even, odd = network(builder, a[::2], b[::2]), network(builder, a[1::2], b[1::2])
        merged = even[:1]
        for i in range(max(len(even) - 1, len(odd))):
            merged += network(builder, odd[i : i + 1], even[i + 1 : i + 2])
        return merged

    def emit(context: Any, builder: Any, _: Any, args: Any) -> Any:
        a, b = (list(cgutils.unpack_tuple(builder, arg)) for arg in args)
        return context.make_tuple(builder, result, network(builder, a, b))

    return result(first, second), emit
