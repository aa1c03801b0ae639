"""Times PyTorch's copy, norms, clipping and optimizers: `lists.py cuda|cpu gpt2,many`."""

import json
import sys
from collections.abc import Callable
from functools import partial
from pathlib import Path

import torch
from timing import DEVICE, DTYPES, IS_GPU, Call, median_ms, report
from torch import Tensor, optim
from torch.nn.utils import clip_grad_norm_, clip_grad_value_, get_total_norm

WORKLOADS = json.loads((Path(__file__).parent.parent / "workloads.json").read_text())
LR, MAX_NORM = 0.125, 2000.0


def graphed(call: Call) -> Call:
    """Captures a call that has already run, so that replaying it costs no Python."""
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        call()
    return graph.replay


def jobs(is_fast: bool, max_norm: float) -> dict[str, Callable[[list[Tensor]], Call]]:
    """For each job, what makes its call from the parameters. The slow forms are the reference."""
    fused, each = {"fused": is_fast}, {"foreach": is_fast}
    capturable = {"capturable": is_fast and IS_GPU}

    def clip(params: list[Tensor]) -> Call:
        return partial(clip_grad_norm_, params, max_norm, **each)

    def adamw(params: list[Tensor]) -> Call:
        return optim.AdamW(params, LR, **fused, **capturable).step

    def both(first: Call, second: Call) -> Call:
        return lambda: (first(), second())

    return {
        "clamp": lambda it: partial(clip_grad_value_, it, 3.0, **each),
        "scale": lambda it: partial(torch._foreach_mul_, [param.grad for param in it], -1.0),
        "clip": clip,
        "adamw": adamw,
        "clip+adamw": lambda it: both(clip(it), adamw(it)),
        "adam": lambda it: optim.Adam(it, LR, **fused, **capturable).step,
        "sgd": lambda it: optim.SGD(it, LR, momentum=0.9, **fused).step,
        "rmsprop": lambda it: optim.RMSprop(it, LR, 0.75, **each, **capturable).step,
        "adagrad": lambda it: optim.Adagrad(it, LR, **(each if IS_GPU else fused)).step,
    }


def check(job: str, found: Tensor, expected: Tensor) -> None:
    error = (found - expected).norm() / expected.norm()
    if not error < 0.02:
        print(f"WRONG: PyTorch's {job} in {found.dtype} on {DEVICE} is off by {error:.1e}")


def time_workload(name: str, dtype: str) -> None:
    params = [torch.randn(n, device=DEVICE, dtype=DTYPES[dtype]) for n in WORKLOADS[name]]
    for param in params:
        param.grad = torch.randn_like(param)
    grads, last = [param.grad for param in params], params[-1]

    def exact_norm() -> Tensor:
        return torch.stack(torch._foreach_norm(grads, dtype=torch.float64)).norm()

    def row(job: str, call: Call) -> None:
        report(name, dtype, job, "torch", median_ms(call))
        if IS_GPU and job != "adagrad":  # which cannot be captured
            report(name, dtype, job, "torch+graph", median_ms(graphed(call)))

    norm = partial(get_total_norm, grads, foreach=True)
    check("norm", norm(), exact_norm())
    row("norm", norm)
    for job, make in jobs(True, MAX_NORM).items():
        reference = last.normal_().double()
        reference.grad = last.grad.double()
        share = (reference.grad.norm() / exact_norm()).item()
        jobs(False, MAX_NORM * share)[job]([reference])()
        call = make(params)
        call()
        check(job, last, reference)
        check(job, last.grad, reference.grad)
        row(job, call)


def main() -> None:
    threads = "" if IS_GPU else f", {torch.get_num_threads()} threads"
    print(f"PyTorch {torch.__version__} on {DEVICE}{threads}", flush=True)
    source = torch.randn(1 << 28, device=DEVICE)
    target = torch.empty_like(source)
    report("1 GiB", "f32", "copy", "torch", median_ms(lambda: target.copy_(source)), 2 << 30)
    for name in filter(None, sys.argv[2].split(",")):
        for dtype in DTYPES:
            time_workload(name, dtype)


if __name__ == "__main__":
    main()
