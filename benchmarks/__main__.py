"""Runs every benchmark, and writes the tables and the chart of docs/performance.md."""

import argparse
import importlib
import os
import platform
import re
from importlib.metadata import PackageNotFoundError, version
from itertools import groupby
from pathlib import Path

from benchmarks import harness
from benchmarks.harness import OURS, Row, readable

DOCS = Path(__file__).parent.parent / "docs"
TITLES = {
    "jit": "jit and fit",
    "eager": "Without jit",
    "transforms": "grad, hessian and vmap",
    "layers": "Layers, without jit",
    "fit": "A whole call of fit",
    "files": "Checkpoints and export",
    "viz": "Drawing and explaining",
}
LIBRARIES = [
    "numpy",
    "llvmlite",
    "torch",
    "jax",
    "pytensor",
    "autograd",
    "mygrad",
    "micrograd",
    "scikit-learn",
]


def comparisons(name: str) -> list[tuple[Row, Row | None]]:
    """For each piece of work: our row, and that of the fastest peer that counts."""
    pairs = []
    for _, group in groupby(harness.load(name), key=lambda row: row.work):
        rows = list(group)
        peers = [row for row in rows if not row.peer.startswith(OURS)]
        counted = [row for row in peers if row.target is not None] or peers
        ours = next(row for row in rows if row.peer == OURS)
        pairs.append((ours, min(counted, key=lambda row: row.seconds, default=None)))
    return pairs


def table(name: str) -> str:
    other_ways = [row for row in harness.load(name) if row.peer.startswith(f"{OURS} ")]
    records = []
    for ours, peer in comparisons(name):
        cells = {"Work": ours.work, OURS: readable(ours.seconds, ours.unit)}
        cells |= {r.peer: readable(r.seconds, r.unit) for r in other_ways if r.work == ours.work}
        if peer:
            ratio = peer.seconds / ours.seconds
            cells["Peer"] = f"{peer.peer}, {readable(peer.seconds, peer.unit)}"
            cells["Speed-up"] = f"{ratio:.2f}"
            if peer.target:
                cells["Target"] = f"{peer.target:.2g}" + ", **missed**" * (ratio < peer.target)
        records.append(cells)
    columns = list(dict.fromkeys(column for cells in records for column in cells))
    lines = [columns, ["---"] * len(columns)]
    lines += [[cells.get(column, "") for column in columns] for cells in records]
    return "\n".join(f"| {' | '.join(cells)} |" for cells in lines)


def chart() -> None:
    """One dot per comparison with a target, wins and losses alike."""
    from matplotlib.figure import Figure

    figure = Figure((8, 3.2), layout="constrained")
    axes = figure.subplots()
    groups = {name: [p for p in comparisons(name) if p[1] and p[1].target] for name in TITLES}
    groups = {name: pairs for name, pairs in groups.items() if pairs}
    for line, pairs in enumerate(groups.values()):
        for number, (ours, peer) in enumerate(pairs):
            ratio, height = peer.seconds / ours.seconds, line + 0.6 * (number / len(pairs) - 0.5)
            style = ("o", "#0072B2", "met") if ratio >= peer.target else ("x", "#D55E00", "missed")
            axes.plot(ratio, height, style[0], color=style[1], label=f"target {style[2]}", ms=5)
    handles, labels = axes.get_legend_handles_labels()
    one_each = dict(zip(labels, handles, strict=True))
    axes.legend(one_each.values(), one_each.keys(), frameon=False, loc="lower right")
    axes.axvline(1, color="grey", linewidth=1)
    axes.set_xscale("log", base=2)
    axes.xaxis.set_major_formatter("{x:g}x")
    axes.set_yticks(range(len(groups)), [TITLES[name] for name in groups])
    axes.set_xlabel("speed-up over the fastest peer (left of the line, minigrad loses)")
    axes.invert_yaxis()
    axes.spines[["top", "right"]].set_visible(False)
    figure.savefig(DOCS / "images" / "performance.png", dpi=130)


def machine() -> str:
    def installed(library: str) -> str:
        try:
            return f"{library} {version(library)}"
        except PackageNotFoundError:
            return f"no {library}"

    from llvmlite.binding import get_host_cpu_name

    processor = f"{os.cpu_count()} {platform.machine()} cores ({get_host_cpu_name()})"
    libraries = ", ".join(map(installed, LIBRARIES))
    return f"Measured on {processor}, with Python {platform.python_version()}, {libraries}."


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "--stored", action="store_true", help="measure nothing; use the last results"
    )
    if not parser.parse_args().stored:
        for name in TITLES:
            (harness.RESULTS / f"{name}.json").unlink(missing_ok=True)
            harness.store(name, harness.run(importlib.import_module(f"benchmarks.{name}").cases))
    tables = "".join(f"\n\n### {title}\n\n{table(name)}" for name, title in TITLES.items())
    page = DOCS / "performance.md"
    text = page.read_text(encoding="utf-8")
    start = re.search(r"^## Results\n", text, re.MULTILINE).end()
    page.write_text(f"{text[:start]}\n{machine()}{tables}\n", encoding="utf-8")
    chart()


if __name__ == "__main__":
    main()
