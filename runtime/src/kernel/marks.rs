//! What a kernel can say to the compiler, in words that also mean something in plain Rust.

use kernwise_macros::kernel;

use crate::base::Float;

/// Returns `value`, but a derivative takes it for a constant.
///
/// ```
/// use kernwise::{detach, kernel};
///
/// #[kernel(grad)]
/// fn straight_through(x: f32) -> f32 {
///     x + detach(x.round() - x)
/// }
///
/// let mut dx = [0.0_f32];
/// straight_through::backward(&mut dx, &[0.3_f32], 1.0)?;
/// assert_eq!((straight_through(0.3), dx), (0.0, [1.0]));
/// # Ok::<(), kernwise::Error>(())
/// ```
#[kernel(__detached)]
pub fn detach<F: Float>(value: F) -> F {
    value
}

/// Gives every iterator a fold that a kernel may run in parallel.
pub trait Unordered: Iterator + Sized {
    /// [`Iterator::fold`], with the promise that the order does not matter.
    ///
    /// `combine` must be associative and commutative, and `identity` must leave any value as it is.
    /// A launch then combines the items of a row in a tree, which is the same on every run.
    ///
    /// ```
    /// use kernwise::{Device, Unordered, kernel};
    ///
    /// #[kernel]
    /// fn argmax(row: &[f32]) -> u32 {
    ///     let pairs = row.iter().copied().zip(0..);
    ///     let wins = |a: (f32, u32), b: (f32, u32)| a.0 > b.0 || (a.0 == b.0 && a.1 < b.1);
    ///     pairs.fold_unordered((f32::NEG_INFINITY, u32::MAX), |a, b| if wins(b, a) { b } else { a }).1
    /// }
    ///
    /// let x = Device::best()?.upload(&[1.0_f32, 7.0, 7.0, 9.0, 3.0, 0.0])?;
    /// assert_eq!(argmax::map::<u32>(x.shaped(&[2, 3])?)?.to_vec()?, [1, 0]);
    /// # Ok::<(), kernwise::Error>(())
    /// ```
    fn fold_unordered(
        self,
        identity: Self::Item,
        combine: impl FnMut(Self::Item, Self::Item) -> Self::Item,
    ) -> Self::Item {
        self.fold(identity, combine)
    }
}

impl<I: Iterator> Unordered for I {}
