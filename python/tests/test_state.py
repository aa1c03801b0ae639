import io
from copy import deepcopy

import pytest
import torch
from helpers import (
    ALL_RULES,
    SHARED_RULES,
    assert_moved_alike,
    assert_same,
    copies,
    make,
    new_params,
    tolerance_of,
    train,
)

import kernwise
from kernwise.optim import AdamW

MOMENTS = ["f32", "bf16", "8bit"]


def through_a_file(state_dict):
    torch.save(state_dict, file := io.BytesIO())
    return torch.load(io.BytesIO(file.getvalue()), map_location="cpu", weights_only=True)


@pytest.mark.parametrize("rule", SHARED_RULES)
@pytest.mark.parametrize("moments", MOMENTS)
def test_a_run_switches_to_pytorch_and_back(device, rule, moments):
    start = new_params(device)
    params, expected = copies(start), copies(start)
    train(reference := make(torch.optim, rule, expected), expected[:2], range(3))
    train(reference, expected, range(3, 9))

    train(first := make(kernwise.optim, rule, params, moments=moments), params[:2], range(3))
    second = make(torch.optim, rule, params, lr=5.0)
    second.load_state_dict(through_a_file(first.state_dict()))
    train(second, params, range(3, 6))
    third = make(kernwise.optim, rule, params, lr=5.0, moments=moments)
    third.load_state_dict(through_a_file(second.state_dict()))
    train(third, params, range(6, 9))
    narrow = {"f32": 0.0, "bf16": 0.01, "8bit": 0.08}[moments]
    assert_moved_alike(params, expected, start, tolerance_of(rule) + narrow)


@pytest.mark.parametrize("rule", ALL_RULES)
@pytest.mark.parametrize("moments", MOMENTS)
def test_reading_copying_and_resuming_change_no_bit(device, rule, moments):
    start = new_params(device, dtype=torch.bfloat16)
    params, expected = copies(start), copies(start)
    train(make(kernwise.optim, rule, expected, moments=moments), expected, range(8))

    train(optimizer := make(kernwise.optim, rule, params, moments=moments), params, range(2))
    assert optimizer.state_dict()["state"][0]["step"] == 2
    train(optimizer, params, range(2, 4))
    params, optimizer = deepcopy((params, optimizer))
    train(optimizer, params, range(4, 6))
    if moments != "8bit":
        saved, optimizer = (
            optimizer.state_dict(),
            make(kernwise.optim, rule, params, moments=moments),
        )
        optimizer.load_state_dict(through_a_file(saved))
    train(optimizer, params, range(6, 8))
    assert_same(params, expected)
    assert not params[0].equal(start[0])


@pytest.mark.parametrize("moments", MOMENTS)
def test_the_state_of_channels_last_weights_is_in_their_shape(device, moments):
    (param,) = new_params(device, [(4, 3, 5, 2)])
    param.data = param.data.contiguous(memory_format=torch.channels_last)
    optimizer = kernwise.optim.SGD([param], momentum=0.5, moments=moments)
    train(optimizer, [param], [0])
    first = param.grad
    assert optimizer.state
    param.data = param.data.contiguous()
    train(optimizer, [param], [1])
    found = optimizer.state_dict()["state"][0]["momentum_buffer"].to(first)
    assert (found - (first / 2 + param.grad)).norm() < 0.05 * found.norm()


@pytest.mark.parametrize(("moments", "bytes_each"), [("f32", 10), ("bf16", 4), ("8bit", 2.125)])
def test_the_size_of_the_state(device, moments, bytes_each):
    params = new_params(device, [(64,), (32,)], torch.bfloat16)
    optimizer = AdamW(
        [{"params": params[:1]}, {"params": params[1:], "moments": "f32"}], moments=moments
    )
    for _ in range(2):
        train(optimizer, params, [0])
        sizes = [
            sum(it.nbytes for it in optimizer.state[param].values() if it.ndim) for param in params
        ]
        assert sizes == [64 * bytes_each, 32 * 10]
        optimizer.load_state_dict(optimizer.state_dict())


def test_edits_to_the_state_take_effect(device):
    start = new_params(device)
    ours, theirs = copies(start), copies(start)
    for module, params in [(kernwise.optim, ours), (torch.optim, theirs)]:
        train(optimizer := module.AdamW(params, 0.1), params, range(2))
        held = optimizer.state[params[0]]["exp_avg"]
        optimizer.state[params[1]]["exp_avg"] = torch.ones_like(params[1])
        optimizer.state[params[1]]["step"] += 50
        del optimizer.state[params[2]]
        train(optimizer, params, range(2, 4))
        held.zero_()
        train(optimizer, params, range(4, 6))
    assert_moved_alike(ours, theirs, start)


