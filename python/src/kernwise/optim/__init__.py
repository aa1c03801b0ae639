"""Optimizers with PyTorch's interface, each step of which is a few fused kernels."""

from ._optimizer import Moments, Optimizer
from ._other_rules import Lamb, Lars, Lion, ScheduleFreeAdamW
from ._torch_rules import SGD, Adafactor, Adagrad, Adam, AdamW, Muon, RMSprop

__all__ = [
    "SGD",
    "Adafactor",
    "Adagrad",
    "Adam",
    "AdamW",
    "Lamb",
    "Lars",
    "Lion",
    "Moments",
    "Muon",
    "Optimizer",
    "RMSprop",
    "ScheduleFreeAdamW",
]
