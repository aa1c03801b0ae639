"""The rules that PyTorch lacks. Their formulas are in the manual's page on optimizers."""

import torch
from torch import Tensor
from torch.optim.optimizer import ParamsT

from .. import _native
from .._shards import local
from ._optimizer import Moments, Optimizer


class Lion(Optimizer):
    """Lion (Chen et al., 2023), which steps by the sign of its momentum."""

    _rule = _native.Rule("Lion")
    _moments = ("exp_avg",)

    def __init__(
        self,
        params: ParamsT,
        lr: float | Tensor = 1e-4,
        betas: tuple[float, float] = (0.9, 0.99),
        weight_decay: float = 0.0,
        *,
        max_grad_norm: float | None = None,
        moments: Moments = "f32",
    ) -> None:
        defaults = dict(lr=lr, betas=betas, weight_decay=weight_decay)
        super().__init__(params, defaults, max_grad_norm, moments)


class Lamb(Optimizer):
    """LAMB (You et al., 2020): AdamW's direction, scaled by each tensor's trust ratio."""

    _rule = _native.Rule("Lamb")
    _moments = ("exp_avg", "exp_avg_sq")
    _is_layerwise = True

    def __init__(
        self,
        params: ParamsT,
        lr: float | Tensor = 1e-3,
        betas: tuple[float, float] = (0.9, 0.999),
        eps: float = 1e-6,
        weight_decay: float = 0.01,
        max_trust: float | None = None,
        *,
        max_grad_norm: float | None = None,
        moments: Moments = "f32",
    ) -> None:
        defaults = dict(lr=lr, betas=betas, eps=eps, weight_decay=weight_decay, max_trust=max_trust)
        super().__init__(params, defaults, max_grad_norm, moments)


class Lars(Optimizer):
    """LARS (You et al., 2017): SGD with momentum, scaled by each tensor's trust ratio."""

    _rule = _native.Rule("Lars")
    _optional_moments = ("momentum_buffer",)
    _is_layerwise = True

    def __init__(
        self,
        params: ParamsT,
        lr: float | Tensor = 1.0,
        momentum: float = 0.9,
        weight_decay: float = 0.0,
        trust_coefficient: float = 1e-3,
        max_trust: float | None = None,
        adapt: bool = True,
        *,
        max_grad_norm: float | None = None,
        moments: Moments = "f32",
    ) -> None:
        defaults = dict(
            lr=lr,
            momentum=momentum,
            weight_decay=weight_decay,
            trust_coefficient=trust_coefficient,
            max_trust=max_trust,
            adapt=adapt,
        )
        super().__init__(params, defaults, max_grad_norm, moments)


class ScheduleFreeAdamW(Optimizer):
    """Schedule-free AdamW (Defazio et al., 2024). The model holds the weights to train with."""

    _rule = _native.Rule("ScheduleFreeAdamW")
    _moments = ("z_minus_x", "exp_avg_sq")

    def __init__(
        self,
        params: ParamsT,
        lr: float | Tensor = 0.0025,
        betas: tuple[float, float] = (0.9, 0.999),
        eps: float = 1e-8,
        weight_decay: float = 0.0,
        warmup_steps: int = 0,
        *,
        max_grad_norm: float | None = None,
        moments: Moments = "f32",
    ) -> None:
        defaults = dict(
            lr=lr, betas=betas, eps=eps, weight_decay=weight_decay, warmup_steps=warmup_steps
        )
        super().__init__(params, defaults, max_grad_norm, moments)

    @torch.no_grad()
    def eval(self) -> None:
        """Gives the model the averaged weights: those to evaluate and to publish.

        The state keeps the others until `train`, so a checkpoint resumes from either mode.
        """
        if self._is_averaged():
            return
        params, state = self._params(), self.state
        copies = [param.clone() if state.get(param) else None for param in params]
        stepped = {param: it for param, it in zip(params, copies, strict=True) if it is not None}
        if stepped:
            self._stepper_beside(local(next(iter(stepped)))).average(self.param_groups, copies)
            for param, copy in stepped.items():
                self.state[param]["training_weights"] = copy
        self.param_groups[0]["is_averaged"] = True

    @torch.no_grad()
    def train(self) -> None:
        """Gives the model back the weights to train with."""
        if self._is_averaged():
            for param in self._params():
                if "training_weights" in self.state.get(param, {}):
                    param.copy_(self.state[param].pop("training_weights"))
            self.param_groups[0]["is_averaged"] = False

    def _is_averaged(self) -> bool:
        return bool(self.param_groups[0].get("is_averaged"))

    def _update(self) -> None:
        if self._is_averaged():
            raise RuntimeError(
                "the model has the averaged weights; call the optimizer's `train` first"
            )
        super()._update()
