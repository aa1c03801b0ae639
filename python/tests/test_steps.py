import multiprocessing

import numpy
import pytest
import torch
from helpers import (
    SHARED_RULES,
    assert_moved_alike,
    assert_same,
    copies,
    give_grads,
    make,
    new_params,
    tolerance_of,
    train,
)
from torch.nn import Parameter

import kernwise
from kernwise.optim import AdamW


def compare(start, run, tolerance=2e-4):
    """`run` takes `kernwise.optim` or `torch.optim`, and trains a copy of `start`."""
    ours, theirs = copies(start), copies(start)
    run(kernwise.optim, ours)
    run(torch.optim, theirs)
    assert_moved_alike(ours, theirs, start, tolerance)


@pytest.mark.parametrize("rule", SHARED_RULES)
def test_groups_that_change_and_gradients_that_come_and_go(rule, device):
    def run(module, params):
        groups = [{"params": params[:1], "weight_decay": 0.3}, {"params": params[1:2], "lr": 0.05}]
        optimizer = make(module, rule, groups)
        for step in range(8):
            # PyTorch's Adagrad makes its state only in its constructor.
            if step == 3 and rule != "Adagrad":
                optimizer.add_param_group({"params": params[2:], "lr": 0.02})
            if step == 5:
                first, second = (group["params"] for group in optimizer.param_groups[:2])
                first[0], second[0] = second[0], first[0]
            give_grads(params, step)
            params[step % len(params)].grad = None
            optimizer.step()

    compare(new_params(device)[: 2 if rule == "Adagrad" else 3], run, tolerance_of(rule))


def test_max_grad_norm_is_clipping_that_leaves_the_gradients(device):
    start = new_params(device)
    ours, theirs = copies(start), copies(start)
    optimizer, reference = (
        kernwise.optim.SGD(ours, 0.1, max_grad_norm=2.0),
        torch.optim.SGD(theirs, 0.1),
    )
    for step, limit in enumerate([2.0, 0.5, 100.0, None]):
        give_grads(ours, step)
        give_grads(theirs, step)
        before = [param.grad.clone() for param in ours]
        optimizer.max_grad_norm = limit
        optimizer.step()
        norm = limit and pytest.approx(torch.nn.utils.clip_grad_norm_(theirs, limit).item())
        reference.step()
        assert (optimizer.grad_norm, optimizer.skipped) == (norm, False)
        assert_same([param.grad for param in ours], before)
    assert_moved_alike(ours, theirs, start)


@pytest.mark.parametrize("rule", ["SGD", "AdamW", "Adagrad"])
def test_a_skipped_step_leaves_no_trace(rule, device):
    start = new_params(device)
    ours, theirs = copies(start), copies(start)
    optimizer = make(kernwise.optim, rule, ours, max_grad_norm=1e9)
    give_grads(ours, 9)
    ours[1].grad[0, 0] = torch.inf
    optimizer.step()
    assert optimizer.skipped and not optimizer.state
    train(optimizer, ours, range(3))
    train(make(torch.optim, rule, theirs), theirs, range(3))
    assert_moved_alike(ours, theirs, start)


@pytest.mark.parametrize("unscales", [False, True])
@pytest.mark.parametrize("limit", [None, 0.5])
def test_grad_scaler(device, unscales, limit):
    def run(module, params):
        is_ours = module is kernwise.optim
        optimizer = module.SGD(
            params, 0.1, momentum=0.9, **({"max_grad_norm": limit} if is_ours else {})
        )
        scaler = torch.amp.GradScaler(device, init_scale=1024.0, growth_interval=2)
        for step in range(7):
            optimizer.zero_grad()
            loss = sum(param.square().sum() for param in params)
            scaler.scale(loss * (torch.inf if step in (0, 4) else 1.0)).backward()
            if unscales or (limit and not is_ours):
                scaler.unscale_(optimizer)
                # The scaler's verdict stands, although the gradients are finite now.
                for param in params:
                    param.grad.nan_to_num_(1.0, 1.0, 1.0)
            if limit and not is_ours:
                torch.nn.utils.clip_grad_norm_(params, limit)
            scaler.step(optimizer)
            scaler.update()
            assert not is_ours or optimizer.skipped == (step in (0, 4))
        assert scaler.get_scale() == 1024.0

    compare(new_params(device), run)


def test_hooks_and_subclasses_see_unscaled_gradients(device):
    seen = []

    class Watched(kernwise.optim.SGD):
        def step(self):
            seen.append(param.grad.item())
            super().step()

    param = Parameter(torch.zeros(1, device=device))
    hooked = kernwise.optim.SGD([param], 1.0)
    hooked.register_step_pre_hook(lambda *_: seen.append(param.grad.item()))
    for optimizer in (hooked, Watched([param], 1.0)):
        optimizer.zero_grad()
        scaler = torch.amp.GradScaler(device)
        scaler.scale(3 * param).backward()
        scaler.step(optimizer)
    assert seen == [3, 3] and param == -6


