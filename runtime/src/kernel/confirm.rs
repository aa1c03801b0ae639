//! The checks with which rustc confirms what `#[kernel]` assumed from spelling.
//!
//! The macro calls these from a copy of the kernel that is never run. Each compiles only if the
//! assumption holds, and its trait has the error that the user sees if not.

use std::cmp::Ordering;
use std::marker::PhantomData;

/// With this in scope, a namesake of `fold_unordered` is ambiguous.
pub use super::marks::Unordered;
pub use crate::base::Absent;

/// The macros that a kernel may use. Beside a glob of these, one of the user's is ambiguous.
pub mod macros {
    pub use std::{assert, assert_eq, assert_ne, cfg, matches, panic, todo, unimplemented};
    pub use std::{debug_assert, debug_assert_eq, debug_assert_ne, unreachable};
}

/// Stands for a kernel's signature or a type's layout, as the macro saw it.
pub struct Id<const HASH: u64>;

/// Implemented by each `#[kernel]` struct and enum.
#[diagnostic::on_unimplemented(
    message = "`{Self}` is not the `#[kernel]` type that this was taken for",
    note = "if an unmarked item hides a `#[kernel]` one of the same name, mark it or rename it"
)]
pub trait Marked: Sized + 'static {
    /// An [`Id`].
    type Layout;
    /// Any value. rustc takes it as a pattern only if `==` is derived.
    const SAMPLE: Self;
    /// A struct whose fields have the same names and visibility, and which has no `Deref`.
    type Fields;
    /// For an enum with fields, a value of each variant.
    const VARIANTS: &'static [Self] = &[];
}

#[diagnostic::do_not_recommend]
impl Marked for Ordering {
    type Layout = Id<0>;
    const SAMPLE: Self = Self::Equal;
    type Fields = ();
}

pub const fn nth_variant<T: Marked<Layout: SameType<Id<HASH>>> + Copy, const HASH: u64>(
    _: Id<HASH>,
    position: usize,
) -> T {
    T::VARIANTS[position]
}

pub fn fields<T: Marked>(_: &T) -> T::Fields {
    unreachable!("{NEVER_RUN}")
}

pub fn some<T>(_: &Option<T>) -> &T {
    unreachable!("{NEVER_RUN}")
}

pub fn after<T>(_check: (), value: T) -> T {
    value
}

pub fn iterator(_: &impl Iterator) {}

const NEVER_RUN: &str = "the copy of a kernel is never run";

/// Declares traits that hold only between a type and itself.
macro_rules! equalities {
    ($($name:ident($message:literal, $note:literal);)*) => {$(
        #[diagnostic::on_unimplemented(message = $message, label = "used here", note = $note)]
        pub trait $name<Assumed> {}

        #[diagnostic::do_not_recommend]
        impl<T> $name<T> for T {}
    )*};
}

equalities! {
    SameKernel(
        "this calls a function that is not marked `#[kernel]`",
        "it hides a kernel of the same name; mark it `#[kernel]` too, or rename it"
    );
    SameType(
        "`{Self}` is not the type that this was taken for",
        "if an unmarked item hides a primitive or a `#[kernel]` type, mark it or rename it"
    );
    SameBuiltIn(
        "this calls a function of your own, where a kernel has a built-in one of the same name",
        "a kernel cannot see that code; move it to a free function, and mark that `#[kernel]`"
    );
    SameOperand(
        "this operator has a `#[kernel] impl` for another type than `{Self}`",
        "of the impls for two types and references to them, a kernel can use only the marked one"
    );
    SameLiteral(
        "this literal is a `{Self}`, but the kernel took it for a `{Assumed}`",
        "give it a suffix, as in `2.0_f32`"
    );
    SameBinding(
        "a kernel cannot tell which declaration this name refers to",
        "macros have made several that are spelled alike; rename one"
    );
}

pub fn same_type<Written: SameType<Assumed>, Assumed>() {}

/// What rustc found, and what the macro assumed. As two arguments, rustc would infer the type of the
/// second from the first, and report a plain mismatch.
pub struct Both<Found, Assumed>(pub Found, pub Assumed);

pub fn marked<T: Marked<Layout: SameType<Layout>>, Layout>(_: Both<&T, Layout>) {}

pub fn has_type<Found: ?Sized + SameType<Assumed>, Assumed>(_: Both<&Found, PhantomData<Assumed>>) {
}

pub fn operand<Found: SameOperand<Assumed>, Assumed>(_: Both<&Found, PhantomData<Assumed>>) {}

/// A number's own type. rustc cannot infer a literal's type from a bound on `Is`, so a check
/// through it sees the type that the literal has in the user's function.
pub trait Number {
    type Is;
}

macro_rules! numbers {
    ($($ty:ty)*) => { $(impl Number for $ty { type Is = Self; })* };
}

numbers!(f32 f64 u8 u16 u32 u64 u128 usize i8 i16 i32 i64 i128 isize);

pub fn literal<Found: Number<Is: SameLiteral<Assumed>>, Assumed>(
    _: Both<&Found, PhantomData<Assumed>>,
) {
}

pub fn built_in<Found: SameBuiltIn<Assumed>, Assumed>(both: Both<Found, Assumed>) -> Found {
    both.0
}

pub fn same_binding<Found: SameBinding<Assumed>, Assumed>(_: Both<Found, Assumed>) {}

// A function's type has no name, so a kernel can hand out its own only inside an `impl Sized`. Auto
// traits show through that, which lets `Unpin` say whether a caller has found the same function.
impl<Found: SameKernel<Assumed>, Assumed> Unpin for Both<Found, Assumed> {}

