"""Gradient clipping."""

from collections.abc import Iterable

import torch
from torch import Tensor
from torch.autograd.graph import increment_version

from . import _native
from ._layout import Copies, in_order, order_of, require_dense
from ._shards import PLAIN, common_ranks, is_distributed, local, ranks_of


@torch.compiler.disable
@torch.no_grad()
def clip_grad_norm_(
    parameters: Tensor | Iterable[Tensor],
    max_norm: float,
    norm_type: float | str = 2.0,
    error_if_nonfinite: bool = False,
    foreach: bool | None = None,
) -> Tensor:
    """Scales the gradients in place as PyTorch's function does, and returns their norm.

    The norm is float32 for gradients of 16 bits too. Only `error_if_nonfinite` waits for the GPU,
    and `foreach` has no effect. An optimizer's `max_grad_norm` does the same with one pass less.
    """
    params = [parameters] if isinstance(parameters, Tensor) else list(parameters)
    grads = [grad for param in params if (grad := param.grad) is not None]
    # A rank without gradients must still take part.
    ranks = common_ranks(param for param in params if type(param) not in PLAIN)
    if not grads and ranks is None:
        return torch.tensor(0.0)

    copies, first = Copies(), (grads or params)[0]
    flat = (grads, lambda grad: _flat(grad, copies))
    dtype = torch.float64 if first.dtype is torch.float64 else torch.float32
    norm = torch.empty((), dtype=dtype, device=local(first).device)
    sharding = (ranks, [ranks_of(grad) is None for grad in grads]) if ranks else None
    if error_if_nonfinite:
        _native.clip(norm, flat, None, float(norm_type), sharding)
        if not norm.isfinite():
            raise RuntimeError(
                f"the gradients' norm is non-finite ({norm.item()}), so they were not clipped; "
                "find the cause, or pass `error_if_nonfinite=False`"
            )
    _native.clip(norm, flat, float(max_norm), float(norm_type), sharding)
    copies.write_back()
    increment_version(grads)
    return norm


def _flat(grad: Tensor, copies: Copies) -> Tensor:
    require_dense(grad, "gradients")
    if is_distributed(grad) and any(it.is_partial() for it in grad.placements):
        raise NotImplementedError(
            "kernwise does not support clipping a `Partial` gradient in place; "
            "use an optimizer's `max_grad_norm`"
        )
    return copies.flat(in_order(grad, order_of(local(grad))))
