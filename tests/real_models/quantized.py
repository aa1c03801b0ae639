"""Compares the held-out loss after training with 8-bit moments and with f32 ones.

    cargo build --release -p finetune
    python tests/real_models/quantized.py pretrained target/quantized   # or scratch

The `finetune` example trains on nine tenths of Python's reference manual, and `transformers` takes
the loss on the rest. A run that is already in the folder is kept. Needs torch and transformers.
"""

import argparse
import subprocess
import sys
from pathlib import Path
from pydoc_data.topics import topics

import torch
from tokenizers import Tokenizer, models, pre_tokenizers
from transformers import AutoModelForCausalLM, LlamaConfig, LlamaForCausalLM

LENGTH, TOLERANCE = 128, 0.01
OPTIONS = {
    "pretrained": ["--steps=300", "--batch=1"],
    "scratch": ["--steps=1500", "--batch=8", "--lr=3e-3"],
}


def write_small_model(folder: Path) -> None:
    """A decoder of two layers over bytes, with random weights."""
    torch.manual_seed(0)
    config = LlamaConfig(
        vocab_size=256,
        hidden_size=64,
        intermediate_size=192,
        num_hidden_layers=2,
        num_attention_heads=4,
    )
    LlamaForCausalLM(config).save_pretrained(folder)
    alphabet = sorted(pre_tokenizers.ByteLevel.alphabet())
    tokenizer = Tokenizer(models.BPE({byte: at for at, byte in enumerate(alphabet)}, []))
    tokenizer.pre_tokenizer = pre_tokenizers.ByteLevel(add_prefix_space=False)
    tokenizer.save(str(folder / "tokenizer.json"))


@torch.no_grad()
def loss_on(text: str, folder: Path) -> float:
    tokenizer = Tokenizer.from_file(str(folder / "tokenizer.json"))
    tokens = torch.tensor(tokenizer.encode(text, add_special_tokens=False).ids)
    rows = tokens[: len(tokens) // LENGTH * LENGTH].view(-1, 1, LENGTH)
    model = AutoModelForCausalLM.from_pretrained(folder, dtype=torch.float32)
    return torch.stack([model(input_ids=row, labels=row).loss for row in rows]).mean().item()


def main() -> int:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    parser.add_argument("start", choices=OPTIONS)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--example", default="target/release/finetune")
    options = parser.parse_args()

    folder = options.folder / options.start
    folder.mkdir(parents=True, exist_ok=True)
    paragraphs = dict.fromkeys(part for topic in topics.values() for part in topic.split("\n\n"))
    text = "\n\n".join(paragraphs)
    cut = len(text) * 9 // 10
    (folder / "train.txt").write_text(text[:cut], "utf-8")
    command = [options.example, folder / "train.txt", "--device=cpu", f"--length={LENGTH}"]
    command += [*OPTIONS[options.start], "--save-every=9999"]
    if options.start == "scratch":
        write_small_model(folder / "model")
        command.append(f"--model={folder / 'model'}")

    losses = {}
    for moments in ["f32", "8bit"]:
        out = folder / moments
        if not (out / "model.safetensors").exists():
            subprocess.run([*command, f"--moments={moments}", f"--out={out}"], check=True)
        losses[moments] = loss_on(text[cut:], out)
        print(f"with {moments} moments the held-out loss is {losses[moments]:.4f}")
    return 0 if abs(losses["8bit"] / losses["f32"] - 1) <= TOLERANCE else 1


if __name__ == "__main__":
    sys.exit(main())