@pytest.mark.parametrize(
    "edit",
    [
        lambda state, entry: state.clear(),
        lambda state, entry: entry.clear(),
        lambda state, entry: entry.update(exp_avg=torch.ones_like(entry["exp_avg"])),
        lambda state, entry: entry["step"].fill_(40),
        lambda state, entry: entry["exp_avg"].share_memory_(),
    ],
)
def test_so_do_edits_through_references_from_before_a_step(edit):
    start = new_params("cpu")
    ours, theirs = copies(start), copies(start)
    for module, params in [(kernwise.optim, ours), (torch.optim, theirs)]:
        train(optimizer := module.AdamW(params, 0.1), params, range(2))
        held = optimizer.state, optimizer.state[params[0]]
        train(optimizer, params, range(2, 4))
        edit(*held)
        train(optimizer, params, range(4, 6))
        assert len(optimizer.state[params[0]]) == 3
    assert_moved_alike(ours, theirs, start)


def test_a_subclass_may_keep_state_of_its_own():
    expected = copies(params := new_params("cpu"))
    optimizer = AdamW(params)
    optimizer.state["calls"], optimizer.state[params[0]]["extra"] = 3, torch.ones(11)
    train(optimizer, params, [0])
    train(AdamW(expected), expected, [0])
    assert_same(params, expected)
    with torch.inference_mode():
        optimizer.load_state_dict(optimizer.state_dict())
    train(optimizer, params, [1])
    assert optimizer.state["calls"] == 3 and optimizer.state[params[0]]["extra"].sum() == 11


def test_loading_copies_and_calls_the_hooks():
    params, seen = new_params("cpu"), []
    train(source := torch.optim.AdamW(params), params, [0])
    saved, optimizer = deepcopy(source.state_dict()), AdamW(params)
    optimizer.register_load_state_dict_pre_hook(lambda _, it: seen.append(set(it["state"][0])))
    optimizer.register_load_state_dict_post_hook(lambda it: seen.append(set(it.state[params[0]])))
    optimizer.register_state_dict_post_hook(lambda _, it: seen.append(set(it["state"][0])))
    optimizer.load_state_dict(source.state_dict())
    train(optimizer, params, [1])
    optimizer.state_dict()
    assert seen == [{"step", "exp_avg", "exp_avg_sq"}] * 3
    assert_same(source.state_dict()["state"], saved["state"])


@pytest.mark.parametrize(
    ("rule", "shapes", "message"),
    [
        ("SGD", [(2, 3)], "no `betas`"),
        ("Adamax", [(2, 3)], "no `exp_avg_sq`"),
        ("AdamW", [(3, 2)], "shape"),
    ],
)
def test_a_state_of_something_else_is_refused(rule, shapes, message):
    params, others = new_params("cpu", [(2, 3)]), new_params("cpu", shapes)
    train(optimizer := AdamW(params), params, range(2))
    train(other := make(torch.optim, rule, others), others, [0])
    before = deepcopy(optimizer.state_dict())
    with pytest.raises(ValueError, match=message):
        optimizer.load_state_dict(other.state_dict())
    assert optimizer.state_dict()["param_groups"] == before["param_groups"]
    assert_same(optimizer.state_dict()["state"], before["state"])


def test_a_resized_parameter_is_refused_until_its_state_is_deleted():
    (param,) = new_params("cpu", [(4,)])
    train(optimizer := AdamW([param]), [param], [0])
    param.data, param.grad = torch.ones(6), None
    expected = copies([param])
    with pytest.raises(ValueError, match="had 4 in an earlier step.*a new optimizer"):
        train(optimizer, [param], [1])
    assert optimizer.state[param]["step"] == 1
    with pytest.raises(ValueError, match="delete a resized parameter's entry"):
        train(optimizer, [param], [1])
    del optimizer.state[param]
    train(optimizer, [param], [1])
    train(AdamW(expected), expected, [1])
    assert torch.equal(param, expected[0])


def test_running_out_of_memory_is_pytorchs_error_and_changes_nothing(monkeypatch):
    params, calls, empty = new_params("cpu"), iter(range(3)), torch.empty_permuted
    expected = copies(params)

    def scarce(*args, **kwargs):
        if next(calls, None) is None:
            raise torch.OutOfMemoryError("no room")
        return empty(*args, **kwargs)

    optimizer = AdamW(params)
    with monkeypatch.context() as patch, pytest.raises(torch.OutOfMemoryError):
        patch.setattr(torch, "empty_permuted", scarce)
        train(optimizer, params, [5])
    train(optimizer, params, range(2))
    train(AdamW(expected), expected, range(2))
    assert_same(params, expected)
