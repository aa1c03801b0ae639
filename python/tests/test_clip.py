import pytest
import torch
from helpers import assert_same, copies, give_grads, new_params

from kernwise import clip_grad_norm_


@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16, torch.float16, torch.float64])
@pytest.mark.parametrize("norm_type", [2.0, 1, 3.5, "inf"])
def test_it_is_pytorchs_in_f64(device, dtype, norm_type):
    ours = new_params(device, [(7,), (2, 3, 4, 5), (3, 4), (), (2,)], dtype)
    theirs = copies(ours, torch.float64)
    give_grads(ours[:4], 0)
    give_grads(theirs[:4], 0)
    ours[1].grad = ours[1].grad.contiguous(memory_format=torch.channels_last)
    ours[2].grad = ours[2].grad.repeat_interleave(2, 1)[:, ::2]
    norm = clip_grad_norm_(iter(ours), 0.5, norm_type)
    assert norm.shape == () and norm.device == ours[0].device
    assert norm.item() == pytest.approx(
        torch.nn.utils.clip_grad_norm_(theirs, 0.5, norm_type).item()
    )
    for found, expected in zip(ours[:4], theirs, strict=False):
        torch.testing.assert_close(found.grad, expected.grad.to(dtype))


def test_one_tensor_and_none(device):
    (param,) = new_params(device, [(2,)])
    assert clip_grad_norm_(param, 1.0) == 0
    param.grad = torch.tensor([3.0, 4.0], device=device)
    version = param.grad._version
    assert clip_grad_norm_(param, 10.0) == 5
    assert param.grad.tolist() == [3.0, 4.0] and param.grad._version > version


def test_errors_change_nothing(device):
    params = new_params(device)
    give_grads(params, 0)
    params[2].grad[0, 0] = torch.inf
    before = [param.grad.clone() for param in params]
    (sparse,) = new_params(device, [(2,)])
    sparse.grad = sparse.detach().to_sparse()
    with pytest.raises(RuntimeError, match="non-finite"):
        clip_grad_norm_(params, 1.0, error_if_nonfinite=True)
    with pytest.raises(NotImplementedError, match="sparse"):
        clip_grad_norm_([*params, sparse], 1.0)
    with pytest.raises(ValueError, match="max_norm"):
        clip_grad_norm_(params, -1.0)
    with pytest.raises(ValueError, match="share|overlap"):
        clip_grad_norm_(params[:1] * 2, 1.0)
    assert_same([param.grad for param in params], before)
