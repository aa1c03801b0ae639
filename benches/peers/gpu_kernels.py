"""The jobs in Triton and in CuPy."""

# Triton reads annotations as part of a kernel's signature.
# ruff: noqa: ANN001, ANN201

import cupy
import ml_dtypes  # noqa: F401 (gives CuPy its bfloat16)
import torch
import triton
import triton.language as tl
from torch import Tensor


@triton.jit
def axpy_kernel(x, y, a, n):
    i = tl.program_id(0) * 1024 + tl.arange(0, 1024)
    tl.store(y + i, tl.load(y + i, i < n) + a * tl.load(x + i, i < n), i < n)


@triton.jit
def gelu_kernel(x, y, n, bias=None, COLUMNS: tl.constexpr = 1):
    i = tl.program_id(0) * 2048 + tl.arange(0, 2048)
    z = tl.load(x + i, i < n).to(tl.float32)
    if bias is not None:
        z += tl.load(bias + i % COLUMNS).to(tl.float32)
    # (1 + tanh(u)) / 2 is sigmoid(2u).
    tl.store(y + i, z * tl.sigmoid(1.5957691 * (z + 0.044715 * z * z * z)), i < n)


@triton.jit
def backward_kernel(x, bias, upstream, dx, sums, COLUMNS: tl.constexpr):
    """One tile of 64 rows and 512 columns. The shape must be a multiple of that."""
    column = tl.program_id(0) * 512 + tl.arange(0, 512)
    shift = tl.load(bias + column).to(tl.float32)[None, :]
    total = tl.zeros((4, 512), tl.float32)
    for row in range(0, 64, 4):
        i = (tl.program_id(1) * 64 + row + tl.arange(0, 4))[:, None] * COLUMNS + column[None, :]
        z = tl.load(x + i).to(tl.float32) + shift
        s = tl.sigmoid(1.5957691 * (z + 0.044715 * z * z * z))
        slope = s + z * s * (1 - s) * 1.5957691 * (1 + 0.134145 * z * z)
        dz = tl.load(upstream + i).to(tl.float32) * slope
        tl.store(dx + i, dz)
        total += dz
    tl.store(sums + tl.program_id(1) * COLUMNS + column, tl.sum(total, 0))


@triton.jit
def sum_sq_kernel(x, sums, n):
    i = tl.program_id(0) * 8192 + tl.arange(0, 8192)
    z = tl.load(x + i, i < n, 0).to(tl.float32)
    tl.store(sums + tl.program_id(0), tl.sum(z * z))


def axpy(x: Tensor, y: Tensor) -> Tensor:
    axpy_kernel[((y.numel() + 1023) // 1024,)](x, y, 0.5, y.numel())
    return y


def gelu(x: Tensor, y: Tensor) -> Tensor:
    gelu_kernel[((y.numel() + 2047) // 2048,)](x, y, y.numel())
    return y


def sum_sq(x: Tensor, _: Tensor) -> Tensor:
    sums = x.new_empty((x.numel() + 8191) // 8192, dtype=torch.float32)
    sum_sq_kernel[sums.shape](x, sums, x.numel())
    return sums.sum()


def bias_gelu(x: Tensor, bias: Tensor, _: Tensor) -> tuple[Tensor]:
    y = torch.empty_like(x)
    gelu_kernel[((y.numel() + 2047) // 2048,)](x, y, y.numel(), bias, len(bias))
    return (y,)


def with_backward(x: Tensor, bias: Tensor, upstream: Tensor) -> tuple[Tensor, ...]:
    (y,), dx = bias_gelu(x, bias, upstream), torch.empty_like(x)
    sums = x.new_empty(len(x) // 64, len(bias), dtype=torch.float32)
    backward_kernel[len(bias) // 512, len(sums)](x, bias, upstream, dx, sums, len(bias))
    return y, dx, sums.sum(0).to(bias.dtype)


TRITON = {"axpy": axpy, "gelu": gelu, "sum_sq": sum_sq}
TRITON_ON_A_MATRIX = {"bias_gelu": bias_gelu, "bias_gelu+backward": with_backward}

GELU = "float z = float(x); y = T(0.5f * z * (1 + tanhf(0.7978846f * (z + 0.044715f * z * z * z))))"
SUM_SQ = cupy.ReductionKernel("T x", "float32 y", "float(x) * float(x)", "a + b", "y = a", "0", "s")
CUPY = {
    "axpy": cupy.ElementwiseKernel("T x", "T y", "y = T(float(y) + 0.5f * float(x))", "axpy"),
    "gelu": cupy.ElementwiseKernel("T x", "T y", GELU, "gelu"),
    "sum_sq": lambda x, _: SUM_SQ(x),
}
