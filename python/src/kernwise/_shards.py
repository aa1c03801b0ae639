"""The `DTensor`s of FSDP2 and tensor parallelism, of which each rank has a part."""

from collections.abc import Iterable
from dataclasses import dataclass
from math import prod
from typing import TYPE_CHECKING, TypeGuard

import torch
from torch import Tensor, distributed

if TYPE_CHECKING:
    from torch.distributed.tensor import DTensor

PLAIN = (Tensor, torch.nn.Parameter)


def is_distributed(tensor: Tensor) -> TypeGuard["DTensor"]:
    # Some builds of PyTorch cannot import DTensor, and the others are slow to.
    if type(tensor) in PLAIN or not distributed.is_available():
        return False
    from torch.distributed.tensor import DTensor

    return isinstance(tensor, DTensor)


def local(tensor: Tensor) -> Tensor:
    """This rank's part, which shares the tensor's memory. Gradients must be off."""
    return tensor.to_local() if is_distributed(tensor) else tensor


def placed_like(tensor: Tensor, other: Tensor) -> Tensor:
    """`tensor` cut as `other` is. That adds up a gradient of which each rank has only a term."""
    if is_distributed(tensor) and is_distributed(other) and tensor.placements != other.placements:
        return tensor.redistribute(placements=other.placements)
    return tensor


@dataclass(frozen=True)
class Ranks:
    """The ranks among which a tensor is cut, as a group for each of the mesh's axes that do so."""

    groups: tuple["distributed.ProcessGroup", ...]

    @property
    def count(self) -> int:
        return prod(group.size() for group in self.groups)

    @property
    def rank(self) -> int:
        rank = 0
        for group in self.groups:
            rank = rank * group.size() + group.rank()
        return rank

    def all_reduce(self, tensor: Tensor) -> None:
        for group in self.groups:
            distributed.all_reduce(tensor, group=group)


def ranks_of(tensor: Tensor) -> Ranks | None:
    """`None` for a tensor that this rank has all of."""
    if not is_distributed(tensor):
        return None
    mesh = tensor.device_mesh
    axes = [
        at for at, it in enumerate(tensor.placements) if not it.is_replicate() and mesh.size(at) > 1
    ]
    return Ranks(tuple(map(mesh.get_group, axes))) if axes else None


def common_ranks(tensors: Iterable[Tensor]) -> Ranks | None:
    """The ranks over which the norm of these tensors is summed."""
    found = set(map(ranks_of, tensors)) - {None}
    if len(found) > 1:
        raise NotImplementedError(
            "kernwise does not support one norm of tensors that are sharded over different ranks; "
            "use torch.nn.utils.clip_grad_norm_"
        )
    return next(iter(found), None)
