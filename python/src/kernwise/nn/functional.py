"""Layers with the arguments of `torch.nn.functional`'s, each a fused kernel both ways."""

import math
from collections.abc import Sequence

import torch
from torch import Tensor

from .. import _native

__all__ = ["cross_entropy", "layer_norm", "rms_norm", "swiglu"]


def rms_norm(
    input: Tensor,
    normalized_shape: Sequence[int],
    weight: Tensor | None = None,
    eps: float | None = None,
) -> Tensor:
    """`input / sqrt(mean(input²) + eps) * weight`, over the last axes."""
    rows = _rows(input, normalized_shape)
    weight = _row_of("weight", weight, normalized_shape, rows, default=1.0)
    eps = torch.finfo(_computed(input)).eps if eps is None else eps
    return _shaped_as(input, _native.rms_norm(rows, weight, eps, dtype=input.dtype))


def layer_norm(
    input: Tensor,
    normalized_shape: Sequence[int],
    weight: Tensor | None = None,
    bias: Tensor | None = None,
    eps: float = 1e-5,
) -> Tensor:
    """`(input - mean) / sqrt(variance + eps) * weight + bias`, over the last axes."""
    rows = _rows(input, normalized_shape)
    weight = _row_of("weight", weight, normalized_shape, rows, default=1.0)
    bias = _row_of("bias", bias, normalized_shape, rows, default=0.0)
    return _shaped_as(input, _native.layer_norm(rows, weight, bias, eps, dtype=input.dtype))


def cross_entropy(
    input: Tensor,
    target: Tensor,
    weight: None = None,
    *,
    ignore_index: int = -100,
    reduction: str = "mean",
    label_smoothing: float = 0.0,
) -> Tensor:
    """The loss of logits, whose classes are on axis 1, against class indices.

    It computes in float32, so 16-bit logits need no copy. An index out of range gives NaN.
    """
    if weight is not None or target.is_floating_point():
        raise NotImplementedError(
            "kernwise does not support class weights or probabilities as targets; "
            "use torch.nn.functional.cross_entropy"
        )
    if reduction not in ("none", "sum", "mean"):
        raise ValueError(f"`reduction` is {reduction!r}; pass 'none', 'sum' or 'mean'")
    if not 0.0 <= label_smoothing <= 1.0:
        raise ValueError(f"`label_smoothing` is {label_smoothing}; it must be between 0 and 1")
    rows = input.movedim(1, -1) if input.ndim > 2 else input
    if target.shape != rows.shape[:-1]:
        raise ValueError(
            f"`target` has the shape {list(target.shape)}; with logits of {list(input.shape)}, "
            f"pass {list(rows.shape[:-1])}"
        )
    loss = _native.cross_entropy(
        rows, target, ignore_index, label_smoothing, dtype=_computed(input)
    )
    if reduction == "sum":
        loss = loss.sum()
    elif reduction == "mean":
        loss = loss.sum() / (target.long() != ignore_index).sum()
    return loss if torch.is_autocast_enabled(input.device.type) else loss.to(input.dtype)


def swiglu(gate: Tensor, up: Tensor) -> Tensor:
    """`silu(gate) * up`. The two broadcast."""
    return _native.swiglu(gate, up)


def _computed(input: Tensor) -> torch.dtype:
    return torch.float64 if input.dtype is torch.float64 else torch.float32


def _rows(input: Tensor, shape: Sequence[int]) -> Tensor:
    if not shape or input.shape[-len(shape) :] != tuple(shape):
        raise ValueError(
            f"`input` has the shape {list(input.shape)}, which does not end with {list(shape)}; "
            "pass its last axes as `normalized_shape`"
        )
    return input if len(shape) == 1 else input.flatten(-len(shape))


def _row_of(
    name: str, tensor: Tensor | None, shape: Sequence[int], rows: Tensor, default: float
) -> Tensor:
    if tensor is None:
        return rows.new_full([math.prod(shape)], default)
    if tensor.shape != tuple(shape):
        raise ValueError(f"`{name}` has the shape {list(tensor.shape)}; pass one of {list(shape)}")
    return tensor if len(shape) == 1 else tensor.flatten()


def _shaped_as(input: Tensor, rows: Tensor) -> Tensor:
    return rows if rows.ndim == input.ndim else rows.view(input.shape)
