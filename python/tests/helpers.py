import torch
from torch.nn import Parameter

SHARED_RULES = ["SGD", "Adam", "AdamW", "Adagrad", "RMSprop", "Adafactor", "Muon"]
ALL_RULES = [*SHARED_RULES, "Lion", "Lamb", "Lars", "ScheduleFreeAdamW"]
# With these, each rule has all its moments, and its first step differs from the others.
SETTINGS = {
    "SGD": {"momentum": 0.9, "dampening": 0.5},
    "Adam": {"amsgrad": True},
    "Lars": {"trust_coefficient": 1.0},
    "Adagrad": {"initial_accumulator_value": 0.5},
    "RMSprop": {"momentum": 0.5, "centered": True},
}


def make(module, rule, params, **settings):
    return getattr(module, rule)(params, **{"lr": 0.01, **SETTINGS.get(rule, {}), **settings})


def new_params(device, shapes=((6, 5), (3, 40), (4, 4)), dtype=torch.float32):
    return [Parameter(torch.randn(shape).to(device, dtype)) for shape in shapes]


def copies(params, dtype=None):
    return [Parameter(param.detach().to(dtype=dtype, copy=True)) for param in params]


def give_grads(params, seed):
    """The same values for the same seed, in any type and on any device."""
    generator = torch.Generator().manual_seed(seed)
    for param in params:
        param.grad = torch.randn(param.shape, generator=generator).bfloat16().to(param)


def train(optimizer, params, steps):
    for step in steps:
        give_grads(params, step)
        optimizer.step()


def assert_moved_alike(found, expected, start, tolerance=2e-4):
    """Compares the changes, which an optimizer that did nothing would not pass."""
    for ours, theirs, first in zip(found, expected, start, strict=True):
        ours, theirs, first = (it.detach().double().cpu() for it in (ours, theirs, first))
        assert (ours - theirs).norm() < tolerance * (theirs - first).norm()


def tolerance_of(rule):
    # PyTorch iterates Muon in bf16.
    return 0.05 if rule == "Muon" else 2e-4


def assert_same(found, expected):
    torch.testing.assert_close(found, expected, rtol=0, atol=0)
