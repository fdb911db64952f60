"""Vector registers as a numba type.

Operations are emitted as target-independent LLVM vectors, so one kernel compiles to AVX-512, AVX2 or NEON.
Only `dot4` and its short form pick instructions, and they give the same integers on every CPU.
"""

import operator
from typing import Any

from llvmlite import ir
from numba import extending
from numba.core import cgutils, codegen, config, types
from numba.extending import models, register_model

_GIVEN_FEATURES = config.CPU_FEATURES  # type: ignore[attr-defined]
_FEATURES = (codegen.get_host_cpu_features() if _GIVEN_FEATURES is None else _GIVEN_FEATURES).split(",")
LANES = 16 if "+avx512bw" in _FEATURES else 8
_HAS_VNNI = "+avx512vnni" in _FEATURES or ("+avxvnni" in _FEATURES and LANES == 8)
_INT32, _SHORTS = ir.IntType(32), ir.VectorType(ir.IntType(16), 2 * LANES)
intrinsic: Any = extending.intrinsic  # Its annotations do not know that callers omit the first argument.


class Vector(types.Type):
    def __init__(self, dtype: Any, lanes: int) -> None:
        self.dtype, self.lanes = dtype, lanes
        self.is_float = isinstance(dtype, types.Float)
        super().__init__(f"Vector({dtype}, {lanes})")


@register_model(Vector)
class _VectorModel(models.PrimitiveModel):
    def __init__(self, manager: Any, vector: Vector) -> None:
        element = manager.lookup(vector.dtype).get_value_type()
        super().__init__(manager, vector, ir.VectorType(element, vector.lanes))


def _call(builder: Any, name: str, result: Any, *arguments: Any) -> Any:
    signature = ir.FunctionType(result, [argument.type for argument in arguments])
    return builder.call(cgutils.get_or_insert_function(builder.module, signature, name), arguments)


def _suffix(vector: Vector) -> str:
    return f"v{vector.lanes}{'f' if vector.is_float else 'i'}{vector.dtype.bitwidth}"


def _pick(builder: Any, value: Any, lanes: Any) -> Any:
    return builder.shuffle_vector(value, value, ir.VectorType(_INT32, len(lanes))(list(lanes)))


def _broadcast(context: Any, builder: Any, value: Any, given: types.Type, vector: Vector) -> Any:
    if isinstance(given, Vector):
        return value
    scalar = context.cast(builder, value, given, vector.dtype)
    single = builder.insert_element(ir.VectorType(scalar.type, 1)(ir.Undefined), scalar, _INT32(0))
    return _pick(builder, single, [0] * vector.lanes)


def _address(context: Any, builder: Any, signature: Any, arguments: Any, vector: Vector) -> Any:
    array = context.make_array(signature.args[0])(context, builder, arguments[0])
    offset = context.cast(builder, arguments[1], signature.args[1], types.intp)
    return builder.bitcast(builder.gep(array.data, [offset]), context.get_value_type(vector).as_pointer())


@intrinsic(prefer_literal=True)
def load(typing: Any, array: Any, offset: Any, lanes: Any) -> Any:
    """`lanes` elements of a contiguous array, from a flat offset. Bounds are not checked."""
    vector = Vector(array.dtype, lanes.literal_value)

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return builder.load(_address(context, builder, signature, arguments, vector), align=1)

    return (vector(array, offset, lanes), emit) if array.layout == "C" else None


