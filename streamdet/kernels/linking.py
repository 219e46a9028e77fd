"""Spares a kernel's callees the work that only the kernel needs, which is a third of compiling.

numba optimises each function and makes machine code of it, and then does both again wherever it is
inlined. A function with no way in from Python only ever runs inlined.
"""

from types import SimpleNamespace
from typing import Any

from numba.core.codegen import JITCodeLibrary


def linking_only(dispatcher: Any) -> Any:
    """Holds while that dispatcher compiles, so other users of numba are left alone."""
    compile_kernel = dispatcher._compiler.compile

    def compile_with_callees(*signature: Any) -> Any:  # numba's one lock is held
        dispatcher.targetctx.refresh()  # makes the allocator, which does need machine code
        codegen = dispatcher.targetctx.codegen()
        before, codegen._library_class = codegen._library_class, _Library
        try:
            return compile_kernel(*signature)
        finally:
            codegen._library_class = before

    dispatcher._compiler.compile = compile_with_callees
    return dispatcher


class _Library(JITCodeLibrary):
    _linked_only = False

    @property
    def codegen(self) -> Any:
        # With no machine code, there is nowhere to store the address of its environment.
        return SimpleNamespace(set_env=lambda *_: None) if self._linked_only else self._codegen

    def _optimize_functions(self, module: Any) -> None:
        module.data_layout = self._codegen._data_layout

    def _optimize_final_module(self) -> None:
        names = (function.name for function in self._final_module.functions)
        self._linked_only = not any(name.startswith("_ZN7cpython") for name in names)
        if not self._linked_only:
            super()._optimize_final_module()

    def _finalize_final_module(self) -> None:
        if self._linked_only:
            self._finalized = True
        else:
            super()._finalize_final_module()
