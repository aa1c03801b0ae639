"""Times a bias and GELU, its backward pass, and sums along each axis: `matrix.py cuda|cpu`.

Each job is first checked against float64.
"""

from collections.abc import Callable
from functools import partial

import torch
from timing import DEVICE, DTYPES, IS_GPU, median_ms, report
from torch import Tensor

ROWS, COLUMNS, QUEUED = 16384, 4096, 20
TOLERANCE = {"f32": 1e-4, "bf16": 2e-2}

# Each job takes the matrix, the bias and the upstream gradient.
Peer = dict[str, Callable[[Tensor, Tensor, Tensor], tuple[Tensor, ...]]]


def bias_gelu(x: Tensor, bias: Tensor) -> Tensor:
    return torch.nn.functional.gelu(x + bias, approximate="tanh")


def with_autograd(forward: Callable[[Tensor, Tensor], Tensor]) -> Peer:
    def both(x: Tensor, bias: Tensor, upstream: Tensor) -> tuple[Tensor, ...]:
        inputs = x.detach().requires_grad_(), bias.detach().requires_grad_()
        y = forward(*inputs)
        return y, *torch.autograd.grad(y, inputs, upstream)

    return {"bias_gelu": lambda x, bias, _: (forward(x, bias),), "bias_gelu+backward": both}


def main() -> None:
    sums = {"column sums": lambda x, *_: (x.sum(0),), "row sums": lambda x, *_: (x.sum(1),)}
    peers = {"torch": with_autograd(bias_gelu) | sums}
    if IS_GPU:
        import gpu_kernels

        peers["torch-compile"] = with_autograd(torch.compile(bias_gelu, dynamic=False))
        peers["triton"] = gpu_kernels.TRITON_ON_A_MATRIX
    for dtype, stored in DTYPES.items():
        shapes = [(ROWS, COLUMNS), (COLUMNS,), (ROWS, COLUMNS)]
        inputs = [torch.randn(shape, device=DEVICE).to(stored) for shape in shapes]
        for peer, job in [(name, job) for name in peers for job in peers[name]]:
            call = partial(peers[peer][job], *inputs)
            exact = peers["torch"][job](*(it.double() for it in inputs))
            for found, expected in zip(call(), exact, strict=True):
                error = (found - expected).abs().max() / expected.abs().max()
                assert error <= TOLERANCE[dtype], f"{peer}'s {job} in {dtype} is off by {error:.1e}"
            report("matrix", dtype, job, peer, median_ms(call))
            if IS_GPU:
                report("matrix", dtype, job, f"{peer}+queued", median_ms(call, QUEUED))


if __name__ == "__main__":
    main()
