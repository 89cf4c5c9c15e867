"""From pytest-benchmark's results to ratios, a table and a chart."""

from bench.table import OURS, load

#: The kernels of the documentation, each with its wording there. Those with a star are in the chart too.
PUBLISHED = {
    "linalg: inv, stack of 3x3": "*`inv`, 2,048 of 3x3",
    "linalg: solve, stack of 6x6": "*`solve`, 1,365 of 6x6",
    "linalg: solve, stack of 16x16": "`solve`, 256 of 16x16",
    "linalg: eigh, stack of 3x3": "*`eigh`, 2,048 of 3x3",
    "linalg: svd, stack of 3x3": "*`svd`, 2,048 of 3x3",
    "linalg: svd, stack of 16x16": "`svd`, 256 of 16x16",
    "linalg: qr, stack of 32x6": "`qr`, 256 of 32x6",
    "linalg: solve, 3x3 in @njit": "`solve`, 1,000 single 3x3 inside `@njit`",
    "linalg: solve, one 1000x1000": "`solve`, one 1000x1000",
    "linalg: svd, one 1000x1000": "*`svd`, one 1000x1000",
    "hessenberg: eig, n = 500": "`eig`, one 500x500",
    "smallblas: stack (3, 3, 3)": "*`matmul`, 3,640 of 3x3",
    "smallblas: stack (9, 9, 9)": "`matmul`, 404 of 9x9",
    "smallblas: one 1001x1001": "*`matmul`, one 1001x1001",
    "smallblas: solve_spd, 5000 of 6x6": "`solve_spd`, 5,000 of 6x6",
    "vectorize: Kalman scan, 6 states": "`vectorize`, 40 steps of 512 Kalman filters of 6 states",
    "vectorize: tetrahedron stiffness": "`vectorize`, the stiffness of 4,099 tetrahedra",
    "vectorize: exp": "`vectorize`, `exp` of 50,001 numbers",
    "leastsq: lstsq (1000000, 32, 4), C order": "*`leastsq.lstsq`, 1,000,000x32",
    "leastsq: default stream (1000000, 32, 4)": "`NormalEquations`, 1,000,000x32",
    "leastsq: by_group (200000, 4), 4000 groups": "`by_group`, 200,000x4 in 4,000 groups",
    "leastsq: rolling (200000, 4), window 250": "*`rolling`, 200,000x4 in windows of 250",
    "estimators: StreamingRidgeCV (327000, 32), 50 alphas": "`StreamingRidgeCV`, 327,000x32 and 50 alphas",
    "spectral: each, 64 lines": "`each`, 64 lines at 20,001 instants",
    "spectral: tabulate and render, 4000 real lines": "*`render` of a table, 4,000 lines and 48,000 samples",
    "spectral: analyze, 4097 lines": "`analyze`, 48,000 values into 4,097 lines",
    "spectral: horner, degree 45": "`horner`, degree 45 at 100,003 points",
    "schur: solve, path of 1,000 cameras": "*`SchurEliminator.solve`, 1,000 cameras",
    "ortho: orthonormalize (100000, 64, 64)": "`orthonormalize`, 64 columns of 100,000",
    "hessenberg: 1,000 frequencies, n = 200": "*`frequency_response`, 200 states at 1,000 points",
    "hessenberg: 100 real eigenvectors, n = 2000": "`eigenvectors`, 100 of 2,000",
}
JOBS, FIRST_CALLS = "jobs", "first calls of jobs"


def is_published(case):
    return case.family in ("machine", JOBS, FIRST_CALLS) or case.key in PUBLISHED


def seconds(benchmarks):
    """The best time of each case and side."""
    return {
        (b["extra_info"]["case"], b["extra_info"]["side"]): b["extra_info"].get("seconds", b["stats"]["min"])
        for b in benchmarks
    }


def _spelled(time):
    unit, scale = next((u, s) for u, s in (("s", 1), ("ms", 1e3), ("µs", 1e6)) if time * s >= 1 or s == 1e6)
    return f"{time * scale:.3g} {unit}"


def limits(times):
    """Flops and bytes per second, by the name of the limit."""
    measured = [case for case in load() if case.family == "machine" and (case.key, OURS) in times]
    return {case.name: (case.flops or case.traffic) / times[case.key, OURS] for case in measured}


def _share(case, time, rates):
    if len(rates) < 3 or not (case.flops or case.traffic):
        return ""
    shares = {
        "flop": case.flops / rates["fused" if case.fused else "unfused"],
        "memory": case.traffic / rates["memory"],
    }
    kind = max(shares, key=shares.get)
    return f"{shares[kind] / time:.0%} {kind}"


