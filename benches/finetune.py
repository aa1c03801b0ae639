"""Times a training step of the `finetune` example, with kernwise, in candle alone and in PyTorch.

    cargo build --release -p finetune --features candle-cuda
    python3 benches/finetune.py cuda target/finetune

It writes a model of SmolLM2-135M's shape with random weights, and a text, into that folder.
"""

import argparse
import csv
import shutil
import statistics
import subprocess
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path

import torch
from tokenizers import Tokenizer, models, pre_tokenizers
from transformers import LlamaConfig, LlamaForCausalLM

CONFIG = LlamaConfig(
    vocab_size=49152,
    hidden_size=576,
    intermediate_size=1536,
    num_hidden_layers=30,
    num_attention_heads=9,
    num_key_value_heads=3,
    tie_word_embeddings=True,
    use_cache=False,
)
# Each device's storage type, sequences in a batch, tokens in a sequence, and steps.
SETTINGS = {"cuda": (torch.bfloat16, 8, 512, 20), "cpu": (torch.float32, 2, 128, 6)}
WARM_UP = 2


def write_inputs(folder: Path) -> None:
    """Each word of the text is a token's number."""
    LlamaForCausalLM(CONFIG).save_pretrained(folder / "model")
    words = {str(number): number for number in range(CONFIG.vocab_size)}
    tokenizer = Tokenizer(models.WordLevel(words, unk_token="0"))
    tokenizer.pre_tokenizer = pre_tokenizers.WhitespaceSplit()
    tokenizer.save(str(folder / "model/tokenizer.json"))
    tokens = torch.randint(CONFIG.vocab_size, (100_000,)).tolist()
    (folder / "text.txt").write_text(" ".join(map(str, tokens)))


def example(program: str, folder: Path, device: str, *flags: str) -> list[float]:
    """The milliseconds of each step."""
    _, batch, length, steps = SETTINGS[device]
    out = folder / "out"
    command = [program, str(folder / "text.txt"), f"--model={folder / 'model'}", f"--out={out}"]
    command += [f"--device={device}", f"--batch={batch}", f"--length={length}", f"--steps={steps}"]
    subprocess.run([*command, *flags], check=True, stdout=subprocess.DEVNULL)
    log = (out / "log.csv").read_text().splitlines()
    shutil.rmtree(out)
    return [float(row["ms"]) for row in csv.DictReader(log)]


def pytorch(folder: Path, device: str, attention: str) -> list[float]:
    """The milliseconds of each step."""
    dtype, batch, length, steps = SETTINGS[device]
    model = LlamaForCausalLM.from_pretrained(folder / "model", attn_implementation=attention)
    model.to(device, dtype).train()
    optimizer, times = torch.optim.AdamW(model.parameters(), 1e-4, fused=True), []
    for _ in range(steps):
        start = time.perf_counter()
        tokens = torch.randint(CONFIG.vocab_size, (batch, length)).to(device)
        loss = model(input_ids=tokens, labels=tokens).loss
        loss.backward()
        torch.nn.utils.clip_grad_norm_(model.parameters(), 1.0)
        optimizer.step()
        optimizer.zero_grad()
        loss.item()
        times.append((time.perf_counter() - start) * 1e3)
    return times


def with_peak(run: Callable[[], list[float]]) -> tuple[list[float], int]:
    """What `run` gives, and the most bytes by which the GPU's free memory fell meanwhile."""
    torch.cuda.empty_cache()
    least = before = torch.cuda.mem_get_info()[0]
    with ThreadPoolExecutor() as pool:
        running = pool.submit(run)
        while not running.done():
            least = min(least, torch.cuda.mem_get_info()[0])
            time.sleep(0.02)
    return running.result(), before - least


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    parser.add_argument("device", choices=SETTINGS)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--example", default="target/release/finetune")
    options = parser.parse_args()
    folder, device = options.folder, options.device
    write_inputs(folder)

    runs = {
        "kernwise": partial(example, options.example, folder, device),
        "candle alone": partial(example, options.example, folder, device, "--candle-alone"),
        "PyTorch, plain attention": partial(pytorch, folder, device, "eager"),
        "PyTorch, sdpa": partial(pytorch, folder, device, "sdpa"),
    }
    for name, run in runs.items():
        times, peak = with_peak(run) if device == "cuda" else (run(), 0)
        memory = f", {peak / 1e9:.1f} GB" if peak else ""
        print(f"{name}: {statistics.median(times[WARM_UP:]):.1f} ms{memory}", flush=True)


if __name__ == "__main__":
    main()
