"""An eight-lane vector type for numba, and how kernels are compiled.

LLVM lowers it to whatever the processor has (AVX, NEON, SSE). Arithmetic is never reassociated,
so a kernel's result depends only on the order in which it is written. Loads and stores take an
element offset into a C-contiguous array and check no bounds.
"""

import hashlib
import math
import operator
from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path
from typing import Any

from llvmlite import ir
from numba import extending, njit, types
from numba.core import cgutils
from numba.extending import models, overload, register_model

# numba checks only a kernel's own file for changes, but kernels inline code from the others.
_SOURCES = b"".join(path.read_bytes() for path in sorted(Path(__file__).parent.glob("*.py")))
_EDITION = hashlib.sha256(_SOURCES).hexdigest()[:12]


def compiled(**options: Any) -> Callable[[Callable[..., Any]], Any]:
    """`njit`, for a function that lets other threads run."""

    def compile(function: Callable[..., Any]) -> Any:
        function.__qualname__ += f"_{_EDITION}"  # numba names its cache files by this
        try:
            return njit(nogil=True, cache=True, **options)(function)
        except RuntimeError:  # no folder can be written, so each process compiles afresh
            return njit(nogil=True, **options)(function)

    return compile


LANES = 8

# Kernels allocate nothing, so they go without numba's reference counting and its atomics.
WITHOUT_RUNTIME = {"_nrt": False}
_BARE: dict[str, Any] = {"error_model": "numpy", **WITHOUT_RUNTIME}
kernel: Any = compiled(**_BARE)
unsaved: Any = njit(nogil=True, **_BARE)  # for a kernel that is made while the program runs
inlined: Any = njit(forceinline=True, **_BARE)

intrinsic: Callable[..., Any] = extending.intrinsic

_INT32 = ir.IntType(32)


class Vector(types.Type):
    def __init__(self, dtype: Any) -> None:
        self.dtype = dtype
        super().__init__(name=f"Vector({dtype})")


@register_model(Vector)
class _VectorModel(models.PrimitiveModel):
    def __init__(self, manager: Any, vector: Vector) -> None:
        element = manager.lookup(vector.dtype).get_value_type()
        super().__init__(manager, vector, ir.VectorType(element, LANES))


def emit(signature: Any, build: Callable[..., Any]) -> tuple[Any, Any]:
    """An intrinsic whose code needs only the builder and the arguments."""
    return signature, lambda context, builder, _, args: build(builder, *args)


def _llvm(builder: Any, name: str, *args: Any) -> Any:
    vector = args[0].type
    signature = ir.FunctionType(vector, [vector] * len(args))
    name = f"llvm.{name}.v{vector.count}{vector.element.intrinsic_name}"
    return builder.call(cgutils.get_or_insert_function(builder.module, signature, name), args)


def _shuffle(builder: Any, a: Any, b: Any, lanes: Sequence[int]) -> Any:
    return builder.shuffle_vector(a, b, ir.VectorType(_INT32, len(lanes))(list(lanes)))


def broadcast(builder: Any, scalar: Any, lanes: int = LANES) -> Any:
    empty = ir.Constant(ir.VectorType(scalar.type, lanes), None)
    return _shuffle(builder, builder.insert_element(empty, scalar, _INT32(0)), empty, [0] * lanes)


def _address(context: Any, builder: Any, array_type: Any, array: Any, at: Any) -> Any:
    data = context.make_array(array_type)(context, builder, array).data
    vector = context.get_value_type(Vector(array_type.dtype))
    return builder.bitcast(builder.gep(data, [at]), vector.as_pointer())


@intrinsic
def pointer(_: Any, array: Any, at: Any) -> Any:
    def build(context: Any, builder: Any, _: Any, args: Any) -> Any:
        return builder.gep(context.make_array(array)(context, builder, args[0]).data, [args[1]])

    return types.CPointer(array.dtype)(array, types.intp), build


@intrinsic
def load(_: Any, array: Any, at: Any) -> Any:
    def build(context: Any, builder: Any, _: Any, args: Any) -> Any:
        return builder.load(_address(context, builder, array, *args), align=4)

    return Vector(array.dtype)(array, types.intp), build


@intrinsic
def store(_: Any, array: Any, at: Any, value: Any) -> Any:
    def build(context: Any, builder: Any, _: Any, args: Any) -> Any:
        builder.store(args[2], _address(context, builder, array, *args[:2]), align=4)

    return types.void(array, types.intp, Vector(array.dtype)), build


