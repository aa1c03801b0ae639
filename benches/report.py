"""Sets the benchmark's rows against the targets, and draws a chart: `report.py CHART ROWS...`."""

import json
import sys
from collections.abc import Iterator
from itertools import chain
from pathlib import Path

ROWS = [row for path in sys.argv[2:] for row in json.loads(Path(path).read_text())["rows"]]
WORKLOADS = ["flat", "gpt2", "resnet50", "llama1b", "lora", "many"]
STEP = "clip+adamw"

# A job, the least that its figures should be, and the figures by case.
Target = tuple[str, float, dict[str, float]]


def rows(on: str, workload: str, dtype: str, job: str) -> dict[str, dict]:
    wanted = {"on": on, "workload": workload, "dtype": dtype, "job": job}
    return {row["peer"]: row for row in ROWS if wanted.items() <= row.items()}


def ms(peer: str, workload: str, job: str, dtype: str = "f32", on: str = "gpu") -> float:
    return rows(on, workload, dtype, job)[peer]["ms"]


def gain(ours: str, peer: str, workload: str, job: str, dtype: str = "f32") -> float:
    case = (workload, job, dtype, "cpu" if ours == "cpu" else "gpu")
    return ms(peer, *case) / ms(f"kernwise-{ours}", *case)


def of_copy(ours: str, workload: str, job: str = STEP) -> float:
    copies = rows("gpu", "1 GiB", "f32", "copy").values()
    row = rows("gpu", workload, "f32", job)[f"kernwise-{ours}"]
    return row["bytes"] / row["ms"] / max(copy["bytes"] / copy["ms"] for copy in copies)


def over_fastest(job: str, dtype: str) -> float:
    queued = (peer for peer in rows("gpu", "flat", dtype, job) if peer.endswith("+queued"))
    peers = (peer for peer in queued if not peer.startswith("kernwise"))
    return min(gain("cuda+queued", peer, "flat", job, dtype) for peer in peers)


def cuda_targets() -> Iterator[Target]:
    def over_graph(job: str, dtype: str, names: list[str]) -> dict[str, float]:
        return {name: gain("cuda", "torch+graph", name, job, dtype) for name in names}

    yield "step, of copy", 0.93, {it: of_copy("cuda", it) for it in ["flat", "gpt2", "llama1b"]}
    yield "step, over PyTorch's graph", 1.4, over_graph(STEP, "f32", WORKLOADS)
    moving = ms("torch", "many", STEP) / ms("kernwise-cuda", "many", f"{STEP} new gradients")
    yield "step with new addresses, over eager PyTorch", 30, {"many": moving}
    yield "compact bf16 step, over its graph", 1.5, over_graph(STEP, "bf16", ["gpt2", "llama1b"])
    for job in ["norm", "clip", "scale", "clamp", "sgd"]:
        for dtype in ["f32", "bf16"]:
            yield f"{job} in {dtype}, over its graph", 1, over_graph(job, dtype, WORKLOADS)
    for dtype, jobs in [("f32", ["axpy", "gelu", "sum_sq"]), ("bf16", ["axpy", "sum_sq"])]:
        figures = {job: over_fastest(job, dtype) for job in jobs}
        yield f"queued in {dtype}, over the fastest peer", 1 / 1.03, figures
    gelu = gain("cuda+queued", "torch+queued", "flat", "gelu", "bf16")
    yield "queued in bf16, over PyTorch", 1, {"gelu": gelu}
    yield "a launch, over a raw one", 0.8, {"cudarc": gain("cuda", "cudarc", "small", "launch")}
    yield "a launch, over CubeCL", 1, {"small": gain("cuda", "cubecl-cuda", "small", "launch")}
    cold, cached = (ms("kernwise-cuda", "small", f"first_launch_{it}") for it in ["cold", "cached"])
    yield "a first launch from the disk cache, over a cold one", 10, {"axpy": cold / cached}


