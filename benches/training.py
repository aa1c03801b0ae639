"""Runs the `train` example in each mode, compares the runs, and plots their losses.

    training.py TRAIN LOGS [TEXT]

TRAIN is the example's binary, built with `candle-cuda`. A run whose log is already in the folder
LOGS is not repeated.
"""

import csv
import statistics
import subprocess
import sys
from pathlib import Path

RUNS = [
    ("cpu", "adamw", "f32"),
    ("cpu", "candle-adamw", "f32"),
    ("cuda", "adamw", "f32"),
    ("cuda", "candle-adamw", "f32"),
    ("cuda", "adamw", "bf16"),
    ("cuda", "adamw", "bf16-compact"),
    ("cuda", "adamw", "f16"),
    ("cuda", "candle-adamw", "bf16"),
]

Run = tuple[str, str, str]
Log = list[dict[str, str]]


def train(binary: str, logs: Path, text: list[str], run: Run) -> Log:
    device, optimizer, dtype = run
    log = logs / f"{'-'.join(run)}.csv"
    if not log.exists():
        options = ["--device", device, "--optimizer", optimizer, "--dtype", dtype, "--log", log]
        subprocess.run([binary, *text, *options], check=True, stdout=subprocess.DEVNULL)
    return list(csv.DictReader(log.read_text().splitlines()))


def column(log: Log, name: str) -> list[float]:
    return [float(row[name]) for row in log if row[name]]


def plot(logs: dict[Run, Log], path: Path) -> None:
    from matplotlib import pyplot

    figure, (training, held_out) = pyplot.subplots(1, 2, figsize=(10, 3.6), layout="constrained")
    for (device, optimizer, dtype), log in logs.items():
        if device == "cuda":
            is_ours = optimizer == "adamw"
            label = f"{'kernwise' if is_ours else 'candle'}, {dtype}"
            style = {"label": label, "linestyle": "-" if is_ours else "--", "linewidth": 1}
            training.plot(column(log, "step"), column(log, "loss"), **style)
            tested = [row for row in log if row["held_out"]]
            held_out.plot(column(tested, "step"), column(tested, "held_out"), marker=".", **style)
    training.set(xlabel="step", ylabel="nats a byte", title="Training loss")
    held_out.set(xlabel="step", title="Held-out loss")
    held_out.legend()
    figure.savefig(path, dpi=90)


def main() -> None:
    binary, folder, *text = sys.argv[1:]
    Path(folder).mkdir(parents=True, exist_ok=True)
    logs = {run: train(binary, Path(folder), text, run) for run in RUNS}
    print(
        "| device | optimizer | type | held-out loss | from f32 | curve from candle's | ms a step |"
    )
    print("| --- " * 7 + "|")
    for run, log in logs.items():
        ours, theirs = (logs[run[0], optimizer, "f32"] for optimizer in ["adamw", "candle-adamw"])
        final, exact = (column(it, "held_out")[-1] for it in [log, ours])
        pairs = zip(column(log, "loss"), column(theirs, "loss"), strict=True)
        gap = max(abs(loss / other - 1) for loss, other in pairs)
        ms = statistics.median(column(log, "ms"))
        print(
            f"| {' | '.join(run)} | {final:.4f} | {final / exact - 1:+.2%} | {gap:.1e} | {ms:.1f} |"
        )
    plot(logs, Path(folder) / "training.png")


if __name__ == "__main__":
    main()
