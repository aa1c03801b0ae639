"""Notices changes to an optimizer's state through references that the user holds."""

from collections.abc import Mapping
from itertools import chain
from operator import attrgetter, is_

import torch
from torch import Tensor

from .._shards import local


class Snapshot:
    """Which entries and tensors a state has, and where their memory is."""

    def __init__(self, state: Mapping[Tensor, object]) -> None:
        self._items = list(state.values())
        self._entries = [it for it in self._items if isinstance(it, dict)]
        self._values = list(chain.from_iterable(map(dict.values, self._entries)))
        self._tensors = [
            local(it)
            for it in self._values
            if isinstance(it, Tensor) and it.layout is torch.strided
        ]
        self._steps = [it["step"] for it in self._entries if isinstance(it.get("step"), Tensor)]
        self._marks = self._present_marks()

    def _present_marks(self) -> list[int]:
        return [*map(Tensor.data_ptr, self._tensors), *map(attrgetter("_version"), self._steps)]

    def is_current(self, state: Mapping[Tensor, object]) -> bool:
        values = list(chain.from_iterable(map(dict.values, self._entries)))
        return (
            (len(state), len(values)) == (len(self._items), len(self._values))
            and all(map(is_, state.values(), self._items))
            and all(map(is_, values, self._values))
            and self._present_marks() == self._marks
        )
