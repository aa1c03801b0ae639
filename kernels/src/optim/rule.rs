//! What an update rule gives the optimizer. It is not public, as it must still grow.

use kernwise::{PerTensor, Result, Scalar, Value, View, ViewMut};

use super::guard::{Terms, Verdict};
use crate::norm::Squares;

pub trait Rule: Sized {
    /// The f32 tensors that it keeps beside each tensor of weights. They start as zeros.
    const MOMENTS: usize;
    /// Its settings, in the form that the device uses.
    type Hyper: Value + PartialEq;
    /// What it keeps for each tensor, such as a step count.
    type Clock: Value + Default;

    /// Checks the settings.
    fn hyper(&self) -> Result<Self::Hyper>;

    /// Judges the step, and advances the clocks of the tensors that take it.
    fn tick(
        verdict: &mut Scalar<Verdict>,
        clocks: &mut PerTensor<Self::Clock>,
        given: Given<Self>,
    ) -> Result<()>;

    fn update(
        lists: Lists,
        clocks: &PerTensor<Self::Clock>,
        verdict: &Scalar<Verdict>,
        hyper: &Scalar<Self::Hyper>,
    ) -> Result<()>;
}

/// What a step is judged on.
pub struct Given<'a, R: Rule> {
    pub(super) has_grad: &'a PerTensor<bool>,
    pub(super) squares: &'a Scalar<Squares>,
    pub(super) terms: Terms,
    pub(super) hyper: &'a Scalar<R::Hyper>,
}

/// Every parameter that the optimizer knows, with empty views for those left out of this step.
pub struct Lists<'a> {
    pub(super) weights: Vec<ViewMut<'a, f32>>,
    pub(super) grads: Vec<View<'a, f32>>,
    /// A list for each moment.
    pub(super) moments: Vec<Vec<ViewMut<'a, f32>>>,
}
