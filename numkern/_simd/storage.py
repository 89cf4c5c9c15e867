"""Where the entries of a traced grid live: in variables, or in memory."""

import itertools
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from llvmlite import ir
from numba.core import cgutils

from numkern._compile.primitives import F64, I32, I64, call_llvm, load_anew
from numkern._simd.complexes import Number, from_parts, is_complex
from numkern._simd.flow import Variable, when, while_
from numkern._simd.memory import fetch_line
from numkern._simd.tracing import Traced, current, traced, typed
from numkern._simd.views import CACHE_LINE

BYTES = ir.IntType(8).as_pointer()


class Cells:
    """Entries at places that are known while tracing. Each is a variable, and so at best a register."""

    blocked = False

    def __init__(self, count: int, like: Number) -> None:
        self.like = like
        self._cells: list[Variable | None] = [None] * count

    def read(self, place: int) -> Number:
        cell = self._cells[place]
        assert cell is not None, "the entry was never written"
        return cell.value

    def write(self, place: int, value: Number) -> None:
        if (cell := self._cells[place]) is None:
            self._cells[place] = Variable(value, self.like)
        else:
            cell.value = value


class Renumbered(Cells):
    """Some of the entries of other cells, in another order."""

    def __init__(self, cells: Cells, places: Sequence[int]) -> None:
        self.like, self._base, self._places = cells.like, cells, places

    def read(self, place: int) -> Number:
        return self._base.read(self._places[place])

    def write(self, place: int, value: Number) -> None:
        self._base.write(self._places[place], value)


@dataclass(frozen=True)
class Memory:
    """Entries at byte offsets from a pointer. They are read as doubles, and rounded when written."""

    pointer: Any
    #: Of a real number, or of each part of a complex one.
    dtype: np.dtype[Any]
    #: Bytes from a real part to its imaginary part, or None.
    imaginary: Any = None
    #: The adjacent numbers that make up one entry's lanes, and which of them exist.
    width: int = 0
    mask: Traced | None = None
    #: Whether this is one large matrix, for which lanes run along rows and products go by register tiles.
    blocked: bool = False

    @classmethod
    def at(cls, address: Traced, dtype: np.dtype[Any], blocked: bool = False) -> "Memory":
        """The memory of a NumPy array."""
        pointer = current().builder.inttoptr(address.value, BYTES)
        if dtype.kind != "c":
            return cls(pointer, dtype, blocked=blocked)
        return cls(pointer, np.dtype(f"f{dtype.itemsize // 2}"), dtype.itemsize // 2, blocked=blocked)

    @property
    def like(self) -> Number:
        return from_parts(*[traced(0.0, self.width)] * (1 + (self.imaginary is not None)))

    @property
    def address(self) -> Traced:
        return Traced(current().builder.ptrtoint(self.pointer, I64))

    @property
    def real(self) -> "Memory":
        return replace(self, imaginary=None)

    def prefetch(self, offset: Any) -> None:
        """Any address is harmless."""
        builder = current().builder
        fetch_line(builder, builder.gep(self.pointer, [traced(offset).value]))

    def _address(self, offset: Any) -> Any:
        builder, size = current().builder, self.dtype.itemsize
        item = ir.IntType(8 * size) if self.dtype.kind != "f" else F64 if size == 8 else ir.FloatType()
        address = builder.gep(self.pointer, [traced(offset).value])
        return builder.bitcast(address, typed(item, self.width).as_pointer())

    def _offsets(self, offset: Any) -> list[Any]:
        return [offset] if self.imaginary is None else [offset, offset + self.imaginary]

    def _load(self, offset: Any) -> Traced:
        builder, address, double = current().builder, self._address(offset), typed(F64, self.width)
        stored = address.type.pointee
        if self.mask is None:
            value = builder.load(address, align=1)
        else:
            arguments = [address, I32(1), self.mask.value, stored(None)]
            value = call_llvm(builder, "masked.load", [stored, address.type], stored, arguments)
        widen = {"f": builder.fpext, "i": builder.sitofp}.get(self.dtype.kind, builder.uitofp)
        return Traced(widen(value, double))

    def _store(self, offset: Any, part: Any) -> None:
        builder, address = current().builder, self._address(offset)
        narrow = builder.fptrunc if self.dtype.kind == "f" else builder.fptosi
        value = narrow(traced(part, self.width, F64).value, address.type.pointee)
        if self.mask is None:
            builder.store(value, address, align=1)
        else:
            arguments = [value, address, I32(1), self.mask.value]
            call_llvm(builder, "masked.store", [value.type, address.type], ir.VoidType(), arguments)

    def read(self, offset: Any) -> Number:
        return from_parts(*map(self._load, self._offsets(offset)))

    def read_anew(self, offset: Any) -> Traced:
        """One double, as by `load_anew`."""
        return Traced(load_anew(current().builder, self._address(offset)))

    def write(self, offset: Any, value: Number) -> None:
        assert self.imaginary is not None or not is_complex(value)
        self._store(offset, value.real)
        if self.imaginary is not None:
            self._store(offset + self.imaginary, value.imag)


def _aligned(pointer: Any) -> Any:
    builder = current().builder
    return builder.gep(pointer, [(-Traced(builder.ptrtoint(pointer, I64)) & (CACHE_LINE - 1)).value])


def _libc(name: str, result: Any, argument: Any) -> Any:
    builder = current().builder
    function = cgutils.get_or_insert_function(builder.module, ir.FunctionType(result, [argument.type]), name)
    return builder.call(function, [argument])


def on_heap(size: Any) -> Any:
    """`size` bytes that `release` frees. Each turn of a loop gets the last one's, if they are enough."""
    trace, builder = current(), current().builder
    with builder.goto_entry_block():
        pointer, room = builder.alloca(BYTES), builder.alloca(I64)
        builder.store(I64(-1), room)
    with when(size > Traced(builder.load(room)), likely=False):
        block = _libc("malloc", BYTES, traced(size + 2 * CACHE_LINE).value)
        with builder.if_then(cgutils.is_null(builder, block), likely=False):
            trace.context.call_conv.return_user_exc(builder, MemoryError, ("no room for a work array",))
        # Each block starts with the address of the one before it.
        builder.store(builder.load(trace.heap), builder.bitcast(block, BYTES.as_pointer()))
        builder.store(block, trace.heap)
        builder.store(_aligned(builder.gep(block, [I64(8)])), pointer)
        builder.store(traced(size).value, room)
    return builder.load(pointer)


def release(heap: Any) -> None:
    """Free the blocks that `on_heap` has listed in `heap`."""
    builder = current().builder
    with while_(lambda: Traced(cgutils.is_not_null(builder, builder.load(heap)))):
        block = builder.load(heap)
        builder.store(builder.load(builder.bitcast(block, BYTES.as_pointer())), heap)
        _libc("free", ir.VoidType(), block)


def words_at(address: Traced) -> Iterator[Traced]:
    """The integers from `address` on."""
    builder = current().builder
    pointer = builder.inttoptr(address.value, I64.as_pointer())
    return (Traced(builder.load(builder.gep(pointer, [I64(i)]))) for i in itertools.count())


def stored_words(words: Sequence[Any]) -> Traced:
    """The address of some integers, put on the stack."""
    builder = current().builder
    slot = cgutils.alloca_once(builder, I64, max(1, len(words)))
    for i, word in enumerate(words):
        builder.store(traced(word).value, builder.gep(slot, [I64(i)]))
    return Traced(builder.ptrtoint(slot, I64))
