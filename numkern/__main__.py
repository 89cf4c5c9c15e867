"""Check numkern's bits and speed on this machine, or fill its cache of compiled kernels."""

import argparse
import os
import sys

_THREAD_SETTINGS = "OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS", "VECLIB_MAXIMUM_THREADS"


def main() -> int:
    parser = argparse.ArgumentParser("python -m numkern", description=__doc__)
    parser.add_argument("command", nargs="?", choices=["check", "compile"], default="check")
    command = parser.parse_args().command
    os.environ.update(dict.fromkeys(_THREAD_SETTINGS, "1"))  # NumPy reads them when it is first imported
    from numkern._commands import check, filling

    return check.check() if command == "check" else filling.fill_cache()


if __name__ == "__main__":
    sys.exit(main())