def test_a_wrapper_that_forwards_attributes_shares_the_state():
    class Wrapper(AdamW):
        def __init__(self):
            pass

        def __getattr__(self, name):
            return getattr(optimizer, name)

    optimizer = AdamW(params := new_params("cpu"), max_grad_norm=1.0)
    train(optimizer, params, range(3))
    assert Wrapper().grad_norm == optimizer.grad_norm > 1
    assert Wrapper().state_dict()["state"][0]["step"] == 3


def test_a_lazily_negated_gradient():
    param = with_grad(Parameter(torch.zeros(1)), torch.tensor([1 + 1j]).conj().imag)
    kernwise.optim.SGD([param], 1.0).step()
    assert param == 1


def test_autocast_does_not_reach_muon(device):
    expected = copies(params := new_params(device))
    with torch.autocast(device, torch.float16):
        train(kernwise.optim.Muon(params), params, [0])
    train(kernwise.optim.Muon(expected), expected, [0])
    assert_same(params, expected)


@pytest.mark.filterwarnings("ignore:.*fork")
def test_a_forked_process_can_step():
    memory = [torch.from_numpy(numpy.full(1 << 20, it, "float32")) for it in (0, 1)]
    optimizer = kernwise.optim.SGD([param := with_grad(Parameter(memory[0]), memory[1])], 1.0)
    optimizer.step()

    def child():
        optimizer.step()
        assert param[-1] == -2

    process = multiprocessing.get_context("fork").Process(target=child, daemon=True)
    process.start()
    process.join(20)
    assert process.exitcode == 0


def test_closures_and_hooks(device):
    (param,), calls = new_params(device, [(3,)]), []
    optimizer, start = kernwise.optim.SGD([param], 0.25), param.detach().clone()
    optimizer.register_step_pre_hook(lambda *_: calls.append("before"))
    optimizer.register_step_post_hook(lambda *_: calls.append("after"))

    def closure():
        calls.append("closure")
        param.square().sum().backward()
        return 7.0

    with torch.no_grad():
        assert optimizer.step(closure) == 7.0
    assert calls == ["before", "closure", "after"]
    assert_same(param.data, start / 2)


@pytest.mark.parametrize("rule", ["AdamW", "Adafactor"])
def test_any_strides(rule, device):
    def run(module, params):
        params[0].data = params[0].data.contiguous(memory_format=torch.channels_last)
        params[2].data = params[2].data.repeat_interleave(2, 1)[:, ::2]
        optimizer = make(module, rule, params)
        for step in range(6):
            if step == 2:
                params[0].data = params[0].data.contiguous()
                params[1].data = params[1].data.contiguous(memory_format=torch.channels_last)
            if step == 4:
                assert optimizer.state
            give_grads(params, step)
            params[2].grad = params[2].grad[:1].expand(4, 5)
            optimizer.step()
        assert params[1].is_contiguous(memory_format=torch.channels_last)

    compare(new_params(device, [(2, 3, 4, 5), (2, 3, 4, 5), (4, 5)]), run)


def test_weights_that_are_not_aligned():
    def run(module, params):
        memory = bytearray(b"-" + params[0].detach().numpy().tobytes())
        params[0].data = torch.frombuffer(memory, dtype=torch.float32, offset=1)
        optimizer = module.AdamW(params, 0.1)
        functions = kernwise.nn.functional if module is kernwise.optim else torch.nn.functional
        functions.rms_norm(torch.arange(1.0, 6.0), [5], params[0]).sum().backward()
        optimizer.step()

    compare(new_params("cpu", [(5,)]), run)


def test_a_model_may_move_between_steps(cuda):
    start = new_params("cpu")
    ours, theirs = copies(start), copies(start)
    optimizer = AdamW(ours)
    for step, device in enumerate(["cpu", cuda, cuda, "cpu"]):
        for param in ours:
            param.grad, param.data = None, param.data.to(device)
        train(optimizer, ours, [step])
    train(torch.optim.AdamW(theirs), theirs, range(4))
    assert_moved_alike(ours, theirs, start, 1e-3)


@pytest.mark.parametrize("dtype", [torch.bfloat16, torch.float16])
@pytest.mark.parametrize("moments", ["f32", "bf16", "8bit"])
def test_narrow_weights_learn_from_steps_below_their_last_bit(device, dtype, moments):
    param = Parameter(torch.ones(4096, dtype=dtype, device=device))
    optimizer = AdamW([param], 1e-4, weight_decay=0, moments=moments)
    param.grad = torch.ones_like(param)
    for _ in range(200):
        optimizer.step()
    assert param.float().mean().item() == pytest.approx(0.98, abs=1e-3)


def lion(w, grads):
    m = 0
    for g in grads:
        w, m = w - 0.01 * ((0.9 * m + 0.1 * g).sign() + 0.1 * w), 0.99 * m + 0.01 * g
    return w


