"""From pytest-benchmark's results to ratios, a table and a chart."""

from bench.table import OURS, load

HEADLINES = {
    "spectral: render": "np.polyval",
    "spectral: horner, degree 45": "np.polyval",
    "smallblas: stack (3, 3, 3)": "np.matmul",
    "smallblas: stack (9, 9, 9)": "np.matmul",
    "smallblas: solve_spd, 5000 of 6x6": "np.linalg.solve",
    "schur: solve": "Ceres DENSE_SCHUR",
    "leastsq: lstsq (1000000, 32, 4), C order": "normal equations",
    "leastsq: lstsq (100000, 256, 16), C order": "np.linalg.lstsq",
    "ortho: orthonormalize (100000, 64, 64)": "NumPy, same steps",
    "hessenberg: 100 real eigenvectors, n = 2000": "dhsein",
    "hessenberg: 1,000 frequencies, n = 200": "slycot tb05ad",
    "estimators: MARS, Friedman 1, n = 10000, degree 2": "R earth",
}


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


def table(times):
    lines, family, rates = [], "machine", limits(times)
    if len(rates) == 3:
        peaks = (
            "{fused:.0f} GFLOP/s fused, {unfused:.0f} GFLOP/s unfused, and {memory:.0f} GB/s read from memory"
        )
        lines.append(
            f"Measured limits of one core: {peaks.format(**{k: v / 1e9 for k, v in rates.items()})}."
        )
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

    bars = {}
    for prefix, peer in HEADLINES.items():
        if key := next((key for key, side in times if key.startswith(prefix) and side == peer), None):
            bars[f"{key}\nagainst {peer}"] = times[key, peer] / times[key, OURS]
    figure = Figure((8, 0.45 * len(bars) + 0.8), layout="constrained")
    axes = figure.subplots()
    drawn = axes.barh(list(bars), [ratio - 1 for ratio in bars.values()], left=1, color="#2b6cb0")
    axes.bar_label(drawn, [f"{ratio:.1f}x" for ratio in bars.values()], padding=3)
    axes.set(xscale="log", xlim=(1, 100), xlabel="times as fast as the peer, on one thread")
    axes.set_xticks([1, 2, 5, 10, 20, 50], ["1x", "2x", "5x", "10x", "20x", "50x"])
    axes.tick_params("y", labelsize=8)
    axes.invert_yaxis()
    axes.spines[["top", "right"]].set_visible(False)
    figure.savefig(path, dpi=110)
