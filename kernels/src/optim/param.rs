//! What a step is given.

use kernwise::{View, ViewMut};

/// A tensor of weights and its gradient, for one step.
///
/// The optimizer knows a parameter by its name, so the order and the memory may change between
/// steps. Leave out one that has no gradient: it is not updated, and keeps its own step count.
#[derive(Debug)]
pub struct Param<'a> {
    pub(super) name: &'a str,
    pub(super) weights: ViewMut<'a, f32>,
    pub(super) grads: View<'a, f32>,
}

impl<'a> Param<'a> {
    /// Takes buffers or views of the same length, each stored as f32, f16 or bf16.
    pub fn new(
        name: &'a str,
        weights: impl Into<ViewMut<'a, f32>>,
        grads: impl Into<View<'a, f32>>,
    ) -> Self {
        Self { name, weights: weights.into(), grads: grads.into() }
    }
}
