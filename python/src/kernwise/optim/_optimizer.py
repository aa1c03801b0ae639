"""What all the optimizers share."""

from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from inspect import unwrap
from itertools import chain
from typing import Any, ClassVar, Literal, get_args, overload

import torch
from torch import Tensor
from torch.optim.optimizer import ParamsT, StateDict

from .. import _native
from .._layout import require_dense
from .._shards import local, ranks_of
from ._keeper import StateKeeper
from ._saved import exported, imported
from ._stepper import Group, Scaling, Stepper
from ._store import Entry, Slot, State, Store, order_for

Moments = Literal["f32", "bf16", "8bit"]


@dataclass
class _Saved:
    """Hides an entry from `load_state_dict`, which would cast it to the weights' type."""

    entry: Entry


class Optimizer(torch.optim.Optimizer):
    """The base of kernwise's optimizers. Beside PyTorch's arguments, each takes two more.

    Use it for type hints and `isinstance`, and subclass one of the rules.

    `max_grad_norm` clips the norm of all its gradients inside the update, and skips a step whose
    norm is not finite. The gradients themselves stay as they are.

    `moments` says how they are stored. With "f32", 16-bit weights also keep the bits that rounding
    drops. With "bf16" and "8bit", moments and 16-bit weights are rounded stochastically instead.
    A group may have `"moments": "f32"` to opt out of those.
    """

    _rule: ClassVar[_native.Rule]
    # Whether the rule needs all of a tensor's elements, and whether its shape too.
    _is_layerwise: ClassVar[bool] = False
    _needs_shapes: ClassVar[bool] = False
    # The keys of a group that say what this optimizer is, and so are not loaded.
    _own_keys: ClassVar[tuple[str, ...]] = ("moments",)
    # The moments that the rule always keeps, and those that only some settings or shapes need.
    _moments: ClassVar[tuple[str, ...]] = ()
    _optional_moments: ClassVar[tuple[str, ...]] = ()

    def __init__(
        self, params: ParamsT, defaults: Group, max_grad_norm: float | None, moments: Moments
    ) -> None:
        if moments not in get_args(Moments):
            raise ValueError(f"`moments` is {moments!r}; pass 'f32', 'bf16' or '8bit'")
        self.max_grad_norm, self._precision, self._keeper = max_grad_norm, moments, StateKeeper()
        super().__init__(params, defaults)

    @property
    def max_grad_norm(self) -> float | None:
        return self._max_grad_norm

    @max_grad_norm.setter
    def max_grad_norm(self, limit: float | None) -> None:
        if limit is not None and not limit > 0:
            raise ValueError(f"`max_grad_norm` is {limit}; pass more than 0, or None not to clip")
        self._max_grad_norm = limit

    @property
    def moments(self) -> Moments:
        return self._precision

    @property
    def grad_norm(self) -> float | None:
        """The last step's norm before clipping, with a `max_grad_norm`. It waits for the GPU."""
        return step.report()[0] if (step := self._keeper.last_step) else None

    @property
    def skipped(self) -> bool:
        """Whether the last step was skipped, as one that is not finite is. It waits for the GPU."""
        return step.report()[1] if (step := self._keeper.last_step) else False

    @property
    def state(self) -> State:
        """As in PyTorch, to read or to change. The first use after a step waits for the GPU."""
        return self._keeper.lend()

    @state.setter
    def state(self, state: State) -> None:
        self._keeper.replace(state)

    @property
    def _step_supports_amp_scaling(self) -> bool:
        """Has `GradScaler` leave the unscaling to the step, unless other code runs in it."""
        has_hooks = self._optimizer_step_pre_hooks or self._optimizer_step_post_hooks
        is_overridden = unwrap(type(self).step) is not unwrap(Optimizer.step)
        return not (has_hooks or is_overridden or self.defaults.get("fused") is False)

    @overload
    def step(self, closure: None = None) -> None: ...
    @overload
    def step(self, closure: Callable[[], float]) -> float: ...
    @torch.compiler.disable
    def step(self, closure: Callable[[], float] | None = None) -> float | None:
        """Queues the update on the current stream, and returns what `closure` does."""
        loss = None
        if closure is not None:
            with torch.enable_grad():
                loss = closure()
        with torch.no_grad():
            self._update()
        return loss

    def _update(self) -> None:
        params = self._params()
        first = next((param for param in params if param.grad is not None), None)
        self._keeper.last_step = None
        # A rank that has no gradients must still take part in the norm.
        if first is None and (first := next(filter(ranks_of, params), None)) is None:
            return
        device = (weights := local(first)).device
        if device.type == "cuda" and torch.cuda.is_current_stream_capturing():
            raise NotImplementedError(
                "kernwise does not support capturing a step in a CUDA graph; step after each replay"
            )
        stepper, scaling = self._stepper_beside(weights), self._scaling(device)
        self._keeper.last_step = stepper.step(self.param_groups, self.max_grad_norm, scaling)

    def _scaling(self, device: torch.device) -> Scaling | None:
        scale, found_inf = getattr(self, "grad_scale", None), getattr(self, "found_inf", None)
        if scale is None and found_inf is None:
            return None
        found_inf = torch.as_tensor(0.0 if found_inf is None else found_inf)
        return scale if scale is None else scale.to(device), found_inf.to(device, torch.float32)

    def _params(self) -> list[Tensor]:
        return list(chain.from_iterable(group["params"] for group in self.param_groups))

    def _stepper_beside(self, weights: Tensor) -> Stepper:
        """One for the device of `weights`, and for the groups as they are now."""

        def make(state: State) -> Stepper:
            if any(param.is_complex() and param.grad is not None for param in params):
                raise NotImplementedError(
                    f"{type(self).__name__} does not support complex parameters; "
                    "keep each as a real tensor, and use `torch.view_as_complex`"
                )
            slots = [slot for at in range(len(groups)) for slot in self._slots(at, state)]
            store = Store(state, slots, self._rule, self._moments + self._optional_moments)
            return Stepper(self._rule, slots, len(groups), store, weights)

        groups = [
            (len(it["params"]), it.get("moments"), "max_grad_norm" in it)
            for it in self.param_groups
        ]
        params, arrangement = self._params(), (weights.device, self.max_grad_norm is None, groups)
        return self._keeper.stepper(arrangement, params, make)

    def _slots(self, at: int, state: State) -> list[Slot]:
        group = self.param_groups[at]
        self._check_group(group)
        return [
            Slot(
                param=param,
                name=f"params[{at}][{position}]",
                group=at,
                moments=group.get("moments", self.moments),
                is_replicated=ranks_of(param) is None,
                shape=param.shape if self._needs_shapes else None,
                order=None if self._needs_shapes else order_for(param, state.get(param, {})),
            )
            for position, param in enumerate(group["params"])
        ]

    def add_param_group(self, param_group: Group) -> None:
        super().add_param_group(param_group)
        try:
            self._check_group(param_group)
        except Exception:
            self.param_groups.pop()
            raise

    def _check_group(self, group: Group) -> None:
        if "max_grad_norm" in group:
            raise ValueError(
                "a group has a `max_grad_norm`; only an optimizer of all the parameters can"
            )
        if group.get("moments", "f32") not in ("f32", self.moments):
            raise ValueError(
                f"a group's `moments` is {group['moments']!r}; pass 'f32' or the optimizer's own"
            )
        if group.get("differentiable"):
            raise NotImplementedError(
                "kernwise does not support `differentiable`; use PyTorch's optimizer"
            )
        self._rule.check(group)
        for param in group["params"]:
            require_dense(param, "parameters")
            if self._is_layerwise and ranks_of(param) is not None:
                raise NotImplementedError(
                    f"{type(self).__name__} does not support sharded parameters, since it needs "
                    "whole tensors; use DDP, or a rule such as AdamW"
                )

    def state_dict(self) -> StateDict:
        """As in PyTorch, whose own optimizer can load it. 8-bit moments are decoded."""

        def export(_: torch.optim.Optimizer, saved: StateDict) -> None:
            saved["state"] = {
                key: exported(it) if isinstance(it, dict) else it
                for key, it in saved["state"].items()
            }

        with self.register_state_dict_post_hook(export, prepend=True):
            return super().state_dict()

    def load_state_dict(self, state_dict: StateDict) -> None:
        """Copies a state of this optimizer or of PyTorch's, with any `moments`."""

        def hide(_: torch.optim.Optimizer, saved: StateDict) -> StateDict:
            return {**saved, "state": {key: _Saved(entry) for key, entry in saved["state"].items()}}

        with self.register_load_state_dict_pre_hook(hide):
            super().load_state_dict(state_dict)

    def __getstate__(self) -> dict[str, Any]:
        return {
            **super().__getstate__(),
            "_max_grad_norm": self._max_grad_norm,
            "_precision": self._precision,
        }

    def __setstate__(self, state: dict[str, Any]) -> None:
        # `load_state_dict` ends here, and so does unpickling, which brings the defaults along.
        if "defaults" in state:
            self._keeper, entries = StateKeeper(), state["state"]
        else:
            entries = self._loaded(state["state"], state["param_groups"])
        super().__setstate__({key: it for key, it in state.items() if key != "state"})
        self.state = entries

    def _loaded(self, saved: dict[Tensor, _Saved], groups: Sequence[Group]) -> State:
        """Completes and checks `groups`, and makes their state. The optimizer stays as it is."""
        state: State = defaultdict(dict, {key: it.entry for key, it in saved.items()})
        for group, own in zip(groups, self.param_groups, strict=True):
            for key, default in self.defaults.items():
                # Older versions of PyTorch lack some switches.
                if key not in group and not isinstance(default, bool | None):
                    raise ValueError(
                        f"the saved groups have no `{key}`; load a state of {type(self).__name__}"
                    )
                group.setdefault(key, default)
            group.pop("moments", None)
            group.update({key: own[key] for key in self._own_keys if key in own})
            self._check_group(group)
            for param in (param for param in group["params"] if param in saved):
                keys, precision = (
                    (self._moments, self._optional_moments),
                    group.get("moments", self.moments),
                )
                state[param] = imported(state[param], param, keys, precision)
        return state
