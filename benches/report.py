"""Draws the benchmark's optimizer steps on the GPU: `report.py PICTURE ROWS.json`."""

import json
import sys
from pathlib import Path

from matplotlib import pyplot

WORKLOADS = ["flat", "gpt2", "resnet50", "llama1b", "lora", "many"]
PEERS = {
    "kernwise-cuda": "kernwise, CUDA",
    "kernwise-wgpu": "kernwise, wgpu",
    "torch+graph": "PyTorch as a graph",
    "torch": "PyTorch",
}


def step_times(path: Path) -> dict[tuple[str, str], float]:
    """The milliseconds of a clipped AdamW step in f32, by peer and workload."""
    wanted = {"on": "gpu", "dtype": "f32", "job": "clip+adamw"}
    rows = (row for row in json.loads(path.read_text())["rows"] if wanted.items() <= row.items())
    return {(row["peer"], row["workload"]): row["ms"] for row in rows}


def main() -> None:
    times = step_times(Path(sys.argv[2]))
    figure, axes = pyplot.subplots(figsize=(9, 3.6), layout="constrained")
    for number, (peer, label) in enumerate(PEERS.items()):
        places = [at + 0.2 * (number - 1.5) for at in range(len(WORKLOADS))]
        bars = axes.bar(places, [times[peer, name] for name in WORKLOADS], 0.2, label=label)
        axes.bar_label(bars, fmt="%.3g", fontsize=7)
    axes.set_xticks(range(len(WORKLOADS)), WORKLOADS)
    axes.set(yscale="log", ylabel="ms", title="A clipped AdamW step in f32 (lower is better)")
    axes.legend(ncols=2, fontsize=8)
    figure.savefig(sys.argv[1], dpi=100)


if __name__ == "__main__":
    main()
