"""The native optimizer for one arrangement of the parameters, and the tensors that it is given."""

from collections.abc import Sequence
from functools import cached_property, partial
from typing import Any

from torch import Tensor
from torch.autograd.graph import increment_version

from .. import _native
from .._layout import Copies, flat, in_order, require_dense
from .._shards import Ranks, common_ranks, placed_like
from ._store import Slot, Store

Group = dict[str, Any]
# `GradScaler`'s scale if the gradients still have it, and whether it found any that is not finite.
Scaling = tuple[Tensor | None, Tensor]


class Stepper:
    """Once it is closed, all its state is in `state`. So any change just makes a new one."""

    def __init__(
        self, rule: _native.Rule, slots: Sequence[Slot], groups: int, store: Store, weights: Tensor
    ) -> None:
        self.params = [slot.param for slot in slots]
        self._slots, self.store = slots, store
        self._native = _native.Optimizer(rule, slots, groups, store, weights)

    def step(
        self, groups: Sequence[Group], max_norm: float | None, scaling: Scaling | None
    ) -> _native.Step:
        copies, ranks = Copies(), None if max_norm is None else self._ranks
        flatten = partial(self._flatten, copies)
        with self.store.in_use():
            step, written = self._native.step(groups, flatten, max_norm, scaling, ranks)
        copies.write_back()
        increment_version(written)
        return step

    def average(self, groups: Sequence[Group], weights: Sequence[Tensor | None]) -> None:
        """Gives schedule-free AdamW's average to each slot that has a copy of its `weights`."""
        copies = Copies()
        with self.store.in_use():
            self._native.average(groups, weights, partial(self._flatten, copies))
        copies.write_back()
        increment_version(self.params)

    def close(self) -> None:
        self.store.record(self._native.progress())

    @cached_property
    def _ranks(self) -> Ranks | None:
        return common_ranks(self.params)

    def _flatten(self, copies: Copies, at: int, grad: Tensor) -> tuple[Tensor, Tensor]:
        require_dense(grad, "gradients")
        param, order = self._slots[at].param, self._slots[at].order
        return copies.flat(in_order(param, order)), flat(in_order(placed_like(grad, param), order))