@intrinsic
def prefetch(_: Any, array: Any, at: Any) -> Any:
    """Ask for the cache line at an offset. Any offset is safe."""

    def build(context: Any, builder: Any, _: Any, args: Any) -> Any:
        address = builder.bitcast(_address(context, builder, array, *args), cgutils.voidptr_t)
        signature = ir.FunctionType(ir.VoidType(), [cgutils.voidptr_t, _INT32, _INT32, _INT32])
        function = cgutils.get_or_insert_function(builder.module, signature, "llvm.prefetch.p0")
        reading, keep_close, data_cache = _INT32(0), _INT32(3), _INT32(1)
        builder.call(function, [address, reading, keep_close, data_cache])

    return types.void(array, types.intp), build


@intrinsic
def opaque(_: Any, offset: Any) -> Any:
    """`offset` itself, by way of an empty instruction that LLVM cannot see through.

    Otherwise a loop keeps a pointer for each row of each array, and runs out of registers.
    """
    signature = ir.FunctionType(cgutils.intp_t, [cgutils.intp_t])
    return emit(types.intp(types.intp), lambda b, x: b.asm(signature, "", "=r,0", [x], False))


@intrinsic
def offsets(_: Any) -> Any:
    """Room for eight integers on the stack, which LLVM keeps in registers where it can."""
    signature = types.CPointer(types.intp)()
    return emit(signature, lambda builder: cgutils.alloca_once(builder, cgutils.intp_t, LANES))


@intrinsic
def splat(_: Any, like: Any, value: Any) -> Any:
    """`value` in every lane, in the precision of the array or vector `like`."""
    return emit(Vector(like.dtype)(like, like.dtype), lambda b, _, x: broadcast(b, x))


@intrinsic
def lane(_: Any, vector: Any, index: Any) -> Any:
    return emit(vector.dtype(vector, types.intp), lambda b, v, i: b.extract_element(v, i))


@intrinsic
def with_lane(_: Any, vector: Any, index: Any, value: Any) -> Any:
    signature = vector(vector, types.intp, vector.dtype)
    return emit(signature, lambda b, v, i, x: b.insert_element(v, x, i))


@intrinsic
def fma(_: Any, a: Any, b: Any, c: Any) -> Any:
    """a * b + c, in one instruction where there is one."""
    return emit(a(a, a, a), lambda builder, *args: _llvm(builder, "fmuladd", *args))


@intrinsic
def where_positive(_: Any, test: Any, value: Any) -> Any:
    """`value` in the lanes where `test` is above zero, and zero elsewhere."""

    def build(builder: Any, test: Any, value: Any) -> Any:
        zero = ir.Constant(test.type, None)
        return builder.select(builder.fcmp_ordered(">", test, zero), value, zero)

    return emit(value(test, value), build)


@intrinsic
def widen(_: Any, vector: Any) -> Any:
    doubles = ir.VectorType(ir.DoubleType(), LANES)
    return emit(
        Vector(types.float64)(vector), lambda b, v: v if v.type == doubles else b.fpext(v, doubles)
    )


def _add_pairs(builder: Any, a: Any, b: Any) -> Any:
    # Pairs stay inside each 128-bit half, where shuffles are cheapest.
    even = [0, 2, 8, 10, 4, 6, 12, 14]
    odd = [index + 1 for index in even]
    return builder.fadd(_shuffle(builder, a, b, even), _shuffle(builder, a, b, odd))


@intrinsic
def sums(_: Any, vectors: Any) -> Any:
    """Lane i is the sum of the lanes of the i-th of eight vectors."""

    def build(builder: Any, packed: Any) -> Any:
        level = cgutils.unpack_tuple(builder, packed)
        while len(level) > 2:
            level = [_add_pairs(builder, *level[i : i + 2]) for i in range(0, len(level), 2)]
        low = _shuffle(builder, level[0], level[1], [0, 1, 2, 3, 8, 9, 10, 11])
        high = _shuffle(builder, level[0], level[1], [4, 5, 6, 7, 12, 13, 14, 15])
        return builder.fadd(low, high)

    return emit(vectors.dtype(vectors), build)


def lanes_total(builder: Any, v: Any) -> Any:
    distance = lanes = v.type.count
    while distance := distance // 2:
        v = builder.fadd(v, _shuffle(builder, v, v, [i ^ distance for i in range(lanes)]))
    return builder.extract_element(v, _INT32(0))


@intrinsic
def total(_: Any, vector: Any) -> Any:
    return emit(vector.dtype(vector), lanes_total)


