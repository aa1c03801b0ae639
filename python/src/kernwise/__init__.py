"""Fused optimizers, gradient clipping and layers for PyTorch, on the CPU and CUDA."""

from . import nn, optim
from ._clip import clip_grad_norm_

__all__ = ["clip_grad_norm_", "nn", "optim"]
