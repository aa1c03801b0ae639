"""Checks the `finetune` example against PyTorch in f32, on the same batches of a text.

    cargo build --release -p finetune
    python tests/real_models/finetune.py docs/language.md

It compares the first losses, and has `transformers` load the saved model. Needs torch and
transformers.
"""

import argparse
import csv
import subprocess
import sys
import tempfile
from pathlib import Path

import torch
from torch.nn import functional
from transformers import AutoModelForCausalLM, PreTrainedModel, PreTrainedTokenizerFast

STEPS, BATCH, LENGTH, RATE = 20, 2, 64, 1e-4
TOLERANCE = 1e-3
# As in `examples/finetune/src/text.rs`.
STRIDE = 2**61 - 1


def batch_loss(model: PreTrainedModel, tokens: torch.Tensor, step: int) -> torch.Tensor:
    count = (len(tokens) - 1) // LENGTH
    starts = [at * STRIDE % count * LENGTH for at in range(step * BATCH, (step + 1) * BATCH)]
    batch = torch.stack([tokens[start : start + LENGTH + 1] for start in starts])
    logits = model(input_ids=batch[:, :-1]).logits
    return functional.cross_entropy(logits.flatten(0, 1), batch[:, 1:].flatten())


def train(model: PreTrainedModel, tokens: torch.Tensor) -> list[float]:
    """Each step's loss."""
    optimizer, losses = torch.optim.AdamW(model.parameters(), RATE), []
    for step in range(STEPS):
        loss = batch_loss(model, tokens, step)
        loss.backward()
        torch.nn.utils.clip_grad_norm_(model.parameters(), 1.0)
        optimizer.step()
        optimizer.zero_grad()
        losses.append(loss.item())
    return losses


def main() -> int:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    parser.add_argument("text", type=Path)
    parser.add_argument("--model", default="HuggingFaceTB/SmolLM2-135M-Instruct")
    parser.add_argument("--device", default="cpu", choices=["cpu", "cuda"])
    parser.add_argument("--example", default="target/release/finetune")
    options = parser.parse_args()

    with tempfile.TemporaryDirectory() as out:
        command = [options.example, options.text, f"--model={options.model}", f"--out={out}"]
        command += [f"--device={options.device}", "--dtype=f32", f"--steps={STEPS}"]
        command += [f"--batch={BATCH}", f"--length={LENGTH}", f"--lr={RATE}"]
        subprocess.run([*command, "--schedule=constant", "--warm-up=0"], check=True)
        log = csv.DictReader(Path(out, "log.csv").read_text().splitlines())
        found = [float(row["loss"]) for row in log]
        tokenizer = PreTrainedTokenizerFast.from_pretrained(out)
        saved = AutoModelForCausalLM.from_pretrained(out).to(options.device)

    ids = tokenizer.encode(options.text.read_text("utf-8-sig"), add_special_tokens=False)
    tokens = torch.tensor(ids, device=options.device)
    model = AutoModelForCausalLM.from_pretrained(options.model, dtype=torch.float32)
    expected = train(model.to(options.device), tokens)
    gap = max(abs(ours - theirs) for ours, theirs in zip(found, expected, strict=True))
    ours, theirs = (batch_loss(it, tokens, STEPS).item() for it in (saved, model))
    print(f"PyTorch goes from {expected[0]:.4f} to {expected[-1]:.4f}, at most {gap:.1e} away")
    print(f"on the next batch the saved model gives {ours:.5f}, and PyTorch's {theirs:.5f}")
    return 0 if gap <= TOLERANCE and abs(ours - theirs) <= TOLERANCE else 1


if __name__ == "__main__":
    sys.exit(main())
