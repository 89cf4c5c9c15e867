"""Every public name, over which the promises are tested. Each family's `cases.py` lists its own.

    python -m tests.catalog [family ...]           check the committed digests on this CPU
    python -m tests.catalog [family ...] --write   commit new ones, which is a breaking change

It needs only NumPy and Numba, so that it also runs under emulation. The estimators join in where
scikit-learn is installed.
"""

import importlib
import importlib.util
import json
import sys
from pathlib import Path

from numkern._compile import target

FAMILIES = {
    path.parent.name: importlib.import_module(f"tests.{path.parent.name}.cases")
    for path in sorted(Path(__file__).parent.glob("*/cases.py"))
    if path.parent.name != "estimators" or importlib.util.find_spec("sklearn")
}
CASES = {name: case for family in FAMILIES.values() for name, case in family.CASES.items()}
#: Public names without a result that could be the same everywhere.
WITHOUT_RESULT = {name for family in FAMILIES.values() for name in getattr(family, "WITHOUT_RESULT", ())}


def _digests(family):
    return Path(family.__file__).with_name("digests.json")


def committed():
    return {
        name: digest
        for family in FAMILIES.values()
        for name, digest in json.loads(_digests(family).read_text()).items()
    }


def mismatches(name):
    """The thread counts at which a case does not give its committed digest."""
    case, expected = CASES[name], committed()[name]
    if not case.threaded:
        return [None] * (case.digest() != expected)
    return [threads for threads in (None, 1, 2, 7) if case.digest(threads=threads) != expected]


if __name__ == "__main__":
    chosen = [FAMILIES[name] for name in sys.argv[1:] if name != "--write"] or FAMILIES.values()
    if "--write" in sys.argv:
        for family in chosen:
            digests = {name: case.digest() for name, case in family.CASES.items()}
            _digests(family).write_text(json.dumps(digests, indent=1) + "\n")
    names = [name for family in chosen for name in family.CASES]
    failures = {name: threads for name in names if (threads := mismatches(name))}
    print(f"{target.ISA}: {len(names) - len(failures)} of {len(names)} digests match", failures or "")
    sys.exit(bool(failures))
