"""Moving `Lanes` to and from the top left corner of a 1-D or 2-D view.

float32 items widen on a load and round on a store. complex128 items travel as `Complex` lanes.
A 1-D view is one row.
"""

from collections.abc import Callable, Iterator
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils

from numkern._compile.primitives import F64, I32, I64, Definition, call_llvm, primitive, smaller
from numkern._compile.target import ISA, WIDTH
from numkern._simd.complexes import Complex
from numkern._simd.formulas import PairType
from numkern._simd.lanes import LanesType, Shape, pack, pick, splat, transposed, unpack
from numkern._simd.views import CACHE_LINE, Parts, ViewType, stack_bytes

#: The float32 numbers in a register.
SINGLES = 2 * WIDTH

_STORED = {types.float32: ir.FloatType(), types.float64: F64, types.complex128: F64, types.int64: I64}


class _Corner:
    """Emits the transfer of one tile, a register at a time, in the view's own item type."""

    def __init__(self, builder: Any, typ: ViewType, view: Any, shape: Shape, checked: bool) -> None:
        self.builder, self.typ, self.shape, self.checked = builder, typ, shape, checked
        self.parts = Parts.of(builder, typ, view).raised(2)
        self.words = 2 if typ.dtype == types.complex128 else 1
        self.vectors = [ir.VectorType(_STORED[typ.dtype], n * self.words) for _, _, n in shape.registers]

    def _row(self, row: int) -> Any:
        """Rows past the view's last repeat it, which costs nothing inside a loop."""
        index, last = I64(row), self.builder.sub(self.parts.shape[0], I64(1))
        return self.parts.at(
            self.builder, smaller(self.builder, index, last) if row and self.checked else index
        )

    def _places(self, row_address: Callable[[int], Any], columns: Any) -> Iterator[tuple[Any, Any, Any]]:
        """Each register's type, address and mask. Without `columns`, only a ragged register has a mask."""
        builder = self.builder
        for vector, (row, lane, count) in zip(self.vectors, self.shape.registers):
            address = builder.gep(row_address(row), [I64(lane * self.typ.itemsize)])
            mask = None
            if columns is not None or lane + count > self.shape.width:
                lanes = ir.VectorType(I64, vector.count)(
                    [lane + i // self.words for i in range(vector.count)]
                )
                limit = I64(self.shape.width) if columns is None else columns
                mask = builder.icmp_signed("<", lanes, splat(builder, limit, vector.count))
            yield vector, builder.bitcast(address, vector.as_pointer()), mask

    def _choose(self, direct: Callable[[Any], None], itemwise: Callable[[Any], None]) -> None:
        """Emit the cheapest transfer that the view allows at run time."""
        builder, parts, width = self.builder, self.parts, I64(self.shape.width)
        if self.shape.width == 1 or not self.checked:
            return direct(None)
        columns = smaller(builder, parts.shape[1], width)
        adjacent = builder.icmp_signed("==", parts.strides[1], I64(self.typ.itemsize))
        filled = builder.and_(adjacent, builder.icmp_signed("==", columns, width))
        # Masks are free on AVX-512, dear on AVX2, and a branch for each lane elsewhere.
        options = {"AVX-512": [(adjacent, columns)], "AVX2": [(filled, None), (adjacent, columns)]}
        done, last_resort = builder.append_basic_block(), itemwise
        for condition, masked_to in options.get(ISA, [(filled, None)]):
            if condition is adjacent and self.typ.dense:
                last_resort = direct
                break
            with builder.if_then(condition, likely=True):
                direct(masked_to)
                builder.branch(done)
        last_resort(columns)
        builder.branch(done)
        builder.position_at_end(done)

    def _buffer(self) -> Callable[[Any], Any]:
        """Room for the tile on the stack, as a function from a row to its address."""
        size = sum(self.shape.registers[-1][1:]) * self.typ.itemsize
        start = stack_bytes(self.builder, self.shape.rows * size)
        return lambda row: self.builder.gep(start, [self.builder.mul(row, I64(size))])

    def _copy_items(self, buffer: Callable[[Any], Any], columns: Any, inward: bool) -> None:
        builder, item = self.builder, ir.ArrayType(_STORED[self.typ.dtype], self.words).as_pointer()
        extents = smaller(builder, self.parts.shape[0], I64(self.shape.rows)), columns
        with cgutils.loop_nest(builder, extents, I64) as (row, column):
            outer = builder.bitcast(self.parts.at(builder, row, column), item)
            inner = builder.gep(builder.bitcast(buffer(row), item), [column])
            source, destination = (outer, inner) if inward else (inner, outer)
            builder.store(builder.load(source, align=1), destination, align=1)

    def _words(self) -> Iterator[list[Any]]:
        """For each register, the address of every number in it."""
        builder, word = self.builder, _STORED[self.typ.dtype].as_pointer()
        for row, first, count in self.shape.registers:
            lanes = range(first, min(first + count, self.shape.width))
            items = [builder.bitcast(self.parts.at(builder, I64(row), I64(lane)), word) for lane in lanes]
            yield [builder.gep(item, [I64(part)]) for item in items for part in range(self.words)]

    def read(self) -> list[Any]:
        builder = self.builder
        if not self.checked and not self.typ.dense:
            values = [vector(None) for vector in self.vectors]
            for i, addresses in enumerate(self._words()):
                for lane, address in enumerate(addresses):
                    values[i] = builder.insert_element(values[i], builder.load(address, align=1), I32(lane))
            return values
        slots = [cgutils.alloca_once(builder, vector) for vector in self.vectors]

        def direct(columns: Any) -> None:
            for slot, (vector, address, mask) in zip(slots, self._places(self._row, columns)):
                if mask is None:
                    builder.store(builder.load(address, align=1), slot)
                else:
                    args = [address, I32(1), mask, vector(None)]
                    builder.store(
                        call_llvm(builder, "masked.load", [vector, address.type], vector, args), slot
                    )

        def itemwise(columns: Any) -> None:
            buffer = self._buffer()
            places = list(self._places(lambda row: buffer(I64(row)), None))
            for vector, address, _ in places:
                builder.store(vector(None), address, align=1)
            self._copy_items(buffer, columns, inward=True)
            for slot, (_, address, _) in zip(slots, places):
                builder.store(builder.load(address, align=1), slot)

        self._choose(direct, itemwise)
        return [builder.load(slot) for slot in slots]

    def write(self, values: list[Any]) -> None:
        builder = self.builder
        if not self.checked and not self.typ.dense:
            for value, addresses in zip(values, self._words()):
                for lane, address in enumerate(addresses):
                    builder.store(builder.extract_element(value, I32(lane)), address, align=1)
            return

        def direct(columns: Any) -> None:
            # Last row first: one that is past the edge lands on the view's last, which then overwrites it.
            places = list(zip(values, self._places(self._row, columns)))
            for value, (vector, address, mask) in reversed(places) if self.checked else places:
                if mask is None:
                    builder.store(value, address, align=1)
                elif columns is None:
                    # A masked store would stall a later load of the memory that it only seems to cover.
                    count = self.shape.width % WIDTH * self.words
                    exact = pick(builder, value, value, range(count))
                    builder.store(exact, builder.bitcast(address, exact.type.as_pointer()), align=1)
                else:
                    args = [value, address, I32(1), mask]
                    call_llvm(builder, "masked.store", [vector, address.type], ir.VoidType(), args)

        def itemwise(columns: Any) -> None:
            buffer = self._buffer()
            for value, (_, address, _) in zip(values, self._places(lambda row: buffer(I64(row)), None)):
                builder.store(value, address, align=1)
            self._copy_items(buffer, columns, inward=False)

        self._choose(direct, itemwise)


def read_corner(builder: Any, view: ViewType, value: Any, shape: Shape, checked: bool) -> list[Any]:
    vectors = _Corner(builder, view, value, shape, checked).read()
    return (
        [builder.fpext(v, ir.VectorType(F64, v.type.count)) for v in vectors]
        if view.dtype == types.float32
        else vectors
    )


def write_corner(
    builder: Any, view: ViewType, value: Any, shape: Shape, checked: bool, vectors: list[Any]
) -> None:
    corner = _Corner(builder, view, value, shape, checked)
    corner.write(
        [builder.fptrunc(*pair) for pair in zip(vectors, corner.vectors)]
        if view.dtype == types.float32
        else vectors
    )


def _load(view: Any, shape: Shape, checked: bool) -> Definition:
    lanes = LanesType(shape, types.int64 if view.dtype == types.int64 else types.float64)

    def emit(context: Any, builder: Any, value: Any, _: Any) -> Any:
        vectors = read_corner(builder, view, value, shape, checked)
        if view.dtype != types.complex128:
            return pack(builder, vectors)
        parts = ([pick(builder, v, v, range(part, v.type.count, 2)) for v in vectors] for part in (0, 1))
        return cgutils.pack_array(builder, [pack(builder, part) for part in parts])

    return PairType(Complex, lanes) if view.dtype == types.complex128 else lanes, emit


def _zipped(count: int) -> list[int]:
    return [lane + half for lane in range(count) for half in (0, count)]


def _store(view: Any, lanes: Any, checked: bool) -> Definition:
    shape = (lanes.part if view.dtype == types.complex128 else lanes).shape

    def emit(context: Any, builder: Any, value: Any, stored: Any) -> None:
        if view.dtype == types.complex128:
            pairs = zip(*(unpack(builder, part) for part in cgutils.unpack_tuple(builder, stored)))
            vectors = [pick(builder, re, im, _zipped(re.type.count)) for re, im in pairs]
        else:
            vectors = unpack(builder, stored)
        write_corner(builder, view, value, shape, checked, vectors)

    return types.none, emit


@primitive
def load(view: Any, shape: Any) -> Definition:
    """Lanes of `shape` from a view of any strides with at least one item.

    Lanes past its last column are zero. Rows past its last row are unspecified.
    """
    return _load(view, shape.shape, checked=True)


@primitive
def store(view: Any, lanes: Any) -> Definition:
    """Write as much of `lanes` as fits a view of any strides with at least one item."""
    return _store(view, lanes, checked=True)


@primitive
def load_whole(view: Any, shape: Any) -> Definition:
    """`load` without a look at the edges. Unless the view is dense, it goes lane by lane."""
    return _load(view, shape.shape, checked=False)


@primitive
def store_whole(view: Any, lanes: Any) -> Definition:
    """`store` without a look at the edges. Unless the view is dense, it goes lane by lane."""
    return _store(view, lanes, checked=False)


def _load_rows(rows: Any, shape: Shape) -> Definition:
    def emit(context: Any, builder: Any, value: Any, _: Any) -> Any:
        vectors = _Corner(builder, rows, value, Shape(2, shape.width), checked=False).read()
        half = len(vectors) // 2
        return cgutils.pack_array(builder, [pack(builder, vectors[:half]), pack(builder, vectors[half:])])

    return PairType(Complex, LanesType(shape)), emit


@primitive
def load_complex(rows: Any, shape: Any) -> Definition:
    """`load_whole` for a row of complex lanes, whose two parts lie in the first two of `rows`."""
    return _load_rows(rows, shape.shape)


@primitive
def load_number(rows: Any, like: Any) -> Definition:
    """One register from `rows`: by `load_complex` if the view `like` is complex, else by `load_whole`."""
    shape = Shape(1, WIDTH)
    return _load_rows(rows, shape) if like.dtype == types.complex128 else _load(rows, shape, checked=False)


@primitive
def store_number(rows: Any, x: Any) -> Definition:
    """`store_whole` for a row of real lanes, or of pairs, whose parts go to the first two of `rows`."""
    if not isinstance(x, PairType):
        return _store(rows, x, checked=False)

    def emit(context: Any, builder: Any, value: Any, pair: Any) -> None:
        vectors = [vector for part in cgutils.unpack_tuple(builder, pair) for vector in unpack(builder, part)]
        _Corner(builder, rows, value, Shape(2, x.part.shape.width), checked=False).write(vectors)

    return types.none, emit


@primitive
def turn_singles(target: Any, source: Any) -> Definition:
    """Transpose a float32 square of `SINGLES` a side, into as many rows as `target` has. Both are dense."""
    pointer = ir.VectorType(ir.FloatType(), SINGLES).as_pointer()

    def emit(context: Any, builder: Any, *views: Any) -> None:
        to, origin = (Parts.of(builder, *pair) for pair in zip((target, source), views))
        rows = [
            builder.load(builder.bitcast(origin.at(builder, I64(i)), pointer), align=1)
            for i in range(SINGLES)
        ]
        last = builder.sub(to.shape[0], I64(1))
        for i, row in reversed(list(enumerate(transposed(builder, rows)))):
            builder.store(
                row, builder.bitcast(to.at(builder, smaller(builder, I64(i), last)), pointer), align=1
            )

    return types.none, emit


def fetch_line(builder: Any, address: Any) -> None:
    call_llvm(builder, "prefetch", [address.type], ir.VoidType(), [address, I32(0), I32(3), I32(1)])


def _prefetch(builder: Any, view: Any, offset: Any) -> None:
    fetch_line(builder, builder.gep(builder.extract_value(view, 0), [offset]))


@primitive
def prefetch(view: Any, ahead: Any) -> Definition:
    """Ask for the cache line `ahead` bytes past the view's first item. Any address is harmless.

    A loop of masked loads, as `load` emits for AVX-512, needs this: they do not train the hardware.
    """
    return types.none, lambda context, builder, value, offset: _prefetch(builder, value, offset)


@primitive
def prefetch_span(view: Any, ahead: Any, length: Any) -> Definition:
    """`prefetch` once for each cache line's worth of `length` bytes."""

    def emit(context: Any, builder: Any, value: Any, first: Any, count: Any) -> None:
        with cgutils.for_range_slice(builder, I64(0), count, I64(CACHE_LINE)) as (offset, _):
            _prefetch(builder, value, builder.add(first, offset))

    return types.none, emit
