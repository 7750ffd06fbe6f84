"""How the library compiles: cached on disk, free of the interpreter lock, and announced."""

import sys
from collections.abc import Callable
from typing import Any, TypeVar, cast

import numba
from numba.core import event

Function = TypeVar("Function", bound=Callable[..., Any])

_OPTIONS = {"cache": True, "nogil": True, "error_model": "numpy"}


def compiled(function: Function) -> Function:
    """Compile with strict floating-point arithmetic."""
    return cast(Function, numba.njit(**_OPTIONS)(function))


def vectorised(function: Function) -> Function:
    """Compile so that sums may be reordered into vector lanes; NaN and infinity still work."""
    flags = {"reassoc", "contract", "nsz", "arcp"}
    return cast(Function, numba.njit(fastmath=flags, **_OPTIONS)(function))


def inlined(function: Function) -> Function:
    """Compile a scalar helper into its callers, so that their loops vectorise."""
    return cast(Function, numba.njit(fastmath={"contract"}, forceinline=True, **_OPTIONS)(function))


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
