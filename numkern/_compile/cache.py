"""The disk cache of compiled kernels.

Numba's own cache misses changes to other files and shares an index between processes. This one has a
folder for each build (package source, compiler and CPU) and one checksummed file for each
specialisation, put in place atomically. A file also holds the kernels that its own calls, so no file
depends on another. Whatever cannot be read is compiled again; whatever cannot be written is not kept.

Loading a file runs its pickles and its machine code, so the cache is private to its user.
"""

import contextlib
import hashlib
import os
import pickle
import re
import shutil
import stat
import sys
import uuid
from pathlib import Path
from typing import Any

import llvmlite
import numba
import numpy as np
from numba.core import compiler, config, serialize
from numba.core.runtime import rtsys
from numba.misc.appdirs import user_cache_dir

from numkern._compile import target
from numkern._compile.linking import mark_emitted, needs

#: Only the most recently used builds stay on disk.
KEPT_BUILDS = 12

_CHECKSUM_BYTES = hashlib.sha256().digest_size
_BUILD_NAME = re.compile("[0-9a-f]{32}")
_ENTRY_NAME = re.compile(r"[0-9a-f]{32}(-[0-9a-f]{32}|\.draft)")
_CODE_SETTINGS = ("OPT", "BOUNDSCHECK", "DEBUGINFO_DEFAULT", "LOOP_VECTORIZE", "SLP_VECTORIZE")


def _name(*parts: object) -> str:
    return hashlib.sha256(repr(parts).encode()).hexdigest()[:32]


_SOURCES = [
    hashlib.sha256(path.read_bytes()).digest() for path in sorted(Path(__file__).parents[1].rglob("*.py"))
]
#: Names this source of the package.
SOURCE_DIGEST = _name(_SOURCES)
FOLDER = Path(config.CACHE_DIR or user_cache_dir(), "numkern") / _name(
    SOURCE_DIGEST,
    (sys.version, numba.__version__, llvmlite.__version__, np.__version__),
    (target.TRIPLE, target.CPU, target.FEATURES),
    [getattr(config, setting, None) for setting in _CODE_SETTINGS],
)


def _is_build(folder: Path) -> bool:
    """Whether this module made `folder` and all that is in it. Users keep other things beside it."""
    if folder.is_symlink() or not _BUILD_NAME.fullmatch(folder.name):
        return False
    try:
        names = os.listdir(folder)
    except OSError:
        return False
    return bool(names) and all(map(_ENTRY_NAME.fullmatch, names))


def _open_build() -> None:
    if FOLDER.is_dir():
        return
    FOLDER.parent.mkdir(stat.S_IRWXU, parents=True, exist_ok=True)
    others = sorted(filter(_is_build, FOLDER.parent.iterdir()), key=os.path.getmtime, reverse=True)
    FOLDER.mkdir(stat.S_IRWXU, exist_ok=True)
    for stale in others[KEPT_BUILDS - 1 :]:
        shutil.rmtree(stale, ignore_errors=True)


def _is_trusted(status: os.stat_result) -> bool:
    """Whether only this user or root can have written a file. Windows keeps profiles private itself."""
    if sys.platform == "win32":
        return True
    return status.st_uid in (os.geteuid(), 0) and not status.st_mode & (stat.S_IWGRP | stat.S_IWOTH)


def _checksum(path: Path, payload: bytes) -> bytes:
    """It covers the build and the name too, so that no file can stand in for another."""
    return hashlib.sha256(f"{path.parent.name}/{path.name}".encode() + payload).digest()


def _read(path: Path) -> bytes | None:
    """The payload of a file that is trusted and whole."""
    try:
        with path.open("rb") as file:
            if not _is_trusted(os.fstat(file.fileno())):
                return None
            checksum, payload = file.read(_CHECKSUM_BYTES), file.read()
    except OSError:
        return None
    return payload if checksum == _checksum(path, payload) else None


def _write(path: Path, payload: bytes) -> None:
    draft = FOLDER / f"{uuid.uuid4().hex}.draft"
    with contextlib.suppress(OSError):
        _open_build()
        try:
            draft.touch(stat.S_IRUSR | stat.S_IWUSR, exist_ok=False)
            draft.write_bytes(_checksum(path, payload) + payload)
            draft.replace(path)
        finally:
            draft.unlink(missing_ok=True)


#: The library of each kernel that the engine holds, by symbol.
_libraries: dict[str, Any] = {}


def _load(context: Any, symbol: str, needed: list[str], code: bytes) -> Any:
    """Put one kernel into the engine, where the kernels that it needs already are."""
    result = compiler.CompileResult._rebuild(context, *pickle.loads(code))
    mark_emitted(result.library, [_libraries[name] for name in needed])
    result.library.kernel_entry = symbol, needed, code
    _libraries[symbol] = result.library
    return result


class KernelCache:
    """The part of Numba's cache interface that a dispatcher calls."""

    cache_path = str(FOLDER)

    def __init__(self, kernel_name: str) -> None:
        self._stem = _name(kernel_name)

    def _path(self, signature: tuple[Any, ...]) -> Path:
        return FOLDER / f"{self._stem}-{_name(*map(str, signature))}"

    def load_overload(self, signature: tuple[Any, ...], context: Any) -> Any:
        payload = _read(self._path(signature))
        if payload is None:
            return None
        with contextlib.suppress(OSError):
            os.utime(FOLDER)
        rtsys.initialize(context)  # machine code needs the runtime, but none of the compiler's registries
        *needed, own = pickle.loads(payload)
        for entry in needed:
            if entry[0] not in _libraries:
                _load(context, *entry)
        return _load(context, *own)

    def save_overload(self, signature: tuple[Any, ...], result: Any) -> None:
        if result.library.has_dynamic_globals:  # such code holds addresses of this process
            return
        needed = [getattr(library, "kernel_entry", None) for library in needs(result.library)]
        if None in needed:
            return
        symbols = [entry[0] for entry in needed if entry]
        entry = result.library.kernel_entry = (
            result.fndesc.mangled_name,
            symbols,
            serialize.dumps(result._reduce()),
        )
        _libraries[entry[0]] = result.library
        _write(self._path(signature), pickle.dumps([*reversed(needed), entry]))


def attach(dispatcher: Any, kernel_name: str) -> None:
    """Cache `dispatcher`, unless this Numba lacks the hooks or there is no source to key the cache on."""
    hooks = (dispatcher, "_cache"), (compiler.CompileResult, "_reduce"), (compiler.CompileResult, "_rebuild")
    if _SOURCES and kernel_name.startswith("numkern.") and all(hasattr(*hook) for hook in hooks):
        dispatcher._cache = KernelCache(kernel_name)
