"""Checks the `step` example against PyTorch in f64, on a pretrained model's real gradients.

    cargo build --release --example step
    python tests/real_models/check.py gpt2 --devices cpu,wgpu

Needs torch, safetensors and huggingface_hub; gpt2 also needs transformers, and resnet18 needs
torchvision and scikit-image.
"""

import argparse
import re
import subprocess
import sys
import tempfile
from pathlib import Path

import torch
from safetensors.torch import load_file, save_file

Tensors = dict[str, torch.Tensor]

REPOSITORIES = {"gpt2": "openai-community/gpt2", "resnet18": "timm/resnet18.a1_in1k"}
STEPS = 10
TOLERANCE = 1e-6
TEXT = (
    "A lighthouse keeper trims the wick at dusk, winds the clockwork that turns the lens, and "
    "writes the weather in a log. Ships that pass in the night know the coast by its rhythm."
)


def gpt2_gradients(weights: Tensors) -> Tensors:
    from transformers import AutoTokenizer, GPT2Config, GPT2LMHeadModel

    model = GPT2LMHeadModel(GPT2Config()).eval()
    body = model.transformer
    body.load_state_dict({name: weights[name] for name in body.state_dict()})
    tokens = AutoTokenizer.from_pretrained(REPOSITORIES["gpt2"])(TEXT, return_tensors="pt")
    model(tokens.input_ids, labels=tokens.input_ids).loss.backward()
    return {name: weight.grad for name, weight in body.named_parameters()}


def resnet18_gradients(weights: Tensors) -> Tensors:
    from skimage import data
    from torchvision.models import ResNet18_Weights, resnet18

    model = resnet18().eval()
    model.load_state_dict(weights)
    prepare = ResNet18_Weights.DEFAULT.transforms()
    photos = [prepare(torch.from_numpy(it).permute(2, 0, 1)) for it in (data.cat(), data.coffee())]
    tabby_and_espresso = torch.tensor([281, 967])
    torch.nn.functional.cross_entropy(model(torch.stack(photos)), tabby_and_espresso).backward()
    return {name: weight.grad for name, weight in model.named_parameters()}


def reference(weights: Tensors, gradients: Tensors) -> tuple[Tensors, float]:
    """The weights after the steps, and the gradients' norm."""
    trained = {name: weights[name].double() for name in gradients}
    for name, weight in trained.items():
        weight.grad = gradients[name].double()
    norm = torch.nn.utils.clip_grad_norm_(trained.values(), 1.0).item()
    optimizer = torch.optim.AdamW(trained.values())
    for _ in range(STEPS):
        optimizer.step()
    return trained, norm


def distance(first: Tensors, second: Tensors) -> float:
    """The L2 distance over the tensors of `second`."""
    return (
        sum((first[name].double() - it).square().sum().item() for name, it in second.items()) ** 0.5
    )


def main() -> int:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    parser.add_argument("model", choices=REPOSITORIES)
    parser.add_argument("--devices", default="cpu")
    parser.add_argument("--example", default="target/release/examples/step")
    parser.add_argument("--weights", help="the model's safetensors file (default: download it)")
    options = parser.parse_args()
    if options.weights is None:
        from huggingface_hub import hf_hub_download

        options.weights = hf_hub_download(REPOSITORIES[options.model], "model.safetensors")

    weights = load_file(options.weights)
    backward = gpt2_gradients if options.model == "gpt2" else resnet18_gradients
    gradients = {name: gradient.contiguous() for name, gradient in backward(weights).items()}
    expected, norm = reference(weights, gradients)
    size = sum(weight.square().sum().item() for weight in expected.values()) ** 0.5
    moved = distance(weights, expected) / size
    print(f"PyTorch: norm {norm}; the steps move the weights by {moved:.1e}")

    passed = True
    with tempfile.TemporaryDirectory() as folder:
        gradients_file, output_file = Path(folder, "gradients"), Path(folder, "output")
        save_file(gradients, gradients_file)
        for device in options.devices.split(","):
            command = [options.example, options.weights, gradients_file, output_file]
            command += ["--device", device, "--steps", str(STEPS)]
            printed = subprocess.run(command, check=True, stdout=subprocess.PIPE, text=True).stdout
            found = load_file(output_file)
            weight_error = distance(found, expected) / size
            norm_error = abs(float(re.search(r"norm: (\S+)", printed)[1]) / norm - 1)
            others_kept = all(
                found[name].equal(weights[name]) for name in weights.keys() - gradients
            )
            agrees = others_kept and weight_error <= TOLERANCE and norm_error <= TOLERANCE
            verdict = "ok" if agrees else "FAILED"
            print(
                f"\n{printed}errors: weights {weight_error:.1e}, norm {norm_error:.1e}: {verdict}"
            )
            passed &= agrees
    return 0 if passed else 1


if __name__ == "__main__":
    sys.exit(main())