def lamb(w, grads):
    m = v = 0
    for t, g in enumerate(grads, 1):
        m, v = 0.9 * m + 0.1 * g, 0.999 * v + 0.001 * g * g
        u = m / (1 - 0.9**t) / ((v / (1 - 0.999**t)).sqrt() + 1e-6) + 0.1 * w
        w = w - 0.01 * w.norm() / u.norm() * u
    return w


def lars(w, grads):
    b = 0
    for g in grads:
        b = 0.9 * b + 0.01 * w.norm() / (g.norm() + 0.1 * w.norm()) * (g + 0.1 * w)
        w = w - b
    return w


def schedule_free(w, grads, averaged=False):
    x, z, v = w, w, 0
    for t, g in enumerate(grads, 1):
        v = 0.999 * v + 0.001 * g * g
        z = z - 0.01 * (g / ((v / (1 - 0.999**t)).sqrt() + 1e-8) + 0.1 * w)
        x = x + (z - x) / t
        w = 0.1 * z + 0.9 * x
    return x if averaged else w


@pytest.mark.parametrize(
    ("rule", "formula"),
    [("Lion", lion), ("Lamb", lamb), ("Lars", lars), ("ScheduleFreeAdamW", schedule_free)],
)
def test_the_rules_that_pytorch_lacks(device, rule, formula):
    start = new_params(device, [(6, 5)])
    params, grads = copies(start), []
    optimizer = make(kernwise.optim, rule, params, weight_decay=0.1)
    for step in range(5):
        train(optimizer, params, [step])
        grads.append(params[0].grad.double())
    if rule == "ScheduleFreeAdamW":
        for _ in range(2):
            optimizer.eval()
            assert_moved_alike(params, [formula(start[0].double(), grads, averaged=True)], start)
        saved, optimizer = optimizer.state_dict(), make(kernwise.optim, rule, params)
        optimizer.load_state_dict(saved)
        with pytest.raises(RuntimeError, match="averaged"):
            optimizer.step()
        optimizer.train()
    assert_moved_alike(params, [formula(start[0].double(), grads)], start)


def test_autograd_sees_the_write(device):
    (param,) = new_params(device, [(3,)])
    loss, param.grad = param.square().sum(), torch.ones_like(param)
    AdamW([param]).step()
    with pytest.raises(RuntimeError, match="modified by an inplace operation"):
        loss.backward()


def test_empty_tensors_and_no_gradients(device):
    params = new_params(device, [(0, 3), (2,)])
    optimizer, before = AdamW(params, max_grad_norm=1.0), params[1].detach().clone()
    optimizer.step()
    assert_same(params[1].data, before)
    train(optimizer, params, [0])
    assert not params[1].equal(before)


def with_grad(param, grad=None):
    param.grad = torch.ones_like(param) if grad is None else grad
    return param


@pytest.mark.parametrize(
    ("bad", "message"),
    [
        (lambda it: with_grad(Parameter(it), it.to_sparse()), "sparse"),
        (lambda it: with_grad(Parameter(it.cfloat())), "complex"),
        (lambda it: with_grad(Parameter(it.double())), "float64"),
        (lambda it: with_grad(Parameter(it.to("meta"))), "meta"),
    ],
)
@pytest.mark.parametrize("is_first", [False, True])
def test_what_is_not_supported_changes_nothing(device, bad, message, is_first):
    good = new_params(device)
    optimizer = AdamW(good)
    train(optimizer, good, [0])
    weights, state = (
        copies(good),
        {it: {k: v.clone() for k, v in optimizer.state[it].items()} for it in good},
    )
    optimizer.param_groups[0]["params"].insert(
        0 if is_first else 3, bad(torch.ones(2, 2, device=device))
    )
    with pytest.raises(NotImplementedError, match=f"does not support.*{message}"):
        optimizer.step()
    assert_same(good, weights)
    assert_same(list(optimizer.state.values()), list(state.values()))


def test_weights_that_share_memory_are_refused(device):
    memory = torch.zeros(8, device=device)
    optimizer = AdamW([with_grad(Parameter(memory[:5])), with_grad(Parameter(memory[4:]))])
    with pytest.raises(ValueError, match=r"params\[0\]\[0\].*params\[0\]\[1\].*share memory"):
        optimizer.step()
    assert not memory.any()


@pytest.mark.parametrize(
    ("group", "message"),
    [
        ({"lr": -1.0}, "`lr` is -1"),
        ({"betas": 0.9}, "two numbers"),
        ({"moments": "8bit"}, "optimizer's own"),
        ({"max_grad_norm": 1.0}, "all the parameters"),
    ],
)
def test_a_bad_group_is_not_added(group, message):
    first, second, _ = new_params("cpu")
    optimizer = AdamW([first])
    with pytest.raises(ValueError, match=message):
        optimizer.add_param_group({"params": [second], **group})
    assert len(optimizer.param_groups) == 1


@pytest.mark.parametrize(
    "settings", [{"moments": "fp8"}, {"max_grad_norm": 0}, {"max_grad_norm": torch.nan}]
)
def test_bad_arguments(settings):
    with pytest.raises(ValueError, match=next(iter(settings))):
        AdamW(new_params("cpu"), **settings)
