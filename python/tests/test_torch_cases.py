"""The configurations, schedulers and errors that the installed PyTorch tests itself with."""

import inspect
import warnings
from copy import deepcopy

import pytest
import torch
from helpers import SHARED_RULES, assert_moved_alike, copies, give_grads, new_params, tolerance_of
from torch.optim.lr_scheduler import ReduceLROnPlateau
from torch.testing._internal import common_optimizers
from torch.testing._internal.common_optimizers import OptimizerErrorEnum, optim_db

import kernwise

pytestmark = pytest.mark.parametrize("rule", SHARED_RULES)


def info_of(rule):
    return next(info for info in optim_db if info.name == rule)


def compare(rule, device, kwargs, schedulers=(), steps=7):
    start = new_params(
        device, [(6, 5), (3, 40)] + ([] if rule == "Muon" else [(7,), (2, 3, 4), ()])
    )
    ends = []
    for module in (kernwise.optim, torch.optim):
        params = copies(start)
        optimizer = getattr(module, rule)(params, **deepcopy(kwargs))
        own = [make(optimizer) for make in schedulers]
        for step in range(steps):
            give_grads(params, step)
            optimizer.step()
            for scheduler in own:
                scheduler.step(*[1.0] * isinstance(scheduler, ReduceLROnPlateau))
        ends.append(torch.cat([param.flatten() for param in params]))
    first = torch.cat([param.flatten() for param in start])
    # A step of 1e-3 has few digits in an f32 weight of about 1.
    assert_moved_alike(
        ends[:1], ends[1:], [first], 5 * tolerance_of(rule) if rule != "Muon" else 0.05
    )


def test_the_arguments_are_pytorchs(rule):
    ours, theirs = (
        inspect.signature(getattr(it, rule)).parameters for it in (kernwise.optim, torch.optim)
    )
    assert list(ours) == [*theirs, "max_grad_norm", "moments"]
    for name, wanted in theirs.items():
        assert (ours[name].default, ours[name].kind) == (wanted.default, wanted.kind)


def test_configurations(rule, device):
    inputs = common_optimizers._get_optim_inputs_including_global_cliquey_kwargs(
        device, torch.float32, info_of(rule)
    )
    assert len(inputs) >= 5
    for case in inputs:
        if case.kwargs.get("differentiable"):
            with pytest.raises(NotImplementedError, match="differentiable"):
                getattr(kernwise.optim, rule)(new_params(device), **case.kwargs)
        else:
            compare(rule, device, case.kwargs)


def test_schedulers(rule, device):
    for schedulers in info_of(rule).scheduler_inputs:
        compare(rule, device, {"lr": 0.01}, schedulers, steps=25)


def test_errors(rule, device):
    cases = info_of(rule).optim_error_inputs_func(device=device, dtype=torch.float32)
    assert cases or device != "cpu"
    for case in cases:
        params, kwargs = case.optimizer_error_input.params, case.optimizer_error_input.kwargs
        params = new_params(device) if params is None else params
        with warnings.catch_warnings():
            warnings.simplefilter("error", UserWarning)
            if case.error_on == OptimizerErrorEnum.CONSTRUCTION_ERROR:
                with pytest.raises(case.error_type, match=case.error_regex):
                    getattr(kernwise.optim, rule)(params, **kwargs)
            else:
                optimizer = getattr(kernwise.optim, rule)(params, **kwargs)
                with pytest.raises(case.error_type, match=case.error_regex):
                    optimizer.step()
