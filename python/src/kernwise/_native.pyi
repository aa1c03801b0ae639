from collections.abc import Callable, Mapping, Sequence
from typing import final

import torch
from torch import Tensor

from ._shards import Ranks
from .optim._store import Slot, Store

_Group = Mapping[str, object]
_Flatten = Callable[[int, Tensor], tuple[Tensor, Tensor]]

@final
class Rule:
    def __new__(cls, name: str) -> Rule: ...
    def check(self, group: _Group) -> None: ...
    def encode(self, key: str, codes: Tensor, scales: Tensor, values: Tensor) -> None: ...

@final
class Step:
    def report(self) -> tuple[float | None, bool]: ...

@final
class Optimizer:
    def __new__(
        cls, rule: Rule, slots: Sequence[Slot], groups: int, store: Store, weights: Tensor
    ) -> Optimizer: ...
    def step(
        self,
        groups: Sequence[_Group],
        flatten: _Flatten,
        max_norm: float | None,
        scaling: tuple[Tensor | None, Tensor] | None,
        ranks: Ranks | None,
    ) -> tuple[Step, list[Tensor]]: ...
    def average(
        self, groups: Sequence[_Group], copies: Sequence[Tensor | None], flatten: _Flatten
    ) -> None: ...
    def progress(self) -> dict[str, tuple[int, list[str], list[tuple[str, float]]]]: ...

def decode(values: Tensor, codes: Tensor, scales: Tensor) -> None: ...
def clip(
    norm: Tensor,
    grads: tuple[Sequence[Tensor], Callable[[Tensor], Tensor]],
    max_norm: float | None,
    power: float,
    sharding: tuple[Ranks, Sequence[bool]] | None,
) -> None: ...
def rms_norm(input: Tensor, weight: Tensor, eps: float, *, dtype: torch.dtype) -> Tensor: ...
def layer_norm(
    input: Tensor, weight: Tensor, bias: Tensor, eps: float, *, dtype: torch.dtype
) -> Tensor: ...
def cross_entropy(
    input: Tensor, target: Tensor, ignore_index: int, label_smoothing: float, *, dtype: torch.dtype
) -> Tensor: ...
def swiglu(gate: Tensor, up: Tensor) -> Tensor: ...
