//! Ways to combine a kernel's results.

use crate::Value;
use crate::kernel::{Prim, Shape};

/// A way to combine values of type `V`: [`Sum`], [`Max`] or [`Min`].
///
/// Tuples and structs are combined field by field. On one device the same input gives the same
/// bits on every run, whatever the number of threads. No elements give the identity.
pub trait Reduction<V> {
    #[doc(hidden)]
    fn combiner(&self) -> Combiner;
}

/// Adds, in a tree whose error does not grow with the length. Integers wrap. The identity is 0.
///
/// A `bool` cannot be summed: return `x as u32` to count.
#[derive(Clone, Copy, Debug)]
pub struct Sum;

/// Takes the greatest, or NaN if there is one. The identity is the least value, such as -∞.
#[derive(Clone, Copy, Debug)]
pub struct Max;

/// Takes the least, or NaN if there is one. The identity is the greatest value, such as ∞.
#[derive(Clone, Copy, Debug)]
pub struct Min;

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub enum Combiner {
    Sum,
    Max,
    Min,
}

macro_rules! reductions {
    ($($name:ident)*) => {$(
        impl<V: Value> Reduction<V> for $name {
            fn combiner(&self) -> Combiner {
                Combiner::$name
            }
        }
    )*};
}

reductions!(Sum Max Min);

impl Combiner {
    /// The words of the value that leaves any other unchanged.
    pub(crate) fn identity(self, shape: &Shape) -> Vec<u32> {
        let words = shape.leaves.iter().map(|leaf| match (self, leaf.prim) {
            (Self::Sum, _) | (Self::Max, Prim::U32 | Prim::Bool) => 0,
            (Self::Max, Prim::F32) => f32::NEG_INFINITY.to_bits(),
            (Self::Max, Prim::I32) => i32::MIN.cast_unsigned(),
            (Self::Min, Prim::F32) => f32::INFINITY.to_bits(),
            (Self::Min, Prim::U32) => u32::MAX,
            (Self::Min, Prim::I32) => i32::MAX.cast_unsigned(),
            (Self::Min, Prim::Bool) => 1,
        });
        words.collect()
    }
}
