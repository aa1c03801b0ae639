//! A parameter, as the caller passes it to a step.

use kernwise::{View, ViewMut, bf16, f16, kernel};
use miniserde::{Deserialize, Serialize};

/// A tensor of weights and its gradient, for one step or for [`bind`](super::Optimizer::bind).
///
/// The optimizer knows a parameter by its name, so the order and the memory may change between
/// steps. Leave out one that has no gradient: it is not updated, and keeps its own step count.
#[derive(Debug)]
pub struct Param<'a> {
    pub(super) name: &'a str,
    pub(super) weights: ViewMut<'a, f32>,
    pub(super) grads: Grads<'a>,
    placement: Placement,
}

#[derive(Debug)]
pub(super) enum Grads<'a> {
    ReadOnly(View<'a, f32>),
    Writable(ViewMut<'a, f32>),
    Zeroed(ViewMut<'a, f32>),
}

/// Which of the three forms of [`Grads`] a parameter has.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum GradAccess {
    ReadOnly,
    Writable,
    Zeroed,
}

/// How a tensor is spread over the ranks of a sharded step.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Placement {
    Split,
    Whole,
    Replicated,
}

/// How weights are stored. Checkpoints spell it as safetensors does.
#[kernel]
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[allow(missing_docs, reason = "public only for the expansion of `fuse!`")]
pub enum Dtype {
    F32,
    F16,
    #[serde(rename = "BF16")]
    Bf16,
}

/// The length and storage type of a parameter's weights.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) struct ParamLayout {
    pub len: usize,
    pub dtype: Dtype,
}

/// What decides a parameter's update launch: parameters of the same kind share one.
#[derive(Clone, Copy, PartialEq, Eq)]
pub struct ParamKind {
    pub dtype: Dtype,
    pub access: GradAccess,
    pub placement: Placement,
}

impl<'a> Param<'a> {
    /// Takes two tensors of the same length, each stored as f32, f16 or bf16: buffers, views, host
    /// slices or borrowed tensors.
    #[inline]
    pub fn new(
        name: &'a str,
        weights: impl Into<ViewMut<'a, f32>>,
        grads: impl Into<View<'a, f32>>,
    ) -> Self {
        let (weights, grads) = (weights.into(), Grads::ReadOnly(grads.into()));
        Self { name, weights, grads, placement: Placement::Split }
    }

    /// Like [`new`](Self::new), but a [`BoundOptimizer`](super::BoundOptimizer) can lend the
    /// gradient for writing. A step leaves it as it is.
    #[inline]
    pub fn writable(
        name: &'a str,
        weights: impl Into<ViewMut<'a, f32>>,
        grads: impl Into<ViewMut<'a, f32>>,
    ) -> Self {
        let (weights, grads) = (weights.into(), Grads::Writable(grads.into()));
        Self { name, weights, grads, placement: Placement::Split }
    }

    /// Like [`writable`](Self::writable), but a step sets the gradient to zero, even if it is skipped.
    #[inline]
    pub fn zeroing(
        name: &'a str,
        weights: impl Into<ViewMut<'a, f32>>,
        grads: impl Into<ViewMut<'a, f32>>,
    ) -> Self {
        let (weights, grads) = (weights.into(), Grads::Zeroed(grads.into()));
        Self { name, weights, grads, placement: Placement::Split }
    }

    /// In a [sharded step](super::Optimizer::step_sharded), says that all ranks have this tensor and
    /// the same gradient for it. It then counts once in the norm.
    ///
    /// A rank must pass all of the replicated parameters, or none.
    #[must_use]
    pub fn replicated(self) -> Self {
        Self { placement: Placement::Replicated, ..self }
    }

    /// In a [sharded step](super::Optimizer::step_sharded), says that this rank alone has the
    /// tensor, and all of it. A layer-wise rule such as LAMB needs to know.
    #[must_use]
    pub fn whole(self) -> Self {
        Self { placement: Placement::Whole, ..self }
    }

    #[inline]
    pub(super) fn kind(&self) -> ParamKind {
        let dtype = match &self.weights {
            weights if weights.is_stored_as::<f16>() => Dtype::F16,
            weights if weights.is_stored_as::<bf16>() => Dtype::Bf16,
            _ => Dtype::F32,
        };
        let access = match self.grads {
            Grads::ReadOnly(_) => GradAccess::ReadOnly,
            Grads::Writable(_) => GradAccess::Writable,
            Grads::Zeroed(_) => GradAccess::Zeroed,
        };
        ParamKind { dtype, access, placement: self.placement }
    }
}

impl Grads<'_> {
    #[inline]
    pub fn view(&self) -> View<'_, f32> {
        match self {
            Self::ReadOnly(grads) => grads.clone(),
            Self::Writable(grads) | Self::Zeroed(grads) => grads.view(),
        }
    }
}
