"""Optional dependencies."""

import contextlib
import importlib
from collections.abc import Callable, Iterator
from typing import Any


def extra(module: str, name: str) -> Any:
    """Import a module of the extra `name`, or say what to install."""
    try:
        return importlib.import_module(module)
    except ModuleNotFoundError as error:
        package = {"sklearn": "scikit-learn"}.get(top := module.partition(".")[0], top)
        advice = f"`pip install {package}`, or `pip install '.[{name}]'` in a clone of numkern"
        raise ModuleNotFoundError(
            f"this part of numkern needs {package}: run {advice}", name=error.name
        ) from error


@contextlib.contextmanager
def progress_bar(shown: bool, total: int, label: str, unit: str) -> Iterator[Callable[[int], Any]]:
    """Yield a function that advances a bar by some units."""
    if not shown:
        yield lambda units: None
        return
    with extra("tqdm.auto", "progress").tqdm(
        total=total, desc=label, unit=unit, unit_scale=total > 9999
    ) as bar:
        yield bar.update
