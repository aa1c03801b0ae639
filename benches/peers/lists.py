"""Times PyTorch's copy, norms, clipping and optimizers: `lists.py cuda|cpu gpt2,many`."""

import json
import sys
from pathlib import Path

import torch
from timing import DEVICE, DTYPES, IS_GPU, Call, median_ms, report
from torch import optim
from torch.nn.utils import clip_grad_norm_, clip_grad_value_, get_total_norm

WORKLOADS = json.loads((Path(__file__).parent.parent / "workloads.json").read_text())


def graphed(call: Call) -> Call:
    """Captures a call that has already run, so that replaying it costs no Python."""
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        call()
    return graph.replay


def time_workload(name: str, dtype: str) -> None:
    params = [torch.randn(n, device=DEVICE, dtype=DTYPES[dtype]) for n in WORKLOADS[name]]
    for param in params:
        param.grad = torch.randn_like(param)
    grads = [param.grad for param in params]

    def row(job: str, call: Call, can_be_captured: bool = True) -> None:
        report(name, dtype, job, "torch", median_ms(call))
        if IS_GPU and can_be_captured:
            report(name, dtype, job, "torch+graph", median_ms(graphed(call)))

    def clip() -> None:
        clip_grad_norm_(params, 2000.0, foreach=True)

    row("norm", lambda: get_total_norm(grads, foreach=True))
    row("clip", clip)
    row("scale", lambda: torch._foreach_mul_(grads, -1.0))
    row("clamp", lambda: clip_grad_value_(params, 3.0, foreach=True))
    step = optim.AdamW(params, fused=True, capturable=IS_GPU).step
    row("adamw", step)
    row("clip+adamw", lambda: (clip(), step()))
    row("adam", optim.Adam(params, fused=True, capturable=IS_GPU).step)
    row("sgd", optim.SGD(params, momentum=0.9, fused=True).step)
    row("rmsprop", optim.RMSprop(params, foreach=True, capturable=IS_GPU).step)
    row("adagrad", optim.Adagrad(params, **{"foreach" if IS_GPU else "fused": True}).step, False)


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
