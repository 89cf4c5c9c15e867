"""Numba pipelines under which each piece of code is optimised and emitted once.

Numba optimises and emits every function, then copies it into each caller and does both again, so a
helper five calls deep costs five times over. Here an inner kernel is left to its callers, and an
emitted kernel is called where it lies. Only a user's function gets copies of all that it `needs`,
which keeps that function cacheable on its own.
"""

from typing import Any

import llvmlite.binding as llvm
from numba.core import codegen, compiler

from numkern._compile.primitives import I32


def needs(library: Any) -> list[Any]:
    """The emitted libraries that this one calls, directly or not, each before those that it calls."""
    return getattr(library, "kernels_needed", [])


def mark_emitted(library: Any, needed: list[Any]) -> None:
    library.kernel_emitted, library.kernels_needed = True, needed


def _plain_loop(module: Any) -> Any:
    """Keep a loop of unknown length as written. Its lanes are explicit, so more copies only spill."""
    hints = [["llvm.loop.unroll.runtime.disable"], ["llvm.loop.isvectorized", I32(1)]]
    node = module.add_metadata([module.add_metadata(hint) for hint in hints])
    node.operands = node, *node.operands
    return node


class _EmittedLibrary(codegen.JITCodeLibrary):
    kernel_emitted = True

    def __init__(self, *args: Any) -> None:
        super().__init__(*args)
        self.kernels_needed: list[Any] = []
        self.enable_object_caching()

    def add_linking_library(self, library: Any) -> None:
        added = needs(library)
        if getattr(library, "kernel_emitted", False):
            added = [library, *added]
        else:
            super().add_linking_library(library)
        self.kernels_needed = [known for known in self.kernels_needed if known not in added] + added

    def add_ir_module(self, module: Any) -> None:
        plain = _plain_loop(module)
        for function in module.functions:
            # Dissolved into a user's function, a large kernel would defeat the removal of reference counts.
            if function.blocks and "alwaysinline" not in function.attributes:
                function.attributes.add("noinline")
            for block in function.blocks:
                if block.is_terminated and block.terminator.opname == "br":
                    block.terminator.set_metadata("llvm.loop", plain)
        super().add_ir_module(module)

    def _verify_declare_only_symbols(self) -> None:
        """The engine already holds the kernels that are only declared here."""


class _FormLibrary(_EmittedLibrary):
    """Optimised but not emitted, so that what dissolves into a user's function has few branches."""

    kernel_emitted = False

    def _finalize_final_module(self) -> None:
        """Emit only the slots in which Numba keeps each function's Python environment."""
        code: Any = self._final_module  # type: ignore[has-type]
        slots = llvm.parse_assembly(
            "\n".join(str(g) for g in code.global_variables if g.linkage.name == "common")
        )
        slots.triple, slots.data_layout = code.triple, code.data_layout
        self._final_module = self._slots = slots
        super()._finalize_final_module()
        self._final_module = code


class _InnerLibrary(_FormLibrary):
    def _optimize_functions(self, module: Any) -> None:
        module.data_layout = self._codegen._data_layout

    def _optimize_final_module(self) -> None:
        """The caller's pass covers this code."""


class EmittingCompiler(compiler.Compiler):
    library_class = _EmittedLibrary

    def __init__(self, typing_context: Any, context: Any, library: Any, *rest: Any) -> None:
        super().__init__(typing_context, context, self.library_class(context.codegen(), "kernel"), *rest)


class FormCompiler(EmittingCompiler):
    library_class = _FormLibrary


class InnerCompiler(EmittingCompiler):
    library_class = _InnerLibrary
