"""The tensors of `optimizer.state`, which the native optimizer updates in place.

Beside PyTorch's keys, an entry may have those with a colon: an 8-bit moment's `:codes` and
`:scales` in place of its values, and the `low_part:` of 16-bit weights. The native optimizer keeps
"step" and a rule's scalars on its device, so here they are only as new as the last `record`.
"""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass

import torch
from torch import Tensor

from .. import _native
from .._layout import Order, in_order, order_of
from .._shards import is_distributed, local
from ._snapshot import Snapshot

Entry = dict[str, Tensor]
State = defaultdict[Tensor, Entry]
Progress = tuple[int, list[str], list[tuple[str, float]]]
Keys = tuple[str, ...]
# The elements that share a scale in an 8-bit moment.
BLOCK = 16


@dataclass(slots=True)
class Slot:
    """A parameter as the native optimizer knows it."""

    param: Tensor
    name: str
    group: int
    moments: str
    is_replicated: bool
    # For a rule that needs it. Any other sees the weights and their state as flat, in `order`.
    shape: Sequence[int] | None
    order: Order


def order_for(param: Tensor, entry: Entry) -> Order:
    """That of the weights, unless the state has 8-bit blocks, which must keep their elements."""
    codes = (tensor for key, tensor in entry.items() if key.endswith(":codes"))
    return None if is_distributed(param) else order_of(next(codes, param))


def low_part_key(param: Tensor) -> str:
    """It names the weights' type, since a low part means nothing beside those of another."""
    return f"low_part:{str(param.dtype).removeprefix('torch.')}"


@torch.no_grad()
def decoded(entry: Entry, key: str) -> Tensor:
    """The values of an 8-bit moment."""
    codes = entry[f"{key}:codes"]
    values, order = torch.empty_like(codes, dtype=torch.float32), order_of(local(codes))
    _native.decode(in_order(values, order), in_order(codes, order), entry[f"{key}:scales"])
    return values


def _number(value: float) -> Tensor:
    return torch.tensor(value, dtype=torch.float32, device="cpu")


def _is_number(value: object) -> bool:
    return isinstance(value, Tensor) and value.ndim == 0 and value.is_cpu


@dataclass(slots=True)
class _Start:
    """A parameter's entry as the native optimizer took it over, and the moments added since."""

    entry: Entry
    step: Tensor
    steps: int
    new_moments: list[str]


class Store:
    """Gives the native optimizer what `state` has, or else new zeros that it puts there."""

    def __init__(
        self, state: State, slots: Sequence[Slot], rule: _native.Rule, moments: Keys
    ) -> None:
        self._state, self._rule, self._moments = state, rule, moments
        self._slots = {slot.name: slot for slot in slots}
        self._starts: dict[str, _Start] = {}
        self._snapshot: Snapshot | None = None

    @contextmanager
    def in_use(self) -> Iterator[None]:
        """Wraps a native call, after which the state is noted again if it has gained tensors."""
        try:
            yield
        finally:
            self._snapshot = self._snapshot or Snapshot(self._state)

    def is_edited(self) -> bool:
        """Whether the state has other entries, tensors or memory than the native optimizer uses."""
        return self._snapshot is not None and not self._snapshot.is_current(self._state)

    @torch.inference_mode(False)
    def progress(self, name: str) -> Progress:
        entry = self._state[self._slots[name].param]
        moments = [
            key for key in self._moments if entry.get(key) is not None or f"{key}:codes" in entry
        ]
        # PyTorch counts no steps for SGD and Muon, where all that matters is whether there was one.
        steps = int(entry.get("step", 1 if moments else 0))
        entry["step"] = _number(steps)
        self._starts[name], self._snapshot = _Start(entry, entry["step"], steps, []), None
        scalars = [(key, float(it)) for key, it in entry.items() if _is_number(it)]
        return steps, moments if steps else [], scalars

    @torch.inference_mode(False)
    def record(self, all_progress: Mapping[str, Progress]) -> None:
        """Writes the counts and scalars to `state`, and drops new moments that no step updated."""
        for name, start in self._starts.items():
            param, entry = self._slots[name].param, start.entry
            # What the user has replaced or removed meanwhile stays so.
            if (
                self._state.get(param) is not entry
                or entry.get("step") is not start.step
                or start.step != start.steps
            ):
                continue
            steps, moments, scalars = all_progress.get(name, (start.steps, [], []))
            unused = set(start.new_moments) - set(moments)
            for key in [key for key in entry if key.partition(":")[0] in unused]:
                del entry[key]
            entry.update((key, _number(value)) for key, value in scalars)
            start.step.fill_(steps)
            # As in PyTorch, a parameter that has taken no step has no entry.
            if steps == 0 and entry.keys() <= {"step", low_part_key(param), *dict(scalars)}:
                del self._state[param]

    @torch.inference_mode(False)
    @torch.no_grad()
    def tensor(self, name: str, key: str, shape: Sequence[int], dtype: torch.dtype) -> Tensor:
        slot, self._snapshot = self._slots[name], None
        entry = self._state[slot.param]
        if key.endswith(":scales"):
            return self._kept(slot, key, shape, dtype)
        if key == "low_part":
            return self._kept(slot, low_part_key(slot.param), None, dtype)
        if entry.get(key) is None and f"{key}:codes" not in entry:
            self._starts[name].new_moments.append(key)
        if dtype is torch.uint8:
            return self._codes(slot, key)
        if f"{key}:codes" in entry:
            entry.setdefault(key, decoded(entry, key))
            del entry[f"{key}:codes"], entry[f"{key}:scales"]
        is_factor = slot.shape is not None and list(slot.shape) != shape
        return self._kept(slot, key, shape if is_factor else None, dtype)

    def _codes(self, slot: Slot, key: str) -> Tensor:
        """A moment's codes, which take the place of any values that have been loaded or set."""
        entry = self._state[slot.param]
        codes = self._kept(slot, f"{key}:codes", None, torch.uint8)
        if entry.get(key) is not None:
            scales = self._kept(slot, f"{key}:scales", [-(codes.numel() // -BLOCK)], torch.uint8)
            self._rule.encode(key, codes, scales, self._kept(slot, key, None, torch.float32))
            del entry[key]
        return codes

    def _kept(
        self, slot: Slot, key: str, shape: Sequence[int] | None, dtype: torch.dtype
    ) -> Tensor:
        """The entry's tensor, converted if it must be. Without a `shape` it is like the weights."""
        entry, weights = self._state[slot.param], local(slot.param)
        order, wanted = (slot.order, weights.shape) if shape is None else (None, tuple(shape))
        old = entry.get(key)
        if old is not None:
            if local(old).shape != wanted:
                raise ValueError(
                    f"`{key}` of {slot.name} has the shape {list(local(old).shape)}, where "
                    f"{list(wanted)} is needed; load a state that is of this model, or delete a "
                    "resized parameter's entry from `state`"
                )
            flat = in_order(old, order)
            is_laid_out = flat.is_contiguous() and flat.data_ptr() % 16 == 0
            if is_laid_out and (flat.dtype, flat.device) == (dtype, weights.device):
                return flat
        if shape is None and is_distributed(slot.param):
            new = torch.empty_like(slot.param, dtype=dtype, memory_format=torch.contiguous_format)
        else:
            new = torch.empty_permuted(
                wanted, order or list(range(len(wanted))), dtype=dtype, device=weights.device
            )
        if old is None:
            new.zero_()
        else:
            local(new).copy_(local(old))
        entry[key] = new
        return in_order(new, order)
