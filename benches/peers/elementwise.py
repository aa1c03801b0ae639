"""Times PyTorch, and on a GPU torch.compile, Triton and CuPy: `elementwise.py cuda|cpu`.

Each job is first checked against float64.
"""

from collections.abc import Callable
from functools import partial

import torch
from timing import DEVICE, DTYPES, IS_GPU, median_ms, report
from torch import Tensor

LARGE, SMALL, LAUNCHES, QUEUED = 1 << 26, 1024, 2000, 20
TOLERANCE = {"f32": 1e-4, "bf16": 1e-2}

# Each job takes `x` and `y`, and returns its result.
Job = Callable[[Tensor, Tensor], Tensor]
Peer = dict[str, Job]

TORCH: Peer = {
    "axpy": lambda x, y: y.add_(x, alpha=0.5),
    "gelu": lambda x, y: torch.ops.aten.gelu.out(x, approximate="tanh", out=y),
    "sum_sq": lambda x, _: x.square().sum(dtype=torch.promote_types(x.dtype, torch.float32)),
}


def gpu_peers() -> dict[str, Peer]:
    import gpu_kernels

    fresh = TORCH | {"gelu": lambda x, _: torch.nn.functional.gelu(x, approximate="tanh")}
    # Eager PyTorch's one-pass spelling. On the CPU it loses too much precision at this size.
    one_pass = {"sum_sq": lambda x, _: torch.linalg.vector_norm(x, dtype=torch.float32).square()}
    return {
        "torch": TORCH | one_pass,
        "torch-compile": {name: torch.compile(job, dynamic=False) for name, job in fresh.items()},
        "triton": gpu_kernels.TRITON,
        "cupy": gpu_kernels.CUPY,
    }


def checked(peer: str, job: str, call: Job, dtype: str, length: int) -> Callable[[], object]:
    x, y = (torch.randn(length, device=DEVICE).to(DTYPES[dtype]) for _ in range(2))
    expected = TORCH[job](x.double(), y.double())
    if peer == "cupy":
        import cupy

        x, y = cupy.from_dlpack(x), cupy.from_dlpack(y)
    error = (torch.from_dlpack(call(x, y)) - expected).abs().max() / expected.abs().max()
    assert error <= TOLERANCE[dtype], f"{peer}'s {job} in {dtype} is off by {error:.1e}"
    return partial(call, x, y)


def main() -> None:
    # On the CPU, PyTorch's only accurate sum of squares makes a temporary, so it is left out.
    on_cpu = {"torch": {job: TORCH[job] for job in ["axpy", "gelu"]}}
    for peer, jobs in (gpu_peers() if IS_GPU else on_cpu).items():
        small = checked(peer, "axpy", jobs["axpy"], "f32", SMALL)
        report("small", "f32", "launch", peer, median_ms(small, LAUNCHES))
        for job, dtype in ((job, dtype) for job in jobs for dtype in DTYPES):
            call = checked(peer, job, jobs[job], dtype, LARGE)
            report("flat", dtype, job, peer, median_ms(call))
            if IS_GPU:
                report("flat", dtype, job, f"{peer}+queued", median_ms(call, QUEUED))


if __name__ == "__main__":
    main()