@intrinsic
def store(typing: Any, array: Any, offset: Any, vector: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        builder.store(arguments[2], _address(context, builder, signature, arguments, vector), align=1)

    fits = array.layout == "C" and array.dtype == vector.dtype
    return (types.void(array, offset, vector), emit) if fits else None


@intrinsic(prefer_literal=True)
def splat(typing: Any, scalar: Any, lanes: Any) -> Any:
    vector = Vector(types.unliteral(scalar), lanes.literal_value)

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return _broadcast(context, builder, arguments[0], scalar, vector)

    return vector(scalar, lanes), emit


@intrinsic
def prefetch(typing: Any, array: Any, offset: Any) -> Any:
    """Begin to fetch the cache line at a flat offset, which need not lie in the array."""

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        address = _address(context, builder, signature, arguments, Vector(array.dtype, 1))
        byte = builder.bitcast(address, cgutils.voidptr_t)
        _call(builder, "llvm.prefetch.p0", ir.VoidType(), byte, _INT32(0), _INT32(3), _INT32(1))

    return types.void(array, offset), emit


@intrinsic
def convert(typing: Any, vector: Any, dtype: Any) -> Any:
    """Between int32 and another element type. Floats are cut towards zero."""
    result = Vector(dtype.instance_type, vector.lanes)
    if vector.is_float or result.is_float:
        instruction = "fptosi" if vector.is_float else "sitofp"
    else:
        instruction = "trunc" if result.dtype.bitwidth < vector.dtype.bitwidth else "sext"

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return getattr(builder, instruction)(arguments[0], context.get_value_type(result))

    return result(vector, dtype), emit


def _lanewise(for_floats: str, for_integers: str) -> Any:
    """Emits an operation whose right side is a vector or a scalar. A comparison keeps the winner."""

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        left, right = signature.args
        first, second = arguments[0], _broadcast(context, builder, arguments[1], right, left)
        instruction = for_floats if left.is_float else for_integers
        if instruction in "<>":
            compare = builder.fcmp_ordered if left.is_float else builder.icmp_signed
            return builder.select(compare(instruction, first, second), first, second)
        return getattr(builder, instruction)(first, second)

    return emit


def _define(function: Any, for_floats: str, for_integers: str) -> None:
    """Not by `overload`, which would compile a function for each pair of types."""

    @extending.type_callable(function)
    def typing(_context: Any) -> Any:
        return lambda left, right: left if isinstance(left, Vector) else None

    for right in (Vector, types.Number):
        extending.lower_builtin(function, Vector, right)(_lanewise(for_floats, for_integers))


def _winner(comparison: str) -> Any:
    return intrinsic(lambda typing, left, right: (left(left, right), _lanewise(comparison, comparison)))


minimum, maximum = _winner("<"), _winner(">")
_define(operator.add, "fadd", "add")
_define(operator.sub, "fsub", "sub")
_define(operator.mul, "fmul", "mul")
_define(operator.lshift, "", "shl")
_define(operator.and_, "", "and_")
_define(operator.or_, "", "or_")
_define(operator.xor, "", "xor")


def _unary(name: str) -> Any:
    @intrinsic
    def operation(typing: Any, vector: Any) -> Any:
        def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
            return _call(builder, f"llvm.{name}.{_suffix(vector)}", arguments[0].type, arguments[0])

        return vector(vector), emit

    return operation


sqrt, floor, absolute = _unary("sqrt"), _unary("floor"), _unary("fabs")


@intrinsic
def total(typing: Any, vector: Any) -> Any:
    """The sum of the lanes, added in a fixed order so that every CPU rounds alike."""

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        value, add = arguments[0], builder.fadd if vector.is_float else builder.add
        while (half := value.type.count // 2) > 0:
            value = add(_pick(builder, value, range(half)), _pick(builder, value, range(half, 2 * half)))
        return builder.extract_element(value, _INT32(0))

    return vector.dtype(vector), emit


@intrinsic
def largest(typing: Any, vector: Any) -> Any:
    """The largest lane of an int32 vector."""

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return _call(builder, f"llvm.vector.reduce.smax.{_suffix(vector)}", _INT32, arguments[0])

    return vector.dtype(vector), emit


def _pair_sums(builder: Any, small: Any, signed: Any) -> Any:
    """On x86, the products of the bytes, with neighbours added in int16."""
    sides = (builder.bitcast(side, ir.VectorType(ir.IntType(8), 4 * LANES)) for side in (small, signed))
    name = "llvm.x86.avx512.pmaddubs.w.512" if LANES == 16 else "llvm.x86.avx2.pmadd.ub.sw"
    return _call(builder, name, _SHORTS, *sides)


def _widened(builder: Any, shorts: Any) -> Any:
    """On x86, with neighbours added in int32."""
    name = "llvm.x86.avx512.pmaddw.d.512" if LANES == 16 else "llvm.x86.avx2.pmadd.wd"
    return _call(builder, name, ir.VectorType(_INT32, LANES), shorts, _SHORTS([1] * 2 * LANES))


@intrinsic
def dot4(typing: Any, sums: Any, small: Any, signed: Any) -> Any:
    """To each int32 lane, add the dot product of those four bytes of `small` (0 to 127) and of `signed`."""

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        bits, wide = 32 * sums.lanes, arguments[0].type
        left, right = (builder.bitcast(a, ir.VectorType(ir.IntType(8), bits // 8)) for a in arguments[1:])
        if _HAS_VNNI:
            words = (builder.bitcast(argument, wide) for argument in arguments)
            return _call(builder, f"llvm.x86.avx512.vpdpbusd.{bits}", wide, *words)
        if "+dotprod" in _FEATURES:  # ARM's registers hold four lanes, half of ours.
            halves = [
                _call(
                    builder,
                    "llvm.aarch64.neon.sdot.v4i32.v16i8",
                    ir.VectorType(_INT32, 4),
                    _pick(builder, arguments[0], range(lane, lane + 4)),
                    *(_pick(builder, side, range(4 * lane, 4 * lane + 16)) for side in (left, right)),
                )
                for lane in (0, 4)
            ]
            return builder.shuffle_vector(*halves, wide(list(range(8))))
        if "+avx2" in _FEATURES:
            return builder.add(arguments[0], _widened(builder, _pair_sums(builder, left, right)))
        shorts = ir.VectorType(ir.IntType(16), bits // 16)

        def add_neighbours(value: Any, result: Any) -> Any:
            even, odd = (_pick(builder, value, range(first, value.type.count, 2)) for first in (0, 1))
            if even.type != result:
                even, odd = builder.sext(even, result), builder.sext(odd, result)
            return builder.add(even, odd)

        doubled = ir.VectorType(ir.IntType(16), bits // 8)
        products = builder.mul(builder.sext(left, doubled), builder.sext(right, doubled))
        return builder.add(arguments[0], add_neighbours(add_neighbours(products, shorts), wide))

    return sums(sums, small, signed), emit


# Where the sum is known to fit an int16, AVX2 needs half the multiplications: a lane holds two halves that
# may wrap, and only `end_short` adds them up. On other CPUs these three are as `dot4`.
_IN_SHORTS = "+avx2" in _FEATURES and not _HAS_VNNI


@intrinsic
def begin_short(typing: Any, sums: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        (value,) = arguments
        return builder.and_(value, value.type([0xFFFF] * LANES)) if _IN_SHORTS else value

    return sums(sums), emit


@intrinsic
def _dot4_in_shorts(typing: Any, sums: Any, small: Any, signed: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        halves = builder.add(builder.bitcast(arguments[0], _SHORTS), _pair_sums(builder, *arguments[1:]))
        return builder.bitcast(halves, arguments[0].type)

    return sums(sums, small, signed), emit


dot4_short = _dot4_in_shorts if _IN_SHORTS else dot4


@intrinsic
def end_short(typing: Any, sums: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        (value,) = arguments
        if not _IN_SHORTS:
            return value
        wrapped, half = _widened(builder, builder.bitcast(value, _SHORTS)), value.type([16] * LANES)
        return builder.ashr(builder.shl(wrapped, half), half)

    return sums(sums), emit
