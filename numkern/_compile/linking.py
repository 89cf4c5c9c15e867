"""Numba pipelines under which each piece of code is optimised and emitted once.

Numba optimises and emits every function, then copies it into each caller and does both again, so a
helper five calls deep costs five times over. Here an inner kernel is left to its callers, and an
emitted kernel is called where it lies. Only a user's function gets copies of all that it `needs`,
which keeps that function cacheable on its own.

This overrides private parts of Numba. A release that lacks one gets its stock pipeline, which gives the
same bits and takes about three times as long.
"""

import inspect
from typing import Any

import llvmlite.binding as llvm
from numba.core import codegen, compiler

from numkern._compile.primitives import I32

_HOOKS = (
    *("add_ir_module", "add_linking_library", "enable_object_caching", "_finalize_final_module"),
    *("_optimize_final_module", "_optimize_functions", "_verify_declare_only_symbols"),
)
_Library: Any = getattr(codegen, "JITCodeLibrary", object)


def _has_hooks() -> bool:
    """Whether the methods that are overridden here exist, and the attributes that they use."""
    if not all(hasattr(_Library, hook) for hook in _HOOKS):
        return False
    parameters = list(inspect.signature(compiler.Compiler.__init__).parameters)
    return (
        parameters[1:4] == ["typingctx", "targetctx", "library"]
        and "_final_module" in _Library.__init__.__code__.co_names
        and {"_codegen", "_data_layout"} <= set(_Library._optimize_functions.__code__.co_names)
    )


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


class _EmittedLibrary(_Library):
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

    def _optimize_functions(self, module: Any) -> None:
        """The passes over the whole module simplify each function anyway."""
        module.data_layout = self._codegen._data_layout

    def _verify_declare_only_symbols(self) -> None:
        """The engine already holds the kernels that are only declared here."""


class _FormLibrary(_EmittedLibrary):
    """Optimised but not emitted, so that what dissolves into a user's function has few branches."""

    kernel_emitted = False
    _final_module: Any

    def _optimize_functions(self, module: Any) -> None:
        """Reference counts are pruned only from code that is simplified first."""
        _Library._optimize_functions(self, module)

    def _finalize_final_module(self) -> None:
        """Emit only the slots in which Numba keeps each function's Python environment."""
        code: Any = self._final_module
        slots = llvm.parse_assembly(
            "\n".join(str(g) for g in code.global_variables if g.linkage.name == "common")
        )
        slots.triple, slots.data_layout = code.triple, code.data_layout
        self._final_module = self._slots = slots
        super()._finalize_final_module()
        self._final_module = code


class _InnerLibrary(_FormLibrary):
    _optimize_functions = _EmittedLibrary._optimize_functions

    def _optimize_final_module(self) -> None:
        """The caller's pass covers this code."""


def _pipeline(library_class: type) -> type:
    class Compiler(compiler.Compiler):
        def __init__(self, typing_context: Any, context: Any, library: Any, *rest: Any) -> None:
            super().__init__(typing_context, context, library_class(context.codegen(), "kernel"), *rest)

    return Compiler if _has_hooks() else compiler.Compiler


EmittingCompiler, FormCompiler, InnerCompiler = map(_pipeline, (_EmittedLibrary, _FormLibrary, _InnerLibrary))
