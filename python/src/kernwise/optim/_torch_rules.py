"""The rules that PyTorch has too. `foreach`, `fused` and `capturable` have no effect on a step."""

from collections.abc import Callable

import torch
from torch import Tensor
from torch.optim.optimizer import ParamsT, StateDict

from .. import _native
from ._optimizer import Moments, Optimizer
from ._stepper import Group


def _defaults(rule: Callable[..., torch.optim.Optimizer], **arguments: object) -> Group:
    """Has PyTorch's optimizer check the arguments, so that the errors and the keys are its own."""
    return rule([torch.zeros(1, 1, dtype=torch.float32, device="cpu")], **arguments).defaults


class SGD(Optimizer):
    """Stochastic gradient descent, as `torch.optim.SGD`."""

    _rule = _native.Rule("Sgd")
    _optional_moments = ("momentum_buffer",)

    def __init__(
        self,
        params: ParamsT,
        lr: float | Tensor = 1e-3,
        momentum: float = 0,
        dampening: float = 0,
        weight_decay: float = 0,
        nesterov: bool = False,
        *,
        maximize: bool = False,
        foreach: bool | None = None,
        differentiable: bool = False,
        fused: bool | None = None,
        max_grad_norm: float | None = None,
        moments: Moments = "f32",
    ) -> None:
        defaults = _defaults(
            torch.optim.SGD,
            lr=lr,
            momentum=momentum,
            dampening=dampening,
            weight_decay=weight_decay,
            nesterov=nesterov,
            maximize=maximize,
            foreach=foreach,
            differentiable=differentiable,
            fused=fused,
        )
        super().__init__(params, defaults, max_grad_norm, moments)


class Adam(Optimizer):
    """Adam, as `torch.optim.Adam`."""

    _rule = _native.Rule("Adam")
    _moments = ("exp_avg", "exp_avg_sq")
    _optional_moments = ("max_exp_avg_sq",)

    def __init__(
        self,
        params: ParamsT,
        lr: float | Tensor = 1e-3,
        betas: tuple[float | Tensor, float | Tensor] = (0.9, 0.999),
        eps: float = 1e-8,
        weight_decay: float = 0,
        amsgrad: bool = False,
        *,
        foreach: bool | None = None,
        maximize: bool = False,
        capturable: bool = False,
        differentiable: bool = False,
        fused: bool | None = None,
        decoupled_weight_decay: bool = False,
        max_grad_norm: float | None = None,
        moments: Moments = "f32",
    ) -> None:
        defaults = _defaults(
            torch.optim.Adam,
            lr=lr,
            betas=betas,
            eps=eps,
            weight_decay=weight_decay,
            amsgrad=amsgrad,
            foreach=foreach,
            maximize=maximize,
            capturable=capturable,
            differentiable=differentiable,
            fused=fused,
            decoupled_weight_decay=decoupled_weight_decay,
        )
        super().__init__(params, defaults, max_grad_norm, moments)


class AdamW(Optimizer):
    """Adam with decoupled weight decay, as `torch.optim.AdamW`."""

    _rule = _native.Rule("Adam")
    _moments = ("exp_avg", "exp_avg_sq")
    _optional_moments = ("max_exp_avg_sq",)
    _own_keys = ("moments", "decoupled_weight_decay")

    def __init__(
        self,
        params: ParamsT,
        lr: float | Tensor = 1e-3,
        betas: tuple[float | Tensor, float | Tensor] = (0.9, 0.999),
        eps: float = 1e-8,
        weight_decay: float = 1e-2,
        amsgrad: bool = False,
        *,
        maximize: bool = False,
        foreach: bool | None = None,
        capturable: bool = False,
        differentiable: bool = False,
        fused: bool | None = None,
        max_grad_norm: float | None = None,
        moments: Moments = "f32",
    ) -> None:
        defaults = _defaults(
            torch.optim.AdamW,
            lr=lr,
            betas=betas,
            eps=eps,
            weight_decay=weight_decay,
            amsgrad=amsgrad,
            maximize=maximize,
            foreach=foreach,
            capturable=capturable,
            differentiable=differentiable,
            fused=fused,
        )
        super().__init__(params, defaults, max_grad_norm, moments)


