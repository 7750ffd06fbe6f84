"""Arithmetic in vector lanes, where the compiler would not use them by itself."""

from typing import Any

import numba
import numpy as np
from llvmlite import ir
from numba.extending import intrinsic

from bnpecon.core.jit import inlined

_LOG2_E = 1.4426950408889634
_LN2_HIGH = 0.6931471803691238
_LN2_LOW = 1.9082149292705877e-10
# Adding 1.5 * 2**52 leaves the nearest integer, plus the exponent's bias, in the low bits.
_ROUNDER = 6755399441055744.0 + 1023.0
_MANTISSA_BITS = 52
_ROOT_HALF = int(np.float64(0.5**0.5).view(np.int64))
_LN2 = 0.6931471805599453


@intrinsic
def _split_power(context: Any, value: Any) -> Any:
    """The integer k nearest to ``value``, and 2**k. As raw instructions, no caller's
    permission to reorder sums can cancel the rounding."""

    def build(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        rounder = context.get_constant(numba.float64, _ROUNDER)
        shift = context.get_constant(numba.int64, _MANTISSA_BITS)
        shifted = builder.fadd(arguments[0], rounder, flags=("nsz",))
        nearest = builder.fsub(shifted, rounder, flags=("nsz",))
        bits = builder.shl(builder.bitcast(shifted, shift.type), shift)
        power = builder.bitcast(bits, rounder.type)
        return context.make_tuple(builder, signature.return_type, (nearest, power))

    return numba.types.UniTuple(numba.float64, 2)(numba.float64), build


@inlined
def exp(x: float) -> float:
    """``exp(x)`` for x below 709, to a relative 1e-13; zero below -708. Unlike the C
    library's, it vectorises."""
    k, power = _split_power(x * _LOG2_E)
    r = x - k * _LN2_HIGH - k * _LN2_LOW
    # The Taylor series in pairs of terms, which shortens the chain of dependent products.
    r2 = r * r
    r4 = r2 * r2
    low = (1.0 + r) + r2 * (1 / 2 + r * (1 / 6))
    middle = (1 / 24 + r * (1 / 120)) + r2 * (1 / 720 + r * (1 / 5040))
    high = (1 / 40320 + r * (1 / 362880)) + r2 * (1 / 3628800 + r * (1 / 39916800))
    value = (low + r4 * (middle + r4 * high)) * power
    return 0.0 if x < -708.0 else value


@intrinsic
def add_four(context: Any, array: Any, at: Any, four: Any, factor: Any) -> Any:
    """``array.flat[at : at + 4] += four * factor`` in one instruction, for a contiguous array."""

    def build(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        target, position, values, scale = arguments
        vector = ir.VectorType(scale.type, 4)
        lanes = scales = vector(ir.Undefined)
        for lane in range(4):
            index = ir.IntType(32)(lane)
            lanes = builder.insert_element(lanes, builder.extract_value(values, lane), index)
            scales = builder.insert_element(scales, scale, index)
        data = context.make_array(array)(context, builder, target).data
        address = builder.bitcast(builder.gep(data, [position]), vector.as_pointer())
        product = builder.fmul(lanes, scales, flags=("contract",))
        total = builder.fadd(builder.load(address, align=8), product, flags=("contract",))
        builder.store(total, address, align=8)
        return context.get_dummy_value()

    return numba.void(array, at, four, factor), build


@intrinsic
def _split_exponent(context: Any, value: Any) -> Any:
    """The m between sqrt(1/2) and sqrt(2), and the integer k, with ``value`` = m 2**k."""

    def build(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        shift = context.get_constant(numba.int64, _MANTISSA_BITS)
        real = arguments[0].type
        bits = builder.bitcast(arguments[0], shift.type)
        exponent = builder.ashr(builder.sub(bits, shift.type(_ROOT_HALF)), shift)
        mantissa = builder.bitcast(builder.sub(bits, builder.shl(exponent, shift)), real)
        # AVX2 converts only 32-bit integers in vectors.
        short = builder.trunc(exponent, context.get_value_type(numba.int32))
        parts = (mantissa, builder.sitofp(short, real))
        return context.make_tuple(builder, signature.return_type, parts)

    return numba.types.UniTuple(numba.float64, 2)(numba.float64), build


@inlined
def log(x: float) -> float:
    """``log(x)`` for a positive normal number, to 1e-13, by the series of 2 artanh."""
    mantissa, exponent = _split_exponent(x)
    s = (mantissa - 1.0) / (mantissa + 1.0)
    s2 = s * s
    s4 = s2 * s2
    low = (2.0 + s2 * (2 / 3)) + s4 * (2 / 5 + s2 * (2 / 7))
    high = (2 / 9 + s2 * (2 / 11)) + s4 * (2 / 13 + s2 * (2 / 15))
    return exponent * _LN2 + s * (low + s4 * s4 * high)
