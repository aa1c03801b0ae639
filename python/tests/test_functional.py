import pytest
import torch
import torch.nn.functional as F
from torch.fx.experimental.proxy_tensor import make_fx

from kernwise.nn import functional as K

LABELS = torch.tensor([[0, 36, -100], [5, 5, 17]])
TORCH = {K: K.swiglu, F: lambda gate, up: F.silu(gate) * up}
# Each takes the module of functions, and tensors of these shapes.
CASES = {
    "rms_norm": (lambda f, x, w: f.rms_norm(x, [37], w, 1e-5), [(2, 3, 37), (37,)]),
    "bare rms_norm": (lambda f, x: f.rms_norm(x.mT, (37, 3)), [(2, 3, 37)]),
    "layer_norm": (lambda f, x, w, b: f.layer_norm(x, (3, 8), w, b), [(5, 3, 8), (3, 8), (3, 8)]),
    "bare layer_norm": (lambda f, x: f.layer_norm(x[:, ::2], (20,)), [(5, 40)]),
    "cross_entropy": (lambda f, x: f.cross_entropy(x, LABELS.flatten().to(x.device)), [(6, 37)]),
    "summed cross_entropy": (
        lambda f, x: f.cross_entropy(
            x, LABELS.abs().clamp(max=9).to(x.device), ignore_index=5, reduction="sum"
        ),
        [(2, 37, 3)],
    ),
    "smoothed cross_entropy": (
        lambda f, x: f.cross_entropy(x, LABELS.to(x.device), reduction="none", label_smoothing=0.2),
        [(2, 37, 3)],
    ),
    "one cross_entropy": (lambda f, x: f.cross_entropy(x, LABELS[0, 1].to(x.device)), [(37,)]),
    "swiglu": (lambda f, x: TORCH[f](*x.chunk(2, -1)), [(3, 32)]),
    "broadcast swiglu": (lambda f, gate, up: TORCH[f](gate, up), [(3, 1, 5), (4, 5)]),
    "negated view": (lambda f, x: f.rms_norm(torch._neg_view(x), [4]), [(2, 4)]),
    "empty": (lambda f, x, w: f.rms_norm(x, [4], w), [(0, 4), (4,)]),
}


def results(function, module, inputs):
    inputs = [it.detach().requires_grad_() for it in inputs]
    out = function(module, *inputs)
    upstream = torch.linspace(-1, 2, out.numel()).bfloat16().view(out.shape).to(out)
    return [out, *torch.autograd.grad(out, inputs, upstream)]


@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16, torch.float16, torch.float64])
@pytest.mark.parametrize("case", CASES)
def test_values_and_gradients_are_pytorchs_in_f64(device, case, dtype):
    function, shapes = CASES[case]
    inputs = [torch.randn(shape).to(device, dtype) for shape in shapes]
    expected = results(function, F, [it.double() for it in inputs])
    torch.testing.assert_close(results(function, K, inputs), [it.to(dtype) for it in expected])


@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16])
def test_the_default_eps_is_pytorchs(device, dtype):
    x = torch.full((2, 8), 1e-4, dtype=dtype, device=device)
    torch.testing.assert_close(K.rms_norm(x, [8]), F.rms_norm(x, [8]))


def test_a_frozen_weight_of_another_type_and_a_broadcast_upstream(device):
    x = torch.randn(4, 16, device=device).bfloat16().requires_grad_()
    weight, wide = torch.randn(16, device=device), x.detach().double().requires_grad_()
    K.rms_norm(x, [16], weight).sum().backward()
    F.rms_norm(wide, [16], weight.double()).sum().backward()
    torch.testing.assert_close(x.grad, wide.grad.bfloat16())


def test_autocast_gives_the_loss_in_f32(device):
    logits, labels = torch.randn(4, 9, device=device).bfloat16(), torch.arange(4, device=device)
    with torch.autocast(device, torch.bfloat16):
        found = K.cross_entropy(logits, labels)
    torch.testing.assert_close(found, F.cross_entropy(logits.float(), labels))


def test_a_label_out_of_range_gives_nan(device):
    labels = torch.tensor([3, -1, 2**32 + 1, -(2**32) - 100, 1], device=device)
    losses = K.cross_entropy(torch.zeros(5, 3, device=device), labels, reduction="none")
    assert losses.isnan().tolist() == [True, True, True, True, False]


def test_a_changed_input_and_a_second_derivative_are_errors():
    x = torch.randn(4, requires_grad=True)
    gate = x * 2
    out = K.swiglu(gate, x)
    (slope,) = torch.autograd.grad(out.sum(), x, create_graph=True)
    with pytest.raises(RuntimeError, match="second derivative"):
        (slope.sum() + x.sum()).backward(retain_graph=True)
    gate += 1
    with pytest.raises(RuntimeError, match="inplace"):
        out.sum().backward()


X = torch.ones(2, 3)


@pytest.mark.parametrize(
    ("call", "error", "message"),
    [
        (lambda: K.rms_norm(X, [2]), ValueError, "does not end with"),
        (lambda: K.layer_norm(X, [3], torch.ones(1)), ValueError, "`weight` has the shape"),
        (lambda: K.cross_entropy(X, torch.zeros(1).long()), ValueError, "`target` has the shape"),
        (lambda: K.cross_entropy(X, X), NotImplementedError, "probabilities"),
        (lambda: K.swiglu(X, torch.ones(2)), ValueError, "axis of 2"),
        (lambda: make_fx(K.swiglu)(X, X), NotImplementedError, "trace"),
        (lambda: K.swiglu(X, 2.0), TypeError, "pass a tensor"),
        (lambda: K.rms_norm(X, [3], eps=torch.tensor(0.1)), TypeError, "pass a number"),
        (lambda: K.swiglu(X.long(), X), NotImplementedError, "int64"),
        (lambda: K.swiglu(X.cfloat(), X), NotImplementedError, "complex"),
        (lambda: K.swiglu(X.to_sparse(), X), NotImplementedError, "sparse"),
        (lambda: K.swiglu(X, X.to("meta")), NotImplementedError, "meta"),
    ],
)
def test_mistakes(call, error, message):
    with pytest.raises(error, match=message):
        call()


def test_a_users_own_kernel(device):
    my_layers = pytest.importorskip("my_layers", reason="`pip install ./python/example` builds it")

    def snake(module, x, alpha):
        return (
            my_layers.snake(x, alpha=alpha) if module is K else x + (alpha * x).sin() ** 2 / alpha
        )

    inputs = [torch.randn(5, 8, device=device), torch.rand(8, device=device) + 0.5]
    expected = results(snake, F, [it.double() for it in inputs])
    torch.testing.assert_close(results(snake, K, inputs), [it.float() for it in expected])
