"""Compiles with Numba where it is installed. On a robot, the same functions run as plain Python."""

from collections.abc import Callable
from typing import Any, TypeVar

Function = TypeVar("Function", bound=Callable[..., Any])
# These let loops be vectorized. Infinities keep their meaning; no argument may hold NaN.
FAST_MATH = {"nnan", "nsz", "arcp", "contract", "reassoc"}


def jit(function: Function) -> Function:
    try:
        from numba import njit
    except ImportError:
        return function
    return njit(cache=True, error_model="numpy", fastmath=FAST_MATH)(function)