/// Declares a check that a value has one of some types.
macro_rules! one_of {
    ($($check:ident: $name:ident($message:literal, $note:literal) for $($ty:ty),*;)*) => {$(
        #[diagnostic::on_unimplemented(message = $message, label = "used here", note = $note)]
        pub trait $name {}

        $(#[diagnostic::do_not_recommend] impl $name for $ty {})*

        pub fn $check(_: impl $name) {}
    )*};
}

one_of! {
    variant: Enum(
        "a kernel learns a const's type from its use, and this use does not show it",
        "mark the const `#[kernel]`, or give this a typed `let`, as in `let x: {Self} = ..`"
    ) for Ordering;
    integer: Integer(
        "a kernel needs an integer here",
        "it cannot see an operator of your own; convert with `as`, or call a `#[kernel]` function"
    ) for u8, u16, u32, u64, u128, usize, i8, i16, i32, i64, i128, isize, char;
    reference: Reference(
        "a kernel can use `*` only on a reference",
        "it cannot see a `Deref` of your own; name the field instead"
    ) for ;
    right_first: RightFirst(
        "with a reference or a generic float on its right, neither side of this may assign",
        "Rust evaluates such an assignment in another order; put the right side in a `let` first"
    ) for f32, f64, u8, u16, u32, u64, usize, i8, i16, i32, i64, bool;
    reaches_built_in: ReachesBuiltIn(
        "this calls a method of your own, where a kernel has a built-in one of the same name",
        "give a literal a type, as in `4.0_f32`; on `F`, use the methods of `kernwise::Float`"
    ) for (NoInherent, Absent);
    few_references: FewReferences(
        "a kernel can call a method through at most two references",
        "use `*` on the receiver"
    ) for NoStep;
}

#[diagnostic::do_not_recommend]
impl<T: Integer> Integer for &T {}
#[diagnostic::do_not_recommend]
impl<T: ?Sized> Reference for &T {}
#[diagnostic::do_not_recommend]
impl<T: ?Sized> Reference for &mut T {}
#[diagnostic::do_not_recommend]
impl<const BYTES: usize, T> ReachesBuiltIn for ([u8; BYTES], T) {}

/// Takes a method's receiver apart, a reference at a time.
///
/// Rust looks for a method on each reference before it looks on the value, and on an array before
/// it looks on the slice. A method of the user's at such a step would win over the built-in one.
/// The functions here are inherent where they apply, and else come from [`Fallback`].
pub struct Steps<T>(pub T);

/// A step that the receiver does not have. Its own methods win over any trait's.
pub struct NoStep;

/// Declares each function of [`Steps`]: its result in general, and that for some types.
macro_rules! steps {
    ($($(#[$docs:meta])* fn $name:ident -> $general:ty { $([$($generics:tt)*] $ty:ty => $result:ty;)* })*) => {
        pub trait Fallback<T>: Sized {
            $($(#[$docs])* fn $name(self) -> $general { unreachable!("{NEVER_RUN}") })*
        }

        $($(impl<'a, $($generics)*> Steps<$ty> {
            pub fn $name(self) -> $result { unreachable!("{NEVER_RUN}") }
        })*)*
    };
}

steps! {
    /// Of a borrowed receiver, the first of two references, and what is behind it.
    fn __outer -> (NoStep, T) {
        [T: ?Sized] &'a &'a &'a T => (&'a &'a T, &'a &'a T);
        [T: ?Sized] &'a &'a &'a mut T => (&'a &'a mut T, &'a &'a mut T);
        [T: ?Sized] &'a &'a mut &'a T => (&'a mut &'a T, &'a &'a T);
        [T: ?Sized] &'a &'a mut &'a mut T => (&'a mut &'a mut T, &'a &'a mut T);
    }
    /// Likewise its first reference.
    fn __split -> (NoStep, T) {
        [T: ?Sized] &'a &'a T => (&'a T, &'a T);
        [T: ?Sized] &'a &'a mut T => (&'a mut T, &'a T);
    }
    fn __array -> NoStep { [T, const LEN: usize] &'a [T; LEN] => [T; LEN]; }
    /// These three drop the step at which the built-in method itself is found.
    fn __unless_shared -> T { [T: ?Sized] &'a T => NoStep; }
    fn __unless_shared_slice -> T { [T] &'a [T] => NoStep; }
    fn __unless_exclusive_slice -> T { [T] &'a mut [T] => NoStep; }
}

impl<T> Fallback<T> for Steps<T> {}

/// Says that rustc finds no inherent method on a number: it is an `F`, or a literal whose type is
/// still open. Any trait in scope can then supply the method.
pub struct NoInherent;
/// Says that `Float` is neither in scope nor among the bounds.
pub struct NoFloat;

/// Each of these loses to a method of the same name, if the value has it.
pub trait Namesakes: Sized {
    /// Every primitive number has this as an inherent method.
    fn to_ne_bytes(self) -> NoInherent {
        NoInherent
    }

    fn __is_float(&self) -> NoFloat {
        NoFloat
    }
}

impl<T> Namesakes for T {}

macro_rules! probes {
    ($($method:ident($($param:tt)*))*) => {
        /// Has every method of the op table on `&mut self`, which Rust tries last at each step. So a call
        /// reaches it only if the user has no method of that name there.
        #[allow(clippy::wrong_self_convention)]
        pub trait Probe {
            $(fn $method(&mut self $(, $param: ())*) -> Absent { Absent })*
        }

        #[allow(clippy::wrong_self_convention)]
        impl NoStep {
            $(pub fn $method(self $(, $param: ())*) -> Absent { Absent })*
        }
    };
}

kernwise_macros::with_methods!(probes);

impl<T> Probe for &T {}
impl<T> Probe for &mut T {}
