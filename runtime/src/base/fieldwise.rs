//! The built-in reductions, which combine a value field by field.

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
pub enum Fieldwise {
    Sum,
    Max,
    Min,
}

/// A type whose every primitive can be combined by `Op`.
#[diagnostic::on_unimplemented(
    message = "`{Op}` cannot combine `{Self}`",
    note = "return a number, such as `x as u32` to count, or combine with a kernel of your own"
)]
pub trait ByField<Op> {}

macro_rules! numbers {
    ($($ty:ty)*) => { $(#[diagnostic::do_not_recommend] impl<Op> ByField<Op> for $ty {})* };
}

numbers!(f32 f64 u32 i32 u64 i64 usize);
impl ByField<Max> for bool {}
impl ByField<Min> for bool {}
impl<Op, V: ByField<Op>, const N: usize> ByField<Op> for [V; N] {}
