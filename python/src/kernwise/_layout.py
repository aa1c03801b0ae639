"""Tensors of any strides, as the runs of consecutive elements that a launch on a list takes."""

import torch
from torch import Tensor

from ._shards import local

# The axes from the outermost in memory to the innermost, or None if they are in that order already.
Order = tuple[int, ...] | None


def require_dense(tensor: Tensor, what: str) -> None:
    if tensor.layout is not torch.strided or tensor.is_nested:
        raise NotImplementedError(
            f"kernwise does not support sparse or nested {what}; use dense ones"
        )


def order_of(tensor: Tensor) -> Order:
    if tensor.is_contiguous():
        return None
    return tuple(sorted(range(tensor.ndim), key=tensor.stride, reverse=True))


def in_order(tensor: Tensor, order: Order) -> Tensor:
    """A view of this rank's part, which is contiguous if it lies in memory in that `order`."""
    return local(tensor) if order is None else local(tensor).permute(order)


def flat(tensor: Tensor) -> Tensor:
    """The tensor, or a copy unless it is contiguous and aligned. A mapped file's may not be."""
    if tensor.is_contiguous() and not tensor.is_neg() and tensor.data_ptr() % tensor.itemsize == 0:
        return tensor
    return tensor.clone(memory_format=torch.contiguous_format)


class Copies:
    """The `flat` forms of tensors that are to be written."""

    def __init__(self) -> None:
        self._pairs: list[tuple[Tensor, Tensor]] = []

    def flat(self, tensor: Tensor) -> Tensor:
        if (copy := flat(tensor)) is not tensor:
            axes = zip(tensor.shape, tensor.stride(), strict=True)
            if any(length > 1 and stride == 0 for length, stride in axes):
                raise ValueError("cannot write to a tensor whose elements share memory; `clone` it")
            self._pairs.append((tensor, copy))
        return copy

    def write_back(self) -> None:
        for tensor, copy in self._pairs:
            tensor.copy_(copy)
