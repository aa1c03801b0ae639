"""Times the Python package beside PyTorch's own: `pytorch.py cuda|cpu gpt2,many,llama`.

A name from `workloads.json` is a step of clip + AdamW, and `llama` a whole training step.
"""

import gc
import json
import sys
from collections.abc import Callable
from itertools import count
from pathlib import Path
from statistics import median
from time import perf_counter
from types import MethodType

import torch
from torch import Tensor, nn

import kernwise
from kernwise.nn import functional
from kernwise.optim import Moments

DEVICE = sys.argv[1]
WORKLOADS = json.loads((Path(__file__).parent / "workloads.json").read_text())
RUNS = 40
MODES: dict[torch.dtype, list[Moments]] = {torch.float32: ["f32"], torch.bfloat16: ["bf16", "f32"]}
Call = Callable[[], object]


def median_ms(call: Call, prepare: Call = lambda: None, runs: int = RUNS) -> float:
    """Each call is timed with a wait for the device, after three that warm up."""
    wait, times = torch.get_device_module(DEVICE).synchronize, []
    for _ in range(3 + runs):
        prepare()
        wait()
        start = perf_counter()
        call()
        wait()
        times.append(1e3 * (perf_counter() - start))
    return median(times[3:])


def new_step(params: list[Tensor], moments: Moments | None, lr: float) -> Call:
    """A clipped step of kernwise's AdamW, or without `moments` of PyTorch's."""
    if moments is not None:
        return kernwise.optim.AdamW(params, lr, max_grad_norm=1.0, moments=moments).step
    optimizer = torch.optim.AdamW(params, lr, fused=True)

    def step() -> None:
        nn.utils.clip_grad_norm_(params, 1.0)
        optimizer.step()

    return step


def time_optimizer(name: str, dtype: torch.dtype, moments: Moments | None) -> float:
    torch.manual_seed(0)
    lengths = WORKLOADS[name]
    params = [torch.zeros(it, dtype=dtype, device=DEVICE, requires_grad=True) for it in lengths]
    # Each step's gradients are at new addresses, so no table of those can be used again.
    memory = [torch.empty(it + 64 * (RUNS + 3), dtype=dtype, device=DEVICE) for it in lengths]
    starts = count(0, 64)

    def new_grads() -> None:
        start = next(starts)
        for param, room in zip(params, memory, strict=True):
            param.grad = room[start : start + len(param)].fill_(1.0)

    ms = median_ms(new_step(params, moments, lr=1e-2), new_grads)
    # With a steady gradient, each of Adam's steps is as long as the learning rate.
    moved = params[-1].float().mean().item() / (-1e-2 * (RUNS + 3))
    if abs(moved - 1) > 0.1:
        raise RuntimeError(f"the weights moved {moved:.2f} times as far as they should")
    return ms


def use_kernwise_layers(model: nn.Module) -> None:
    def norm(self: nn.Module, x: Tensor) -> Tensor:
        return functional.rms_norm(x, self.weight.shape, self.weight, self.variance_epsilon)

    def mlp(self: nn.Module, x: Tensor) -> Tensor:
        return self.down_proj(functional.swiglu(self.gate_proj(x), self.up_proj(x)))

    def loss(logits: Tensor, labels: Tensor, **_: object) -> Tensor:
        following = nn.functional.pad(labels[:, 1:], (0, 1), value=-100)
        return functional.cross_entropy(logits.flatten(0, 1), following.flatten())

    for module in model.modules():
        if forward := {"LlamaRMSNorm": norm, "LlamaMLP": mlp}.get(type(module).__name__):
            module.forward = MethodType(forward, module)
    model.loss_function = loss


def time_llama(attention: str, moments: Moments | None, has_layers: bool) -> str:
    """A model of SmolLM2-135M's shape, in bf16, on 8 by 512 tokens."""
    from transformers import LlamaConfig, LlamaForCausalLM

    torch.manual_seed(0)
    config = LlamaConfig(
        vocab_size=49152,
        hidden_size=576,
        intermediate_size=1536,
        num_hidden_layers=30,
        num_attention_heads=9,
        num_key_value_heads=3,
        tie_word_embeddings=True,
        use_cache=False,
        attn_implementation=attention,
    )
    with torch.device(DEVICE):
        model, ids = LlamaForCausalLM(config).bfloat16(), torch.randint(config.vocab_size, (8, 512))
    if has_layers:
        use_kernwise_layers(model)
    update, losses = new_step(list(model.parameters()), moments, lr=1e-6), []

    def step() -> None:
        loss = model(input_ids=ids, labels=ids).loss
        loss.backward()
        update()
        model.zero_grad()
        losses.append(loss.detach())

    gc.collect()
    torch.accelerator.reset_peak_memory_stats()
    ms, peak = median_ms(step, runs=15), torch.accelerator.max_memory_allocated() / 1e9
    return f"{ms:.1f} ms, peak {peak:.2f} GB, first loss {losses[0].item():.2f}"


def main() -> None:
    names = sys.argv[2].split(",")
    print("workload, weights, moments, ms in PyTorch, ms in kernwise, ratio")
    for name in (name for name in names if name != "llama"):
        for dtype, modes in MODES.items():
            theirs = time_optimizer(name, dtype, None)
            for moments in modes:
                ours = time_optimizer(name, dtype, moments)
                print(name, dtype, moments, f"{theirs:.3f} {ours:.3f} {theirs / ours:.2f}")
    for attention in ["sdpa", "eager"] * ("llama" in names):
        print(f"{attention}, PyTorch:", time_llama(attention, None, has_layers=False))
        print(f"{attention}, kernwise's AdamW:", time_llama(attention, "bf16", has_layers=False))
        print(f"{attention}, and its layers:", time_llama(attention, "bf16", has_layers=True))


if __name__ == "__main__":
    main()
