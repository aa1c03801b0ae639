"""Streams, waits and memory, which only CUDA has."""

import gc

import pytest
import torch
from helpers import ALL_RULES, assert_moved_alike, copies, give_grads, make, new_params, train

import kernwise
from kernwise.nn import functional as K

# About two seconds of a GPU's clock.
LONG = 4_000_000_000


def everything(optimizer, params, scaler):
    optimizer.zero_grad()
    x = K.layer_norm(K.rms_norm(K.swiglu(*params[:2]), [64], params[2][0]), [64])
    scaler.scale(K.cross_entropy(x, torch.arange(64, device="cuda"))).backward()
    kernwise.clip_grad_norm_(params, 1e9)
    scaler.step(optimizer)
    scaler.update()


@pytest.mark.parametrize("rule", ALL_RULES)
def test_nothing_waits(cuda, rule):
    params, scaler = new_params(cuda, [(64, 64)] * 3), torch.amp.GradScaler()
    optimizer = make(kernwise.optim, rule, params, max_grad_norm=1.0)
    everything(optimizer, params, scaler)
    torch.cuda._sleep(LONG // 4)
    awake = torch.cuda.current_stream().record_event()
    for lr in (0.02, 0.03):
        optimizer.param_groups[0]["lr"] = lr
        everything(optimizer, params, scaler)
    assert not awake.query()
    assert not optimizer.skipped


def test_work_goes_on_the_current_stream(cuda):
    start = new_params(cuda)
    ours, theirs = copies(start), copies(start)
    optimizer, streams = kernwise.optim.AdamW(ours, 0.1), [torch.cuda.Stream(), torch.cuda.Stream()]
    for step, stream in enumerate(streams):
        torch.cuda.synchronize()
        with torch.cuda.stream(stream):
            train(optimizer, ours, [step])
    give_grads(ours, 2)
    late = [param.grad.clone() for param in ours]
    torch._foreach_copy_([param.grad for param in ours], [torch.zeros_like(it) for it in late])
    torch.cuda.synchronize()

    with torch.cuda.stream(streams[0]):
        torch.cuda._sleep(LONG)
    with torch.cuda.stream(streams[1]):
        # A step on any other stream would see zeros, or else wait for the long sleep.
        torch.cuda._sleep(LONG // 40)
        torch._foreach_copy_([param.grad for param in ours], late)
        optimizer.step()
    streams[1].synchronize()
    assert not streams[0].query()
    torch.cuda.synchronize()
    train(torch.optim.AdamW(theirs, 0.1), theirs, range(3))
    assert_moved_alike(ours, theirs, start)


@pytest.mark.parametrize("rule", ["AdamW", "Muon"])
def test_memory_is_pytorchs(cuda, rule):
    params = new_params(cuda, [(2048, 2048)])
    train(make(kernwise.optim, rule, params), params, [0])
    gc.collect()
    before = torch.cuda.memory_allocated()
    torch.cuda.reset_peak_memory_stats()
    optimizer = make(kernwise.optim, rule, params)
    optimizer.step()
    state = params[0].nbytes * (2 if rule == "AdamW" else 1)
    assert torch.cuda.memory_allocated() - before == state
    assert rule != "Muon" or torch.cuda.max_memory_allocated() - before >= 4 * state
    del optimizer
    assert torch.cuda.memory_allocated() == before


@pytest.mark.filterwarnings("ignore:The CUDA Graph is empty")
def test_layers_can_be_captured_and_steps_cannot(cuda):
    x, weight = new_params(cuda, [(4096, 64), (64,)])

    def run(module):
        return torch.autograd.grad(module.rms_norm(x, [64], weight).square().sum(), [x, weight])

    side, graph = torch.cuda.Stream(), torch.cuda.CUDAGraph()
    side.wait_stream(torch.cuda.current_stream())
    with torch.cuda.stream(side):
        run(K)
    with torch.cuda.graph(graph):
        found = run(K)
    x.data.normal_()
    graph.replay()
    torch.testing.assert_close(found, run(torch.nn.functional), rtol=1e-4, atol=1e-4)

    give_grads([x], 0)
    optimizer = kernwise.optim.AdamW([x])
    with (
        torch.cuda.graph(torch.cuda.CUDAGraph()),
        pytest.raises(NotImplementedError, match="graph"),
    ):
        optimizer.step()


def test_tensors_on_two_devices_are_refused(cuda):
    params = new_params(cuda, [(2,)]) + new_params("cpu", [(2,)])
    with pytest.raises(NotImplementedError, match="cuda:0 and cpu"):
        train(kernwise.optim.AdamW(params), params, [0])
