"""Times norms, softmax and cross-entropy in PyTorch, `torch.compile` and Liger: `rows.py cuda|cpu`.

Each job is first checked against float64, and then replayed as a CUDA graph, so that no Python is
timed. On the CPU the peer is candle, and this prints nothing.
"""

from collections.abc import Callable, Iterator
from functools import partial

import torch
from timing import IS_GPU, Call, median_ms, report
from torch import Tensor
from torch.nn import functional

EPS, QUEUED = 1e-5, 20
NORMS = [(16384, 4096), (65536, 768), (524288, 128)]

Layer = Callable[..., Tensor]


def jobs() -> Iterator[tuple[str, list[Tensor], Layer, Layer]]:
    """Each job's name and inputs, and its forms in PyTorch and in Liger."""
    from liger_kernel.transformers import functional as liger

    noise = partial(torch.randn, device="cuda", dtype=torch.bfloat16)
    for shape in NORMS:
        yield (
            "rms_norm",
            [noise(shape), noise(shape[1])],
            lambda x, w: functional.rms_norm(x, w.shape, w, EPS),
            partial(liger.liger_rms_norm, eps=EPS, in_place=False),
        )
    for shape in NORMS[:2]:
        yield (
            "layer_norm",
            [noise(shape), noise(shape[1]), noise(shape[1])],
            lambda x, w, b: functional.layer_norm(x, w.shape, w, b, EPS),
            partial(liger.liger_layer_norm, eps=EPS),
        )
    for shape in [(16384, 4096), (131072, 512)]:
        yield "softmax", [noise(shape)], lambda x: x.softmax(-1), liger.liger_softmax
    for shape in [(8192, 50257), (4096, 128256)]:
        yield (
            "cross_entropy",
            [noise(shape), torch.randint(shape[1], shape[:1], device="cuda")],
            lambda x, t: functional.cross_entropy(
                x.to(torch.promote_types(x.dtype, torch.float32)), t
            ),
            liger.liger_cross_entropy,
        )


def passes(layer: Layer, inputs: list[Tensor], upstream: Tensor | None) -> list[Tensor]:
    """The output, and with an upstream gradient the inputs' gradients."""
    if upstream is None:
        return [layer(*inputs)]
    inputs = [it.detach().requires_grad_(it.is_floating_point()) for it in inputs]
    output, varied = layer(*inputs), [it for it in inputs if it.requires_grad]
    return [output, *torch.autograd.grad(output, varied, upstream.to(output.dtype))]


def as_graph(call: Call) -> Call:
    """A call that waits for the device cannot be captured, and is returned as it is."""
    torch.cuda.set_sync_debug_mode("error")
    try:
        call()
    except RuntimeError:
        return call
    finally:
        torch.cuda.set_sync_debug_mode("default")
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph, stream=torch.cuda.current_stream()):
        call()
    return graph.replay


def main() -> None:
    torch.cuda.set_stream(torch.cuda.Stream())
    for name, inputs, eager, liger in jobs():
        torch.compiler.reset()
        peers = {
            "torch": eager,
            "torch-compile": torch.compile(eager, dynamic=False),
            "liger": liger,
        }
        workload = "x".join(map(str, inputs[0].shape))
        doubles = [it.double() if it.is_floating_point() else it for it in inputs]
        for job, upstream in [(name, None), (f"{name}+backward", torch.randn_like(eager(*inputs)))]:
            exact = passes(eager, doubles, upstream)
            for peer, layer in peers.items():
                # Liger's cross-entropy overwrites its input.
                call = partial(passes, layer, [it.clone() for it in inputs], upstream)
                for found, expected in zip(call(), exact, strict=True):
                    error = (found - expected).norm() / expected.norm()
                    assert error <= 2e-2, f"{peer}'s {job} is off by {error:.1e}"
                report(workload, "bf16", job, f"{peer}+queued", median_ms(as_graph(call), QUEUED))


if __name__ == "__main__" and IS_GPU:
    main()
