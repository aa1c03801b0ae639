"""How the Python peers are timed, which is as kernwise is."""

import json
import statistics
import sys
import time
from collections.abc import Callable

import torch

DEVICE = sys.argv[1]
IS_GPU = DEVICE == "cuda"
DTYPES = {"f32": torch.float32, "bf16": torch.bfloat16}

Call = Callable[[], object]


def wait() -> None:
    if IS_GPU:
        torch.cuda.synchronize()


def median_ms(call: Call, count: int = 1) -> float:
    """The median time of `count` calls and one wait, over `count`. A slow job gets fewer runs."""
    call()
    call()
    times, begun = [], time.perf_counter()
    while len(times) < 7 or (len(times) < 51 and time.perf_counter() - begun < 0.1):
        wait()
        start = time.perf_counter()
        for _ in range(count):
            call()
        wait()
        times.append((time.perf_counter() - start) * 1e3 / count)
    return statistics.median(times)


def report(workload: str, dtype: str, job: str, peer: str, ms: float, moved: int = 0) -> None:
    row = {"workload": workload, "dtype": dtype, "job": job, "peer": peer, "ms": ms, "bytes": moved}
    print(json.dumps(row), flush=True)