@intrinsic
def cumulative(_: Any, vector: Any) -> Any:
    """Lane i is the sum of lanes 0 to i."""

    def build(builder: Any, v: Any) -> Any:
        for shift in 1, 2, 4:
            earlier = [i - shift if i >= shift else LANES for i in range(LANES)]
            v = builder.fadd(v, _shuffle(builder, v, ir.Constant(v.type, None), earlier))
        return v

    return emit(vector(vector), build)


@intrinsic
def count_at_most(_: Any, vector: Any, limits: Any) -> Any:
    def build(builder: Any, a: Any, b: Any) -> Any:
        bits = builder.bitcast(builder.fcmp_ordered("<=", a, b), ir.IntType(LANES))
        return builder.ctpop(builder.zext(bits, cgutils.intp_t))

    return emit(types.intp(vector, vector), build)


def _log32(builder: Any, x: Any) -> Any:
    """With x = m 2^e and m near 1, log x = e log 2 + 2 atanh((m - 1) / (m + 1)); good to 1e-7."""
    floats, ints = x.type, ir.VectorType(_INT32, x.type.count)  # called, they make constants
    bits = builder.bitcast(x, ints)
    sqrt_half_bits, mantissa_bits = 0x3F3504F3, 23
    exponent = builder.ashr(builder.sub(bits, ints(sqrt_half_bits)), ints(mantissa_bits))
    m = builder.bitcast(builder.sub(bits, builder.shl(exponent, ints(mantissa_bits))), x.type)
    z = builder.fdiv(builder.fsub(m, floats(1)), builder.fadd(m, floats(1)))
    square, series = builder.fmul(z, z), floats(2 / 7)
    for power in (5, 3, 1):
        series = _llvm(builder, "fmuladd", series, square, floats(2 / power))
    whole = builder.fmul(builder.sitofp(exponent, x.type), floats(math.log(2)))
    result = _llvm(builder, "fmuladd", series, z, whole)
    # Zero and denormals give -inf; NaN stays NaN.
    normal = builder.fcmp_ordered(">=", x, floats(2.0**-126))
    return builder.select(normal, result, builder.fsub(x, floats(math.inf)))


def _exp32(builder: Any, x: Any) -> Any:
    """With x = n log 2 + r, exp x = 2^n exp r; good to 2e-7 for x between -87 and 88."""
    floats, ints = x.type, ir.VectorType(_INT32, x.type.count)
    n = _llvm(builder, "rint", builder.fmul(x, floats(1 / math.log(2))))
    short = 0.693359375  # log 2 in few enough bits for its product with n to be exact
    r = _llvm(builder, "fmuladd", n, floats(-short), x)
    r = _llvm(builder, "fmuladd", n, floats(short - math.log(2)), r)
    series = floats(1 / math.factorial(7))
    for power in range(6, -1, -1):
        series = _llvm(builder, "fmuladd", series, r, floats(1 / math.factorial(power)))
    exponent = builder.fptosi(builder.fadd(n, floats(127)), ints)
    scale = builder.shl(exponent, ints(23))
    return builder.fmul(series, builder.bitcast(scale, x.type))


def function(name: str, builder: Any, x: Any) -> Any:
    """One of LLVM's functions of a vector. Its own log and exp would take a lane at a time."""
    quick = {"log": _log32, "exp": _exp32} if x.type.element == ir.FloatType() else {}
    return quick[name](builder, x) if name in quick else _llvm(builder, name, x)


def _unary(name: str) -> Any:
    return intrinsic(lambda _, vector: emit(vector(vector), partial(function, name)))


log, exp, sqrt, magnitude = map(_unary, ("log", "exp", "sqrt", "fabs"))


def maximum(a: Any, b: Any) -> Any:
    """Of two tensors, or inside a kernel of two vectors."""
    return a.maximum(b)


def _define(binary: Any, build: Callable[..., Any]) -> None:
    """Teach numba a binary function on vectors, so one formula serves vectors and tensors."""

    @intrinsic
    def operation(_: Any, a: Any, b: Any) -> Any:
        return emit(a(a, a), build)

    @overload(binary, strict=False)
    def _implementation(a: Any, b: Any) -> Any:
        if isinstance(a, Vector) and a == b:
            return lambda a, b: operation(a, b)
        return None


_define(operator.add, ir.IRBuilder.fadd)
_define(operator.sub, ir.IRBuilder.fsub)
_define(operator.mul, ir.IRBuilder.fmul)
_define(operator.truediv, ir.IRBuilder.fdiv)
_define(maximum, lambda builder, a, b: builder.select(builder.fcmp_ordered("<", a, b), b, a))
