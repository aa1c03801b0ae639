"""Puts a kernel in autograd's graph. `function.rs` launches it."""

from collections.abc import Callable, Sequence
from inspect import Parameter, Signature
from typing import Any, NoReturn, Protocol

import torch
from torch import Tensor
from torch.fx.experimental.proxy_tensor import get_proxy_mode

Argument = Tensor | float | int


class Kernel(Protocol):
    def forward(self, inputs: Sequence[Argument], dtype: torch.dtype | None) -> Tensor: ...
    def backward(
        self, inputs: Sequence[Argument], wanted: Sequence[bool], upstream: Tensor
    ) -> list[Tensor | None]: ...


class FirstDerivative(torch.autograd.Function):
    """Ties a gradient to what it depends on, so that autograd does not take it for a constant."""

    @staticmethod
    def forward(ctx: Any, gradient: Tensor, *sources: Argument) -> Tensor:
        return gradient.detach()

    @staticmethod
    def backward(ctx: Any, upstream: Tensor) -> NoReturn:
        raise NotImplementedError(
            "a kernel has no second derivative; use PyTorch's operations there"
        )


class Launch(torch.autograd.Function):
    """Saves only the inputs, since the backward kernel computes the rest again."""

    @staticmethod
    def forward(ctx: Any, kernel: Kernel, dtype: torch.dtype | None, *inputs: Argument) -> Tensor:
        out = kernel.forward(inputs, dtype)
        ctx.kernel, ctx.numbers = kernel, [None if isinstance(it, Tensor) else it for it in inputs]
        ctx.save_for_backward(*[it for it in inputs if isinstance(it, Tensor)])
        return out

    @staticmethod
    def backward(ctx: Any, upstream: Tensor) -> tuple[Tensor | None, ...]:
        tensors = iter(ctx.saved_tensors)
        inputs = [next(tensors) if it is None else it for it in ctx.numbers]
        gradients = ctx.kernel.backward(inputs, ctx.needs_input_grad[2:], upstream)
        if torch.is_grad_enabled():
            gradients = [
                it if it is None else FirstDerivative.apply(it, upstream, *inputs)
                for it in gradients
            ]
        return None, None, *gradients


def function(kernel: Kernel, module: str, name: str, params: list[str]) -> Callable[..., Tensor]:
    signature = Signature([Parameter(it, Parameter.POSITIONAL_OR_KEYWORD) for it in params])

    @torch.compiler.disable
    def call(*args: Argument, dtype: torch.dtype | None = None, **kwargs: Argument) -> Tensor:
        if kwargs or len(args) != len(params):
            args = signature.bind(*args, **kwargs).args
        if get_proxy_mode() is not None:
            raise NotImplementedError(f"a trace would leave out `{name}`; use PyTorch's operations")
        return Launch.apply(kernel, dtype, *args)

    call.__module__, call.__name__, call.__qualname__ = module, name, name
    call.__doc__ = f"{name}({', '.join(params)}, *, dtype=None) -> Tensor"
    return call
