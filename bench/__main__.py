"""Run the benchmarks, save their JSON, compare with an earlier run, and rewrite docs/performance.md."""

import argparse
import json
import os
import re
import subprocess
import sys
import time
from pathlib import Path

import numba
import numpy as np

from bench import report
from numkern._compile import target

ROOT = Path(__file__).parents[1]
SAVED, PAGE = ROOT / ".benchmarks", ROOT / "docs/performance.md"


def read(path):
    return report.seconds(json.loads(path.read_text())["benchmarks"])


def main():
    parser = argparse.ArgumentParser("python -m bench", description=__doc__)
    parser.add_argument(
        "-k", metavar="WORDS", help="only the cases that match, as in pytest; the docs stay as they are"
    )
    parser.add_argument("--published", action="store_true", help="only the cases of the docs")
    parser.add_argument("--compare", type=Path, help="an earlier run's JSON; by default the latest")
    parser.add_argument(
        "--avx2", action="store_true", help="hold both sides to AVX2; the docs stay as they are"
    )
    options = parser.parse_args()

    env = {
        name: value
        for name, value in os.environ.items()
        if name not in ("OPENBLAS_CORETYPE", "OPENBLAS_L2_SIZE")
    }
    folder = SAVED / ("avx2" if options.avx2 else "host")
    if options.avx2:
        env |= {
            "NUMBA_CPU_NAME": "haswell",
            "NUMBA_CPU_FEATURES": "",
            "OPENBLAS_CORETYPE": "Haswell",
            "LIBXSMM_TARGET": "hsw",
        }
        env |= {"NPY_DISABLE_CPU_FEATURES": "X86_V4 AVX512_ICL AVX512_SPR"}
    folder.mkdir(parents=True, exist_ok=True)
    earlier = options.compare or max(folder.glob("*.json"), default=None)
    path = folder / time.strftime("%Y%m%d-%H%M%S.json")
    chosen = ["-k", f"machine or ({options.k})"] if options.k else ["-m", "published"] * options.published
    command = [
        sys.executable,
        "-m",
        "pytest",
        "-q",
        "bench/test_speed.py",
        "--benchmark-quiet",
        f"--benchmark-json={path}",
    ]
    if subprocess.run([*command, *chosen], cwd=ROOT, env=env).returncode:
        path.unlink(missing_ok=True)
        sys.exit("the benchmarks failed")
    times = read(path)
    print(f"Saved {path}")
    if earlier:
        print(
            f"Compared with {earlier}:",
            *report.changes(times, read(earlier)) or ["no change over 10%"],
            sep="\n",
        )
    if not options.k and not options.avx2:
        cpu = json.loads(path.read_text())["machine_info"]["cpu"]["brand_raw"]
        machine = f"{cpu} ({target.CPU}, {target.ISA}), Numba {numba.__version__}, NumPy {np.__version__}."
        figures = f"## Figures\n\n{machine}\n{report.page(times)}\n"
        PAGE.write_text(re.sub(r"## Figures\n.*", lambda _: figures, PAGE.read_text(), flags=re.DOTALL))
        report.chart(times, PAGE.with_suffix(".png"))


if __name__ == "__main__":
    main()
