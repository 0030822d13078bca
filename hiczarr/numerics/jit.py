"""The one wrapper around numba."""

from collections.abc import Callable
from typing import Any, TypeVar, cast, overload

import numba
import numba.extending

F = TypeVar("F", bound=Callable[..., Any])

intrinsic: Callable[..., Any] = numba.extending.intrinsic
"""A kernel calls an intrinsic without its first argument, which type checkers cannot see."""


def pointer(context: Any, builder: Any, kind: Any, array: Any) -> Any:
    """Within an intrinsic, the address of an array's first element."""
    return context.make_array(kind)(context, builder, array).data


@overload
def kernel(function: F, /) -> F: ...
@overload
def kernel(**options: Any) -> Callable[[F], F]: ...
def kernel(function: F | None = None, /, **options: Any) -> F | Callable[[F], F]:
    """Compile a function that releases the GIL, so that Dask's threads run it side by side."""

    def compile_(function: F) -> F:
        settings = {"nogil": True, "error_model": "numpy", **options}
        try:
            return cast(F, numba.njit(cache=True, **settings)(function))
        except RuntimeError:  # No cache folder is writable: compile in every process.
            return cast(F, numba.njit(**settings)(function))

    return compile_ if function is None else compile_(function)
