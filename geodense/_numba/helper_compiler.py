"""A Numba pipeline for functions that only compiled code calls.

Numba optimizes every function and emits its machine code, then does both again in each caller. A
helper needs neither until a kernel links it, and skipping them halves the compilation time.
"""

from collections.abc import Callable
from typing import Any

from numba.core import codegen, compiler


class HelperCompiler(compiler.Compiler):
    def compile_extra(self, function: Callable[..., Any]) -> Any:
        self.state.library = _HelperLibrary(self.state.targetctx.codegen(), function.__qualname__)
        return super().compile_extra(function)


class _HelperLibrary(codegen.JITCodeLibrary):
    """Unoptimized LLVM IR, for linking into callers."""

    def _optimize_functions(self, module: Any) -> None:
        module.data_layout = self._final_module.data_layout

    def _optimize_final_module(self) -> None:
        self._shared_module = self._final_module.clone()
        _set_linkage(self._shared_module, "linkonce_odr")  # the copy that callers link
        _set_linkage(self._final_module, "available_externally")  # LLVM emits no code for these


def _set_linkage(module: Any, linkage: str) -> None:
    for function in module.functions:
        if not function.is_declaration and function.linkage.name in ("external", "linkonce_odr"):
            function.linkage = linkage
