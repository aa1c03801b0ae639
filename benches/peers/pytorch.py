"""Times PyTorch for the benchmark, which passes a request as JSON and reads JSON back.

The request is {"device": "cuda" or "cpu", "lengths": [...], "runs": N}. With no lengths, the
answer is {"copy": GB/s}; otherwise it is {job: {mode: milliseconds}}.
"""

import json
import statistics
import sys
import time
from collections.abc import Callable

import torch

Job = Callable[[], object]


def synchronize(device: str) -> None:
    if device == "cuda":
        torch.cuda.synchronize()


def median_ms(job: Job, device: str, runs: int) -> float:
    """The median time of one call and a wait for the device, after three calls to warm up."""
    seconds = []
    for _ in range(3 + runs):
        synchronize(device)
        start = time.perf_counter()
        job()
        synchronize(device)
        seconds.append(time.perf_counter() - start)
    return 1e3 * statistics.median(seconds[3:])


def as_graph(job: Job) -> Job:
    """Captures a job that has already run, so that replaying it costs no Python."""
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        job()
    return graph.replay


def copy_bandwidth(device: str, runs: int) -> float:
    source = torch.randn(2**28, device=device)
    target = torch.empty_like(source)
    return 2 * source.nbytes / median_ms(lambda: target.copy_(source), device, runs) / 1e6


def time_jobs(device: str, lengths: list[int], runs: int) -> dict[str, dict[str, float]]:
    weights = [torch.randn(length, device=device, requires_grad=True) for length in lengths]
    for weight in weights:
        weight.grad = torch.randn_like(weight)
    grads = [weight.grad for weight in weights]
    optimizer = torch.optim.AdamW(weights, fused=True, capturable=device == "cuda")

    def clipped_step() -> None:
        torch.nn.utils.clip_grad_norm_(weights, 1.0, foreach=True)
        optimizer.step()

    jobs: dict[str, Job] = {
        "norm": lambda: torch.nn.utils.get_total_norm(grads, foreach=True),
        "adamw": optimizer.step,
        "clip + adamw": clipped_step,
    }
    times = {}
    for name, job in jobs.items():
        times[name] = {"eager": median_ms(job, device, runs)}
        if device == "cuda":
            times[name]["graph"] = median_ms(as_graph(job), device, runs)
    return times


def main() -> None:
    request = json.load(sys.stdin)
    device, lengths, runs = request["device"], request["lengths"], request["runs"]
    if lengths:
        json.dump(time_jobs(device, lengths, runs), sys.stdout)
    else:
        json.dump({"copy": copy_bandwidth(device, runs), "version": torch.__version__}, sys.stdout)


if __name__ == "__main__":
    main()
