"""How the library compiles: cached on disk, free of the interpreter lock, and announced."""

import sys
from collections.abc import Callable
from typing import Any, TypeVar, cast

import numba
from numba.core import event

Function = TypeVar("Function", bound=Callable[..., Any])

_OPTIONS = {"cache": True, "nogil": True, "error_model": "numpy"}
_REORDERING = {"reassoc", "contract", "nsz", "arcp"}
_SAMPLER_OPTIONS = {
    "error_model": "numpy",
    "fastmath": _REORDERING,
    "no_cfunc_wrapper": True,
    "_nrt": False,
}


def compiled(function: Function) -> Function:
    """Compile with strict floating-point arithmetic."""
    return cast(Function, numba.njit(**_OPTIONS)(function))


def vectorised(function: Function) -> Function:
    """Compile so that sums may be reordered into vector lanes; NaN and infinity still work."""
    return cast(Function, numba.njit(fastmath=_REORDERING, **_OPTIONS)(function))


def inlined(function: Function) -> Function:
    """Compile a scalar helper into its callers, so that their loops vectorise."""
    return cast(Function, numba.njit(fastmath={"contract"}, forceinline=True, **_OPTIONS)(function))


def entry(function: Function) -> Function:
    """Compile a sampler, which allocates nothing and so need not count references to arrays.

    A Metropolis step takes less than a microsecond, of which that counting would take much.
    """
    return cast(Function, numba.njit(cache=True, nogil=True, **_SAMPLER_OPTIONS)(function))


def internal(function: Function) -> Function:
    """The same for a function that only compiled code calls, and that needs no Python wrapper."""
    compiler = numba.njit(no_cpython_wrapper=True, forceinline=True, **_SAMPLER_OPTIONS)
    return cast(Function, compiler(function))


class _Announcer(event.Listener):
    """Says once why a first call is slow. Loading from the cache raises no such event."""

    announced = False

    def on_start(self, compilation: Any) -> None:
        module = compilation.data["dispatcher"].py_func.__module__ or ""
        if not self.announced and module.startswith("bnpecon."):
            self.announced = True
            print("bnpecon: compiling for this machine; later runs reuse it.", file=sys.stderr)

    def on_end(self, compilation: Any) -> None:
        """Nothing to say at the end."""


event.register("numba:compile", _Announcer())
