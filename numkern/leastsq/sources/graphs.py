"""Several Dask collections as one graph, in which their rows stay paired.

Dask would optimise each collection by itself, and then shuffle each one's columns in an order of its own.
Here a shared step stays shared, and runs once.
"""

import uuid
from collections.abc import Iterable, Iterator
from typing import Any

from numkern._runtime.extras import extra

#: Parts of the names of the tasks whose order of rows changes from run to run.
_UNORDERED = "diskshuffle", "p2pshuffle", "hashjoinp2p"


def is_dask_frame(value: Any) -> bool:
    """Or a series."""
    return hasattr(type(value), "map_partitions")


def is_dask(value: Any) -> bool:
    # An xarray object has these methods whatever it holds.
    return hasattr(value, "__dask_graph__") and (is_dask_frame(value) or value.__dask_graph__() is not None)


def _share_their_shuffles(graphs: Iterable[dict[Any, Any]]) -> bool:
    shuffles = set()
    for graph in graphs:
        names = {str(key[0] if isinstance(key, tuple) else key) for key in graph}
        shuffles.add(frozenset(name for name in names if name.startswith(_UNORDERED)))
    return len(shuffles - {frozenset()}) <= 1


def _count_sources(expressions: Iterable[Any]) -> int:
    return len({step._name for whole in expressions for step in whole.walk() if not step.dependencies()})


def _forms(collections: list[Any]) -> Iterator[list[Any]]:
    """Frames that read only the columns they need, unless that reads a source twice. Then as written."""
    base = extra("dask.base", "dask")
    if all(map(is_dask_frame, collections)) and hasattr(base, "collections_to_expr"):
        written = base.collections_to_expr([*collections, collections[0]])  # one alone is not a sequence
        narrowed = written.simplify().operands[:-1]
        if _count_sources(narrowed) <= _count_sources(written.operands):
            yield [expression.lower_completely() for expression in narrowed]
    yield collections


class Graph:
    """The tasks of some collections, and those that are added to them."""

    def __init__(self, collections: list[Any]) -> None:
        for form in _forms(collections):
            graphs = [dict(collection.__dask_graph__()) for collection in form]
            if _share_their_shuffles(graphs):
                break
        else:
            raise ValueError(
                "the Dask inputs were shuffled separately, so their rows cannot be paired: pass columns of"
                " one Dask data frame, without converting them to arrays, or persist that frame first"
            )
        #: Those of each collection's blocks.
        self.keys = [collection.__dask_keys__() for collection in form]
        self.related = all(not graphs[0].keys().isdisjoint(graph) for graph in graphs[1:])
        self._tasks = {key: task for graph in graphs for key, task in graph.items()}
        self._name = f"numkern-{uuid.uuid4().hex}"

    def add(self, function: Any, *keys: Any) -> Any:
        """The key of a new task, which calls `function` on the results of `keys`."""
        key = self._name, len(self._tasks)
        self._tasks[key] = function, *keys
        return key

    def compute(self, key: Any, progress: str | None = None) -> Any:
        """On the current scheduler, and with a bar if `progress` gives it a label."""
        result = extra("dask.delayed", "dask").Delayed(key, self._tasks)
        if progress is None:
            return result.compute()
        scheduler = extra("dask.base", "dask").get_scheduler()
        if client := getattr(scheduler, "__self__", None):
            future = client.compute(result)
            extra("distributed", "dask").progress(future)
            return future.result()
        with extra("tqdm.dask", "progress").TqdmCallback(desc=progress):
            return result.compute()


def computed(values: Iterable[Any]) -> list[Any]:
    """The values, with the Dask collections among them computed together."""
    values = list(values)
    lazy = [place for place, value in enumerate(values) if is_dask(value)]
    if lazy:
        graph = Graph([values[place] for place in lazy])
        blocks = graph.compute(graph.add(list, graph.keys))
        for place, parts in zip(lazy, blocks):
            if is_dask_frame(values[place]):
                values[place] = extra("pandas", "dask").concat(parts)
            else:
                assemble, arguments = values[place].__dask_postcompute__()
                values[place] = assemble(parts, *arguments)
    return values
