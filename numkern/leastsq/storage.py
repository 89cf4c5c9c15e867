"""Checkpoint files: a versioned ``.npz`` without pickles, replaced atomically."""

import contextlib
import os
import uuid
import zipfile
import zlib
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np

VERSION = 2
FIELDS = (
    *("version", "m", "p", "summation", "intercept", "first_row", "rows", "target_ndim"),
    *("names", "target_names", "origin", "head", "nodes", "tail"),
)


def current(fields: dict[str, Any]) -> list[Any]:
    """The values of a stored state, in the order of today's `FIELDS`."""
    if fields.get("version") == 1:
        fields = {**fields, "names": (), "target_names": ()}
    elif fields.get("version", VERSION) != VERSION:
        raise ValueError(
            f"it has format version {fields['version']}, and this release reads up to {VERSION}:"
            " upgrade numkern"
        )
    if missing := [name for name in FIELDS if name not in fields]:
        raise ValueError(f"it is no NormalEquations checkpoint: it lacks {', '.join(missing)}")
    return [fields[name] for name in FIELDS]


def write(path: str | os.PathLike[str], fields: dict[str, Any]) -> None:
    final = Path(path).resolve()  # through a link, not over it
    draft = final.with_name(f".{uuid.uuid4().hex}.draft")
    try:
        with draft.open("wb") as file:
            np.savez(file, **fields)
            file.flush()
            os.fsync(file.fileno())
        with contextlib.suppress(FileNotFoundError):
            draft.chmod(final.stat().st_mode)
        draft.replace(final)
    finally:
        draft.unlink(missing_ok=True)


@contextlib.contextmanager
def reading(path: str | os.PathLike[str]) -> Iterator[dict[str, Any]]:
    """Yield a file's fields. Whatever is wrong with them, here or in the block, is refused by its name."""
    with open(path, "rb") as file:
        try:
            with zipfile.ZipFile(file) as archive:
                if damaged := archive.testzip():
                    raise zipfile.BadZipFile(f"the checksum of {damaged} is wrong")
            file.seek(0)
            with np.load(file, allow_pickle=False) as stored:
                arrays = {name: np.asarray(stored[name]) for name in FIELDS if name in stored}
            yield {name: array if array.ndim else array.item() for name, array in arrays.items()}
        except (zipfile.BadZipFile, zlib.error, EOFError, OSError, RuntimeError) as error:
            raise ValueError(
                f"cannot load {path}: it is truncated, corrupt or no .npz file ({error})"
            ) from None
        except (ValueError, TypeError, IndexError, AttributeError) as error:
            raise ValueError(f"cannot load {path}: {error}") from None