class Adagrad(Optimizer):
    """Adagrad, as `torch.optim.Adagrad`."""

    _rule = _native.Rule("Adagrad")
    _moments = ("sum",)

    def __init__(
        self,
        params: ParamsT,
        lr: float | Tensor = 1e-2,
        lr_decay: float = 0,
        weight_decay: float = 0,
        initial_accumulator_value: float = 0,
        eps: float = 1e-10,
        foreach: bool | None = None,
        *,
        maximize: bool = False,
        differentiable: bool = False,
        fused: bool | None = None,
        max_grad_norm: float | None = None,
        moments: Moments = "f32",
    ) -> None:
        defaults = _defaults(
            torch.optim.Adagrad,
            lr=lr,
            lr_decay=lr_decay,
            weight_decay=weight_decay,
            initial_accumulator_value=initial_accumulator_value,
            eps=eps,
            foreach=foreach,
            maximize=maximize,
            differentiable=differentiable,
            fused=fused,
        )
        super().__init__(params, defaults, max_grad_norm, moments)

    def state_dict(self) -> StateDict:
        # PyTorch's Adagrad needs state for the parameters that have taken no step too.
        for group in self.param_groups:
            for param in group["params"]:
                if not self.state.get(param):
                    first = torch.full_like(
                        param, group["initial_accumulator_value"], dtype=torch.float32
                    )
                    self.state[param] = {"step": torch.tensor(0.0, device="cpu"), "sum": first}
        return super().state_dict()


class RMSprop(Optimizer):
    """RMSprop, as `torch.optim.RMSprop`."""

    _rule = _native.Rule("RmsProp")
    _moments = ("square_avg",)
    _optional_moments = ("momentum_buffer", "grad_avg")

    def __init__(
        self,
        params: ParamsT,
        lr: float | Tensor = 1e-2,
        alpha: float = 0.99,
        eps: float = 1e-8,
        weight_decay: float = 0,
        momentum: float = 0,
        centered: bool = False,
        capturable: bool = False,
        foreach: bool | None = None,
        maximize: bool = False,
        differentiable: bool = False,
        *,
        max_grad_norm: float | None = None,
        moments: Moments = "f32",
    ) -> None:
        defaults = _defaults(
            torch.optim.RMSprop,
            lr=lr,
            alpha=alpha,
            eps=eps,
            weight_decay=weight_decay,
            momentum=momentum,
            centered=centered,
            capturable=capturable,
            foreach=foreach,
            maximize=maximize,
            differentiable=differentiable,
        )
        super().__init__(params, defaults, max_grad_norm, moments)


class Adafactor(Optimizer):
    """Adafactor, as `torch.optim.Adafactor`. Its state is float32 with any `moments`."""

    _rule = _native.Rule("Adafactor")
    _optional_moments = ("row_var", "col_var", "variance")
    _is_layerwise = _needs_shapes = True

    def __init__(
        self,
        params: ParamsT,
        lr: float | Tensor = 1e-2,
        beta2_decay: float = -0.8,
        eps: tuple[float | None, float] = (None, 1e-3),
        d: float = 1.0,
        weight_decay: float = 0.0,
        *,
        foreach: bool | None = None,
        maximize: bool = False,
        max_grad_norm: float | None = None,
        moments: Moments = "f32",
    ) -> None:
        defaults = _defaults(
            torch.optim.Adafactor,
            lr=lr,
            beta2_decay=beta2_decay,
            eps=eps,
            d=d,
            weight_decay=weight_decay,
            foreach=foreach,
            maximize=maximize,
        )
        super().__init__(params, defaults, max_grad_norm, moments)


class Muon(Optimizer):
    """Muon, as `torch.optim.Muon`. Its matrix products are PyTorch's."""

    _rule = _native.Rule("Muon")
    _moments = ("momentum_buffer",)
    _is_layerwise = _needs_shapes = True

    def __init__(
        self,
        params: ParamsT,
        lr: float | Tensor = 1e-3,
        weight_decay: float = 0.1,
        momentum: float = 0.95,
        nesterov: bool = True,
        ns_coefficients: tuple[float, float, float] = (3.4445, -4.775, 2.0315),
        eps: float = 1e-7,
        ns_steps: int = 5,
        adjust_lr_fn: str | None = None,
        *,
        max_grad_norm: float | None = None,
        moments: Moments = "f32",
    ) -> None:
        defaults = _defaults(
            torch.optim.Muon,
            lr=lr,
            weight_decay=weight_decay,
            momentum=momentum,
            nesterov=nesterov,
            ns_coefficients=ns_coefficients,
            eps=eps,
            ns_steps=ns_steps,
            adjust_lr_fn=adjust_lr_fn,
        )
        super().__init__(params, defaults, max_grad_norm, moments)

    def _check_group(self, group: Group) -> None:
        super()._check_group(group)
        for param in group["params"]:
            if param.ndim != 2:
                raise ValueError(
                    f"Muon only supports 2D parameters, and one has the shape {list(param.shape)}; "
                    "give that one to another optimizer"
                )
