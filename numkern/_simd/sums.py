"""The register-tile product, under every matrix product whose rows fill a register."""

from collections.abc import Callable, Iterable
from typing import Any

from numkern._compile.primitives import Definition, primitive, value_of
from numkern._compile.target import DEAR_BROADCASTS, WIDTH
from numkern._simd.bridge import as_view
from numkern._simd.flow import Variable, first_of, span
from numkern._simd.grids import Grid
from numkern._simd.lanes import Shape, pack, transposed, unpack
from numkern._simd.memory import read_corner, write_corner
from numkern._simd.traceable import as_traced
from numkern._simd.tracing import Traced, current, fma, smaller, traced, tracing

_BYTES_AHEAD = 2048


def load(grid: Grid, shape: Shape, checked: bool = True) -> list[Traced]:
    """The registers of `memory.load`, or without `checked` of `memory.load_whole`, for traced code."""
    return list(map(Traced, read_corner(current().builder, *as_view(grid), shape, checked)))


def store(grid: Grid, shape: Shape, registers: Iterable[Traced], checked: bool = True) -> None:
    write_corner(current().builder, *as_view(grid), shape, checked, [x.value for x in registers])


def turned(square: Iterable[Traced]) -> list[Traced]:
    return list(map(Traced, transposed(current().builder, [x.value for x in square])))


class Sums:
    """A tile of sums in registers. Each lane is one output, so the tile's shape changes no bit."""

    def __init__(self, shape: Shape, registers: Iterable[Traced] | None = None) -> None:
        zeros = (traced(0.0, count) for _, _, count in shape.registers)
        self.shape, self._cells = shape, list(map(Variable, zeros if registers is None else registers))

    @property
    def registers(self) -> list[Traced]:
        return [cell.value for cell in self._cells]

    def update(self, change: Callable[..., Any], *others: Iterable[Traced]) -> None:
        for cell, *given in zip(self._cells, *others):
            cell.value = change(cell.value, *given)

    def add_products(self, a: Grid, b: Grid, fused: bool) -> None:
        """Add ``a[i, k] * b[k, j]`` for k ascending over the rows of `b`.

        `a` has any strides, and `b` is best dense. Either may be float32, and either may end before the tile.
        """
        shape, anew = self.shape, DEAR_BROADCASTS and not fused and a.storage.dtype == "float64"
        rows = [a[smaller(i, a.shape[0] - 1) if i else 0] for i in range(shape.rows)]

        def add(ragged: bool) -> None:
            for k in span(traced(b.shape[0])):
                if ragged:  # masked loads do not train the hardware
                    b[k].prefetch(_BYTES_AHEAD)
                left, right = [row[k] for row in rows], load(b[k], shape.row, ragged)
                for cell, (i, lane, _) in zip(self._cells, shape.registers):
                    x = a.storage.read_anew(rows[i].part(k).origin) if anew else left[i]
                    y = right[lane // WIDTH]
                    cell.value = fma(x, y, cell.value) if fused else cell.value + x * y

        first_of((b.shape[1] >= shape.width, lambda: add(False)), (True, lambda: add(True)))


@primitive
def tile_product(lanes: Any, a: Any, b: Any, fused: Any) -> Definition:
    """`Sums.add_products` for kernels, on lanes and views."""

    def emit(context: Any, builder: Any, start: Any, left: Any, right: Any, _: Any) -> Any:
        with tracing(context, builder):
            sums = Sums(lanes.shape, map(Traced, unpack(builder, start)))
            sums.add_products(
                as_traced(context, builder, a, left), as_traced(context, builder, b, right), is_fused
            )
            return pack(builder, [x.value for x in sums.registers])

    is_fused = value_of(fused)
    return lanes, emit
