//! Gives their types to the tensors that `launch/calls.rs` makes.

use super::{Buffer, PerTensor, Scalar};
use crate::base::{Result, Storage, Value};
use crate::kernel::{Entry, Reduction};
use crate::launch::Argument;

#[allow(missing_docs, reason = "public only for generated code")]
impl Entry {
    pub fn map<S: Storage>(self, args: &mut [Argument]) -> Result<Buffer<S>> {
        self.map_to_new(S::FORMAT, args).map(Buffer::new)
    }

    pub fn reduce<V: Value>(
        self,
        op: impl Reduction<V>,
        args: &mut [Argument],
    ) -> Result<Scalar<V>> {
        self.reduce_to_new(op, false, args).map(Scalar::new)
    }

    pub fn reduce_each<V: Value>(
        self,
        op: impl Reduction<V>,
        args: &mut [Argument],
    ) -> Result<PerTensor<V>> {
        self.reduce_to_new(op, true, args).map(PerTensor::new)
    }

    pub fn reduce_axes<V, S: Storage>(
        self,
        op: impl Reduction<V>,
        axes: &[usize],
        args: &mut [Argument],
    ) -> Result<Buffer<S>> {
        self.reduce_axes_to_new((S::FORMAT, op.combiner()), axes, args).map(Buffer::new)
    }
}
