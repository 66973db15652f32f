"""Decorators that compile and cache kernels. All of Numba's options are set here.

A `jit_kernel` is called from Python, a `jit_helper` or `jit_inline` only from compiled code. None
of them may allocate: the caller passes in output arrays and buffers. That allows compiling without
reference counting, which otherwise dominates loops that pass named tuples of arrays to helpers.
"""

import contextlib
import functools
import hashlib
import re
from collections.abc import Callable
from pathlib import Path
from typing import Any, cast

import numba
from numba.core import caching, event

from geodense._numba.helper_compiler import HelperCompiler

# Numba's type annotations omit most of its settings and options.
config: Any = numba.config
_njit: Any = numba.njit

_OPTIONS = {"nogil": True, "error_model": "numpy", "_nrt": False, "no_cfunc_wrapper": True}
_HELPER_OPTIONS = _OPTIONS | {
    "no_cpython_wrapper": True,
    "fastmath": False,
    "pipeline_class": HelperCompiler,
}
# These flags let sums vectorize but, unlike fastmath=True, preserve NaN and infinity.
_REASSOCIATION_FLAGS = {"nsz", "arcp", "contract", "afn", "reassoc"}


def jit_kernel[Function: Callable[..., Any]](function: Function) -> Function:
    """Compile with strict arithmetic, so that comparisons agree between kernels."""
    return _compile_with_cache(function, fastmath=False)


def jit_summing_kernel[Function: Callable[..., Any]](function: Function) -> Function:
    """Compile with arithmetic that may be reordered: for sums, never for comparisons."""
    return _compile_with_cache(function, fastmath=_REASSOCIATION_FLAGS)


def jit_helper[Function: Callable[..., Any]](function: Function) -> Function:
    """Compile a function that only compiled code calls."""
    return cast(Function, _njit(function, **_HELPER_OPTIONS))


def jit_inline[Function: Callable[..., Any]](function: Function) -> Function:
    """Compile a function that is inlined into each of its compiled callers."""
    return cast(Function, _njit(function, forceinline=True, **_HELPER_OPTIONS))


def on_first_compile(callback: Callable[[], None]) -> contextlib.AbstractContextManager[Any]:
    """Return a context manager that calls `callback` at the first compilation inside it."""
    call_once = functools.cache(callback)

    class CompileListener(event.Listener):
        def on_start(self, _: event.Event) -> None:
            call_once()

        def on_end(self, _: event.Event) -> None:
            pass

    return event.install_listener("numba:compile", CompileListener())


class _KernelCache(caching.FunctionCache):
    def load_overload(self, signature: Any, context: Any) -> Any:
        # Numba would first import its entire compiler, which takes longer than a small job.
        # Code that does not allocate runs without it.
        try:
            return self._load_overload(signature, context)
        except Exception:  # unpickling a corrupt file can raise any type
            with contextlib.suppress(OSError):
                self.flush()  # saving the new entry reads the index
            return None

    def save_overload(self, signature: Any, compile_result: Any) -> None:
        with contextlib.suppress(Exception):  # such as a full disk, or a corrupt read-only index
            self._save_overload(signature, compile_result)


def _compile_with_cache[Function: Callable[..., Any]](
    function: Function, fastmath: bool | set[str]
) -> Function:
    # Numba watches only the function's own file, and names its cache files after the function.
    # With a digest of its dependencies in that name, editing a callee invalidates the cache.
    function.__qualname__ += "_" + _compute_digest(function.__module__)
    dispatcher = _njit(function, fastmath=fastmath, **_OPTIONS)
    # Kernels use no Numba extension, and the scan for their entry points takes 30 ms.
    dispatcher._compilation_chain_init_hook = lambda: None
    with contextlib.suppress(RuntimeError):  # no writable cache directory: compile every run
        dispatcher._cache = _KernelCache(function)
    return cast(Function, dispatcher)


@functools.cache
def _compute_digest(module_name: str) -> str:
    """Hash the top-level modules, the subpackage of `module_name` and those that it imports."""
    subpackages = ["", *module_name.split(".")[2:-1]]
    source_hashes = []
    for subpackage in subpackages:  # grows during the loop, to the transitive closure
        source_hash, imported = _read_subpackage(subpackage)
        source_hashes.append(source_hash)
        subpackages += [name for name in imported if name not in subpackages]
    return hashlib.sha256(repr((source_hashes, config.BOUNDSCHECK)).encode()).hexdigest()[:12]


@functools.cache
def _read_subpackage(name: str) -> tuple[str, list[str]]:
    """Return the hash of a subpackage's sources, and the subpackages that they import."""
    paths = sorted((Path(__file__).parent / name).glob("*.py"))
    source = "".join(path.read_text("utf-8") for path in paths)
    imported = re.findall(r"geodense\._numba\.(\w+)", source)
    return hashlib.sha256(source.encode()).hexdigest(), sorted(set(imported))
