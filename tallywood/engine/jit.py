"""How kernels are compiled and cached.

Kernels check no bounds and hold no GIL. Numba adds a sign check to every index that might be negative,
so hot loops index with `unsigned`.
"""

import hashlib
from collections.abc import Callable
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import Any, TypeVar

import numba
import numpy as np

Function = TypeVar("Function", bound=Callable[..., Any])
Array = Any
"""A C-ordered NumPy array inside a kernel, where Numba's rules for types apply and not Python's."""

unsigned: Any = np.uint64
signed: Any = np.int64
"""Also marks a constant argument as a plain integer: Numba would compile the callee again for each literal."""
single: Any = np.float32


@cache
def _fingerprint() -> str:
    """A digest of the whole engine."""
    engine = Path(__file__).parent
    digest = hashlib.sha256()
    for source in sorted(engine.rglob("*.py")):
        digest.update(source.relative_to(engine).as_posix().encode() + source.read_bytes())
    return digest.hexdigest()[:12]


def kernel(function: Function) -> Function:
    """Compile an entry point, and keep it on disk."""
    # Numba misses changes to helpers in other files; it does name its cache files after the function.
    function.__qualname__ += "_" + _fingerprint()
    compiled = numba.njit(function, nogil=True, error_model="numpy", _nrt=True)
    if not numba.config.DISABLE_JIT:
        with suppress(RuntimeError):  # Numba found no folder to write to, so each process compiles its own.
            compiled.enable_caching()
    return compiled


def pasted(function: Function) -> Function:
    """Make a function part of the one kernel that calls it. Each level of calls would compile all below it again."""
    return numba.njit(function, inline="always")


def _helper(function: Function, forceinline: bool) -> Function:
    # Without Numba's runtime a helper cannot allocate, and pays no reference count for each array it is given.
    # So it must not return an array to a kernel, which would release a reference that was never taken.
    return numba.njit(
        function,
        error_model="numpy",
        forceinline=forceinline,
        no_cpython_wrapper=True,
        no_cfunc_wrapper=True,
        _nrt=False,
    )


def inline(function: Function) -> Function:
    """Compile a helper into each kernel that calls it."""
    return _helper(function, forceinline=True)


def subroutine(function: Function) -> Function:
    """Compile a helper that is too large to copy into its callers."""
    return _helper(function, forceinline=False)
