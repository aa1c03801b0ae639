"""Times FlashOptim's 8-bit AdamW on bf16 weights: `low_memory.py cuda gpt2,llama1b`."""

import json
import sys
from pathlib import Path

import torch
from flashoptim import FlashAdamW
from timing import DEVICE, median_ms, report
from torch.nn.utils import clip_grad_norm_

WORKLOADS = json.loads((Path(__file__).parent.parent / "workloads.json").read_text())


def time_workload(name: str) -> None:
    params = [torch.randn(n, device=DEVICE, dtype=torch.bfloat16) for n in WORKLOADS[name]]
    for param in params:
        param.grad = torch.randn_like(param.requires_grad_())
    step = FlashAdamW(params).step

    def clipped_step() -> None:
        clip_grad_norm_(params, 1.0)
        step()

    for job, call in {"adamw 8-bit": step, "clip+adamw 8-bit": clipped_step}.items():
        report(name, "bf16", job, "flashoptim", median_ms(call))


if __name__ == "__main__":
    for workload in filter(None, sys.argv[2].split(",")):
        time_workload(workload)
