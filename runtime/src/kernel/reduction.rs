//! Ways to combine a kernel's results.

use std::fmt;

use super::{Entry, Prim, TypeLayout};
use crate::base::{ByField, Fieldwise, Max, Min, Sum, Value, words_of};

/// A way to combine values of type `V`: [`Sum`], [`Max`], [`Min`], or a [`Combine`] of your own.
///
/// On one device the same input gives the same bits on every run, whatever the number of threads.
/// No elements give the identity. The built-in three work field by field on tuples, arrays and
/// structs.
pub trait Reduction<V> {
    #[doc(hidden)]
    fn combiner(&self) -> Combiner;
}

/// A reduction by a kernel `f` of the form `fn(V, V) -> V`, made by `f::reduction(identity)`.
///
/// Values are combined in a tree, in an order that differs between back ends, so `f` should be
/// associative and commutative. `identity` must leave any value unchanged, itself included. It is
/// compiled into the launch, so keep it constant.
///
/// ```
/// use kernwise::{Device, Index, kernel};
///
/// #[kernel]
/// fn tag(x: f32, i: u32) -> (f32, u32) {
///     (x, i)
/// }
///
/// #[kernel]
/// fn argmax(a: (f32, u32), b: (f32, u32)) -> (f32, u32) {
///     let is_tie = a.0 == b.0 || (a.0.is_nan() && b.0.is_nan());
///     let a_wins = if is_tie { a.1 < b.1 } else { a.0 > b.0 || a.0.is_nan() };
///     if a_wins { a } else { b }
/// }
///
/// let x = Device::best()?.upload(&[1.0_f32, 7.0, 3.0, 7.0])?;
/// let best = tag::reduce(argmax::reduction((f32::NEG_INFINITY, u32::MAX)), &x, Index)?;
/// assert_eq!(best.read()?, (7.0, 1));
/// # Ok::<(), kernwise::Error>(())
/// ```
#[derive(Clone, Copy)]
pub struct Combine<V> {
    kernel: Entry,
    identity: V,
}

impl<V> Combine<V> {
    #[doc(hidden)]
    pub fn new(kernel: Entry, identity: V) -> Self {
        Self { kernel, identity }
    }
}

impl<V> fmt::Debug for Combine<V> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Combine").field(&self.kernel.def().name).finish()
    }
}

impl<V: Value> Reduction<V> for Combine<V> {
    fn combiner(&self) -> Combiner {
        Combiner::Kernel(self.kernel, words_of(self.identity))
    }
}

/// A [`Reduction`] with its type erased.
#[derive(Clone, PartialEq, Eq, Hash)]
pub enum Combiner {
    ByField(Fieldwise),
    /// A kernel, and the words of its identity.
    Kernel(Entry, Vec<u32>),
}

macro_rules! reductions {
    ($($name:ident)*) => {$(
        impl<V: ByField<$name>> Reduction<V> for $name {
            fn combiner(&self) -> Combiner {
                Combiner::ByField(Fieldwise::$name)
            }
        }
    )*};
}

reductions!(Sum Max Min);

impl Combiner {
    /// The words of the value that leaves any other unchanged.
    pub(crate) fn identity(&self, layout: &TypeLayout) -> Vec<u32> {
        let operation = match self {
            Self::ByField(operation) => operation,
            Self::Kernel(_, identity) => return identity.clone(),
        };
        let words = layout.leaves.iter().flat_map(|leaf| {
            let [least, greatest] = match leaf.prim {
                Prim::F32 => [f32::NEG_INFINITY, f32::INFINITY].map(words_of),
                Prim::F64 => [f64::NEG_INFINITY, f64::INFINITY].map(words_of),
                Prim::U32 => [u32::MIN, u32::MAX].map(words_of),
                Prim::I32 => [i32::MIN, i32::MAX].map(words_of),
                Prim::U64 | Prim::Usize => [u64::MIN, u64::MAX].map(words_of),
                Prim::I64 => [i64::MIN, i64::MAX].map(words_of),
                Prim::Bool => [false, true].map(words_of),
            };
            match operation {
                Fieldwise::Sum => vec![0; leaf.prim.words()],
                Fieldwise::Max => least,
                Fieldwise::Min => greatest,
            }
        });
        words.collect()
    }
}
