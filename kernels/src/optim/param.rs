//! A parameter, as the caller passes it to a step.

use std::borrow::Cow;

use kernwise::{Result, View, ViewMut, bf16, f16};

use super::rounding::{Dtype, Precision};
use super::spec::{FirstPass, RuleSpec};
use crate::{invalid, require};

/// A tensor of weights and its gradient, for one step or for [`bind`](super::Optimizer::bind).
///
/// The optimizer knows a parameter by its name, so the order and the memory may change between
/// steps. Leave out one that has no gradient: it is not updated, and keeps its own step count.
#[derive(Debug)]
pub struct Param<'a> {
    pub(super) name: &'a str,
    pub(super) weights: ViewMut<'a, f32>,
    pub(super) grads: Grads<'a>,
    pub(super) shape: Option<Cow<'a, [usize]>>,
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

/// What a parameter's name decides, and its state depends on.
#[derive(Clone, Copy, PartialEq, Eq)]
pub struct Treatment {
    /// The position of its rule among the optimizer's.
    pub rule: u32,
    pub precision: Precision,
}

/// The length and storage type of a parameter's weights, and the form of its state.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) struct ParamLayout {
    pub len: usize,
    pub dtype: Dtype,
    pub treatment: Treatment,
}

/// What decides a parameter's update launch: parameters of the same kind share one.
#[derive(Clone, Copy, PartialEq, Eq)]
pub struct ParamKind {
    pub dtype: Dtype,
    pub access: GradAccess,
    pub placement: Placement,
    pub treatment: Treatment,
}

impl ParamKind {
    pub fn rule(self) -> usize {
        self.treatment.rule as usize
    }

    /// Checks that the rule can do without other ranks' tensors. `name_of` takes an index in `all`.
    pub fn check_sharded<'n>(
        self,
        rules: &[RuleSpec],
        all: &[Option<Self>],
        name_of: impl Fn(usize) -> &'n str,
    ) -> Result<()> {
        let RuleSpec { name: rule, first_pass, transform, .. } = rules[self.rule()];
        let name = || name_of(all.iter().position(|kind| *kind == Some(self)).unwrap_or(0));
        require(
            first_pass != Some(FirstPass::Sums) || self.placement == Placement::Replicated,
            || {
                format!(
                    "{rule} takes sums over all its tensors, and other ranks may have some that go with \
                 `{}`; give every rank all of them, marked `replicated`",
                    name()
                )
            },
        )?;
        require(
            (first_pass.is_none() && transform.is_none()) || self.placement != Placement::Split,
            || {
                format!(
                    "{rule} needs the norms of whole tensors, and `{}` may be a piece of one; give each \
                 tensor to one rank and mark it `whole`, or mark it `replicated`",
                    name()
                )
            },
        )
    }
}

impl<'a> Param<'a> {
    /// Takes two tensors of the same length, each stored as f32, f16 or bf16: buffers, views, host
    /// slices or borrowed tensors. The gradient may also be an 8-bit float.
    #[inline]
    pub fn new(
        name: &'a str,
        weights: impl Into<ViewMut<'a, f32>>,
        grads: impl Into<View<'a, f32>>,
    ) -> Self {
        let (weights, grads) = (weights.into(), Grads::ReadOnly(grads.into()));
        Self { name, weights, grads, shape: None, placement: Placement::Split }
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
        Self { name, weights, grads, shape: None, placement: Placement::Split }
    }

    /// Like [`writable`](Self::writable), but a step sets the gradient to zero, even if it is skipped.
    #[inline]
    pub fn zeroing(
        name: &'a str,
        weights: impl Into<ViewMut<'a, f32>>,
        grads: impl Into<ViewMut<'a, f32>>,
    ) -> Self {
        let (weights, grads) = (weights.into(), Grads::Zeroed(grads.into()));
        Self { name, weights, grads, shape: None, placement: Placement::Split }
    }

    /// Gives the tensor's shape, in row-major order, as a slice or a `Vec`. [`Muon`](super::Muon) and
    /// [`Adafactor`](super::Adafactor) need it, any rule's [`Context`](super::Context) has it, and
    /// checkpoints are checked against it. Once a step has had it, it cannot change.
    #[must_use]
    pub fn shaped(self, shape: impl Into<Cow<'a, [usize]>>) -> Self {
        Self { shape: Some(shape.into()), ..self }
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
    pub(super) fn kind(&self, treatment: Treatment) -> Result<ParamKind> {
        let dtype = match &self.weights {
            weights if weights.is_stored_as::<f32>() => Dtype::F32,
            weights if weights.is_stored_as::<f16>() => Dtype::F16,
            weights if weights.is_stored_as::<bf16>() => Dtype::Bf16,
            weights if weights.is_empty() => Dtype::F32,
            _ => {
                return Err(invalid(format!(
                    "`{}` has 8-bit weights, which cannot hold a step; train a copy in bf16 or f32",
                    self.name
                )));
            }
        };
        let access = match self.grads {
            Grads::ReadOnly(_) => GradAccess::ReadOnly,
            Grads::Writable(_) => GradAccess::Writable,
            Grads::Zeroed(_) => GradAccess::Zeroed,
        };
        Ok(ParamKind { dtype, access, placement: self.placement, treatment })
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

/// Whether `len` elements fill the shape. It also refuses one whose other axes overflow beside a 0.
pub(super) fn fills(len: usize, shape: &[usize]) -> bool {
    let bound = shape.iter().try_fold(1, |product: usize, &axis| product.checked_mul(axis.max(1)));
    bound.is_some() && shape.iter().product::<usize>() == len
}