def _peaks(rates):
    spelled = (
        "{fused:.0f} GFLOP/s fused, {unfused:.0f} GFLOP/s unfused, and {memory:.0f} GB/s read from memory"
    )
    return f"Measured limits of one core: {spelled.format(**{k: v / 1e9 for k, v in rates.items()})}."


def _ratios(times, key):
    """Each peer that ran, with its time over ours, from the fastest."""
    ratios = {
        side: time / times[key, OURS] for (case, side), time in times.items() if case == key and side != OURS
    }
    return sorted(ratios.items(), key=lambda pair: pair[1])


def _times_as_fast(ratio):
    return f"{ratio:.0f}x" if ratio >= 10 else f"{ratio:.1f}x" if ratio >= 1 else f"{ratio:.2f}x"


def _against(times, key):
    return "; ".join(f"{_times_as_fast(ratio)} {peer}" for peer, ratio in _ratios(times, key))


def page(times):
    """The tables of the documentation."""
    lines = [_peaks(limits(times)), "", "### Whole jobs", ""]
    lines += ["| job | time | first call | ratio to each peer |", "|---|--:|--:|---|"]
    for case in (case for case in load() if case.family == JOBS):
        spelled = [_spelled(times[f"{family}: {case.name}", OURS]) for family in (JOBS, FIRST_CALLS)]
        lines.append(f"| {case.name} | {' | '.join(spelled)} | {_against(times, case.key)} |")
    lines += ["", "### Kernels", "", "| kernel | time | ratio to each peer |", "|---|--:|---|"]
    for key, wording in PUBLISHED.items():
        lines.append(f"| {wording.lstrip('*')} | {_spelled(times[key, OURS])} | {_against(times, key)} |")
    return "\n".join(lines)


def table(times):
    """Every row, with its aim."""
    family, rates = "machine", limits(times)
    lines = [_peaks(rates)] if len(rates) == 3 else []
    for case in load():
        if case.family == "machine" or (time := times.get((case.key, OURS))) is None:
            continue
        if case.family != family:
            family = case.family
            lines += [
                "",
                f"### {family}",
                "",
                "| case | time | of the limit | peer | ratio | aim |",
                "|---|--:|--:|---|--:|--:|",
            ]
        ours = [case.name, _spelled(time), _share(case, time, rates)]
        for peer, target in case.targets.items() or [("", None)]:
            ratio = times[case.key, peer] / time if (case.key, peer) in times else None
            shown = f"{ratio:.3g}x" if ratio else "missing" if peer else ""
            aim = f"{target:.2g}x{' (missed)' * bool(ratio and ratio < target)}" if target else ""
            lines.append("| " + " | ".join([*ours, peer, shown, aim]) + " |")
            ours = [""] * 3
    return "\n".join(lines)


def changes(times, earlier):
    """Our cases that moved by more than a tenth."""
    moved = {
        key: earlier[key, side] / time
        for (key, side), time in times.items()
        if side == OURS and (key, side) in earlier
    }
    return [
        f"{speed:5.2f}x the earlier speed: {key}"
        for key, speed in sorted(moved.items(), key=lambda kv: kv[1])
        if not 0.9 < speed < 1.1
    ]


def chart(times, path):
    from matplotlib.figure import Figure

    rows = {case.key: case.name for case in load() if case.family == JOBS}
    rows |= {key: wording[1:].replace("`", "") for key, wording in PUBLISHED.items() if wording[0] == "*"}
    ranked = [(_ratios(times, key), name) for key, name in rows.items()]
    ranked.sort(key=lambda row: -min(ratio for _, ratio in row[0]))
    bars = {f"{name}\nagainst {peers[0][0]}": peers[0][1] for peers, name in ranked}
    figure = Figure((9, 0.36 * len(bars) + 0.8), layout="constrained")
    axes = figure.subplots()
    colours = ["#2b6cb0" if ratio >= 1 else "#c05621" for ratio in bars.values()]
    axes.barh(list(bars), [ratio - 1 for ratio in bars.values()], left=1, color=colours)
    for row, (((_, ratio), *slower), _) in enumerate(ranked):
        label = _times_as_fast(ratio) + "".join(f"   ({_times_as_fast(x)} {peer})" for peer, x in slower)
        axes.annotate(label, (max(ratio, 1), row), (3, 0), textcoords="offset points", va="center", size=9)
    axes.set(xscale="log", xlim=(0.2, 100), xlabel="times as fast as the fastest peer, on one thread")
    axes.set_xticks([0.2, 0.5, 1, 2, 5, 10, 20, 50], ["0.2x", "0.5x", "1x", "2x", "5x", "10x", "20x", "50x"])
    axes.margins(y=0.01)
    axes.tick_params("y", labelsize=8)
    axes.invert_yaxis()
    axes.spines[["top", "right"]].set_visible(False)
    figure.savefig(path, dpi=110)