def matrix_targets() -> Iterator[Target]:
    def of_copies(jobs: list[str]) -> dict[str, float]:
        return {job: of_copy("cuda+queued", "matrix", job) for job in jobs}

    def over(peer: str) -> float:
        return gain("cuda+queued", f"{peer}+queued", "matrix", "bias_gelu+backward")

    yield "queued on a matrix, of copy", 0.85, of_copies(["bias_gelu"])
    yield "its sums, of copy", 0.75, of_copies(["row sums", "column sums"])
    figures = {"eager": over("torch"), "compiled": over("torch-compile")}
    yield "bias_gelu and its backward, over PyTorch", 1, figures
    yield "that over Triton", 1 / 1.15, {"by hand": over("triton")}
    in_candle = gain("cuda", "candle", "matrix", "bias_gelu+backward in candle")
    yield "that in candle, over its own operations", 2, {"f32": in_candle}


def wgpu_targets() -> Iterator[Target]:
    yield "queued step, of copy", 0.8, {it: of_copy("wgpu+queued", it) for it in ["flat", "gpt2"]}
    yield "AdamW, over CubeCL", 40, {"many": gain("wgpu", "cubecl-wgpu", "many", "adamw")}
    separate = ms("kernwise-wgpu", "many", "adamw separate buffers")
    yield "that on separate buffers", 5, {"many": ms("cubecl-wgpu", "many", "adamw") / separate}
    jobs = ["axpy", "gelu"]
    figures = {job: gain("wgpu+queued", "cubecl-wgpu+queued", "flat", job) for job in jobs}
    yield "queued in f32, over CubeCL", 1, figures
    for dtype in ["f16", "bf16"]:
        ours = "kernwise-wgpu+queued"
        figures = {job: ms(ours, "flat", job) / ms(ours, "flat", job, dtype) for job in jobs}
        yield f"queued in {dtype}, over our f32", 1 / 0.65, figures


def cpu_targets() -> Iterator[Target]:
    figures = {dtype: gain("cpu", "torch", "gpt2", STEP, dtype) for dtype in ["f32", "bf16"]}
    yield "step on gpt2, over fused PyTorch", 1.15, figures
    yield "step, over fused PyTorch", 5, {"many": gain("cpu", "torch", "many", STEP)}
    figures = {dtype: gain("cpu", "torch", "flat", "gelu", dtype) for dtype in ["f32", "bf16"]}
    yield "gelu, over PyTorch", 1, figures


def draw(path: str) -> None:
    from matplotlib import pyplot

    peers = {
        "kernwise-cuda": "kernwise, CUDA",
        "kernwise-wgpu": "kernwise, wgpu",
        "torch+graph": "PyTorch as a graph",
        "torch": "PyTorch",
    }
    figure, axes = pyplot.subplots(figsize=(9, 3.6), layout="constrained")
    for number, (peer, label) in enumerate(peers.items()):
        places = [at + 0.2 * (number - 1.5) for at in range(len(WORKLOADS))]
        bars = axes.bar(places, [ms(peer, name, STEP) for name in WORKLOADS], 0.2, label=label)
        axes.bar_label(bars, fmt="%.3g", fontsize=7)
    axes.set_xticks(range(len(WORKLOADS)), WORKLOADS)
    axes.set(yscale="log", ylabel="ms", title="A clipped AdamW step in f32 (lower is better)")
    axes.legend(ncols=2, fontsize=8)
    figure.savefig(path, dpi=100)


def main() -> None:
    print("| back end | ratio | target | measured |\n| --- | --- | --- | --- |")
    targets = {
        "CUDA": chain(cuda_targets(), matrix_targets()),
        "wgpu": wgpu_targets(),
        "CPU": cpu_targets(),
    }
    for back_end, job, least, figures in ((it, *row) for it in targets for row in targets[it]):
        cells = ((f"{case} {it:.3g}", it >= least) for case, it in figures.items())
        cells = ", ".join(text if is_met else f"**{text}**" for text, is_met in cells)
        print(f"| {back_end} | {job} | {least:.3g} | {cells} |")
    draw(sys.argv[1])


if __name__ == "__main__":
    main()
