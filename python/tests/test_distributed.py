"""DDP and FSDP2 on two CPU ranks, against PyTorch's optimizer in one process."""

from contextlib import nullcontext
from copy import deepcopy
from datetime import timedelta

import pytest
import torch
import torch.distributed as dist
from helpers import assert_moved_alike, assert_same
from torch import nn
from torch.distributed import checkpoint
from torch.distributed.checkpoint.state_dict import (
    get_optimizer_state_dict,
    set_optimizer_state_dict,
)
from torch.distributed.device_mesh import init_device_mesh
from torch.distributed.fsdp import fully_shard

import kernwise

LIMIT, STEPS, SPOILT = 0.1, 6, 2


def new_model():
    torch.manual_seed(0)
    # The shards are uneven, and the second rank's of the last layer are empty.
    return nn.Sequential(nn.Linear(4, 7), nn.Tanh(), nn.Linear(7, 1))


def batch(step):
    return torch.randn(2, 5, 4, generator=torch.Generator().manual_seed(step))


def whole(params):
    return [it.full_tensor() if hasattr(it, "full_tensor") else it for it in params]


def alone():
    """The weights at the end, and each step's norm."""
    model, norms = new_model(), {}
    optimizer = torch.optim.AdamW(model.parameters(), 0.05)
    for step in set(range(STEPS)) - {SPOILT}:
        optimizer.zero_grad()
        model(batch(step)).square().mean().backward()
        norms[step] = nn.utils.clip_grad_norm_(model.parameters(), LIMIT).item()
        assert norms[step] > LIMIT
        optimizer.step()
    return list(model.parameters()), norms


def wrapped(kind):
    model = new_model()
    if kind == "ddp":
        return nn.parallel.DistributedDataParallel(model)
    if kind == "fsdp":
        return fully_shard(model, mesh=init_device_mesh("cpu", (2,)))
    shape = (1, 2) if kind == "hsdp" else (2, 1)
    return fully_shard(
        model, mesh=init_device_mesh("cpu", shape, mesh_dim_names=("copies", "shards"))
    )


def train(kind, folder, is_fused, moments="f32"):
    (expected, norms), model = alone(), wrapped(kind)
    settings = {"lr": 0.05, "max_grad_norm": LIMIT if is_fused else None, "moments": moments}
    optimizer = kernwise.optim.AdamW(model.parameters(), **settings)
    for step in range(STEPS):
        optimizer.zero_grad()
        if step == 4:
            path = folder / f"{kind}-{is_fused}-{moments}"
            checkpoint.save(get_optimizer_state_dict(model, optimizer), checkpoint_id=path)
            optimizer = kernwise.optim.AdamW(model.parameters(), **settings)
            with torch.no_grad():
                checkpoint.load(
                    saved := get_optimizer_state_dict(model, optimizer), checkpoint_id=path
                )
            set_optimizer_state_dict(model, optimizer, saved)
        model(batch(step)[dist.get_rank()]).square().mean().backward()
        if step == SPOILT:
            grad = next(model.parameters()).grad
            # Where there are shards, one rank alone sees it.
            if kind in ("ddp", "replicas") or dist.get_rank() == 1:
                (grad if kind == "ddp" else grad.to_local())[0, 0] = torch.nan
        if is_fused:
            optimizer.step()
            assert optimizer.skipped == (step == SPOILT)
            assert step == SPOILT or optimizer.grad_norm == pytest.approx(
                norms[step], rel=tolerance(moments)
            )
        elif step == SPOILT:
            with pytest.raises(RuntimeError, match="non-finite"):
                kernwise.clip_grad_norm_(model.parameters(), LIMIT, error_if_nonfinite=True)
        else:
            norm = kernwise.clip_grad_norm_(model.parameters(), LIMIT).item()
            assert norm == pytest.approx(norms[step], rel=1e-4)
            optimizer.step()
    found = whole(model.parameters())
    assert_moved_alike(found, expected, list(new_model().parameters()), tolerance(moments))
    dist.broadcast_object_list(first := deepcopy([it.detach() for it in found]))
    assert_same(found, first)


def fail_on_one_rank():
    model, has_failed = wrapped("fsdp"), dist.get_rank() == 1
    optimizer = kernwise.optim.SGD(model.parameters(), max_grad_norm=LIMIT)
    model(batch(0)).sum().backward()
    optimizer.step()
    if has_failed:
        optimizer.param_groups[0]["lr"] = None
    with pytest.raises(ValueError, match="`lr`") if has_failed else nullcontext():
        optimizer.step()
        assert optimizer.skipped
    if has_failed:
        model[0].bias.grad._local_tensor = torch.zeros(3, dtype=torch.float64)
    with pytest.raises(NotImplementedError, match="float64") if has_failed else nullcontext():
        assert kernwise.clip_grad_norm_(model.parameters(), LIMIT).isnan()


def tolerance(moments):
    return 1e-4 if moments == "f32" else 0.2


def rank_main(rank, folder):
    torch.set_num_threads(1)
    store = dist.FileStore(str(folder / "store"), 2)
    dist.init_process_group(
        "gloo", store=store, rank=rank, world_size=2, timeout=timedelta(seconds=60)
    )
    for kind in ("ddp", "fsdp", "hsdp", "replicas"):
        train(kind, folder, is_fused=True)
        train(kind, folder, is_fused=False)
    for kind in ("ddp", "fsdp"):
        train(kind, folder, is_fused=True, moments="8bit")
    fail_on_one_rank()
    with pytest.raises(NotImplementedError, match="sharded"):
        kernwise.optim.Lamb(wrapped("fsdp").parameters())
    with pytest.raises(NotImplementedError, match="DTensor"):
        kernwise.nn.functional.swiglu(*[wrapped("fsdp")[0].weight] * 2)
    dist.destroy_process_group()


def test_two_ranks_match_one_process(tmp_path):
    torch.multiprocessing.spawn(rank_main, (tmp_path,), nprocs=2)
