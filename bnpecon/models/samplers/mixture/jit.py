"""Compilation for the samplers' inner functions, and a logarithm that vectorises."""

from collections.abc import Callable
from typing import Any, TypeVar, cast

import numba
import numpy as np
from numba.extending import intrinsic

from bnpecon.core.jit import inlined

Function = TypeVar("Function", bound=Callable[..., Any])

_OPTIONS = {
    "error_model": "numpy",
    "fastmath": {"reassoc", "contract", "nsz", "arcp"},
    "no_cfunc_wrapper": True,
    "_nrt": False,
}
_MANTISSA_BITS = 52
_ROOT_HALF = int(np.float64(0.5**0.5).view(np.int64))
_LN2 = 0.6931471805599453


def entry(function: Function) -> Function:
    """Compile a sampler, which allocates nothing and so need not count references to arrays.

    A Metropolis step takes less than a microsecond, of which that counting would take much.
    """
    return cast(Function, numba.njit(cache=True, nogil=True, **_OPTIONS)(function))


def internal(function: Function) -> Function:
    """The same for a function that only compiled code calls, and that needs no Python wrapper."""
    compiler = numba.njit(no_cpython_wrapper=True, forceinline=True, **_OPTIONS)
    return cast(Function, compiler(function))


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
