//! All of the model but its matrix products, from kernwise or from candle alone.

use candle_core::{D, DType, Result, Tensor};
use kernwise_kernels::candle::ops;
use kernwise_kernels::nn;

pub struct Layers {
    pub rms_norm: fn(&Tensor, &Tensor, f32) -> Result<Tensor>,
    pub rope: fn(&Tensor, &Tensor, &Tensor) -> Result<Tensor>,
    pub causal_softmax: fn(&Tensor, &Causal, f32) -> Result<Tensor>,
    pub swiglu: fn(&Tensor, &Tensor) -> Result<Tensor>,
    pub cross_entropy: fn(&Tensor, &Tensor) -> Result<Tensor>,
}

/// Which keys each query may see, in two forms.
pub struct Causal {
    /// Each query's position, which is that of its last key.
    pub positions: Tensor,
    /// 0 for a key that a query sees, and otherwise −∞.
    pub mask: Tensor,
}

pub const FUSED: Layers = Layers {
    rms_norm: ops::rms_norm,
    rope: ops::rope,
    causal_softmax: |scores, causal, scale| {
        nn::causal_softmax::apply::<f32>(scores, &causal.positions, scale)
    },
    swiglu: |gate, up| nn::swiglu::apply::<f32>(gate, up),
    cross_entropy: ops::cross_entropy,
};

/// candle's own fused layers have no gradients, so training needs these slow forms.
pub const CANDLE: Layers = Layers {
    rms_norm: candle_nn::ops::rms_norm_slow,
    rope: candle_nn::rotary_emb::rope_slow,
    causal_softmax: |scores, causal, scale| {
        candle_nn::ops::softmax(
            &(scores * f64::from(scale))?.broadcast_add(&causal.mask)?,
            D::Minus1,
        )
    },
    swiglu: |gate, up| gate.silu()? * up,
    cross_entropy: |logits, labels| {
        candle_nn::loss::cross_entropy(&logits.to_dtype(DType::F32)?, labels)
    },
};
