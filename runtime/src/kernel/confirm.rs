//! The checks with which rustc confirms what `#[kernel]` assumed from spelling.
//!
//! The macro calls these from a copy of the kernel that is never run. Each compiles only if the
//! assumption holds, and its trait has the error that the user sees if not.

pub use crate::base::Absent;

/// Stands for a kernel's signature or a type's layout, as the macro saw it.
pub struct Id<const HASH: u64>;

/// Implemented by each `#[kernel]` struct and enum.
#[diagnostic::on_unimplemented(
    message = "`{Self}` is not the `#[kernel]` type that this was taken for",
    note = "if an unmarked item hides a `#[kernel]` one of the same name, mark it or rename it"
)]
pub trait Marked {
    /// An [`Id`].
    type Layout;
    /// Any value. rustc takes it as a pattern only if `==` is derived.
    const SAMPLE: Self;
    /// A struct whose fields have the same names and visibility, and which has no `Deref`.
    type Fields;
}

pub fn fields<T: Marked>(_: T) -> T::Fields {
    unreachable!("{NEVER_RUN}")
}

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
    SameBinding(
        "a kernel cannot tell which declaration this name refers to",
        "macros have made several that are spelled alike; rename one"
    );
}

pub fn same_type<Written: SameType<Assumed>, Assumed>() {}

/// What rustc found, and what the macro assumed. As two arguments, rustc would infer the type of the
/// second from the first, and report a plain mismatch.
pub struct Both<Found, Assumed>(pub Found, pub Assumed);

pub fn marked<T: Marked<Layout: SameType<Layout>>, Layout>(_: Both<T, Layout>) {}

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
        "give it a typed `let`, or write `as {Self}` after it"
    ) for ;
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
    ) for f32, f64, u32, i32, u64, i64, usize, bool;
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
impl<T> Reference for &T {}
#[diagnostic::do_not_recommend]
impl<T> Reference for &mut T {}
#[diagnostic::do_not_recommend]
impl<const BYTES: usize, T> ReachesBuiltIn for ([u8; BYTES], T) {}

/// Takes a method's receiver apart, a reference at a time.
///
/// Rust looks for a method on each reference before it looks on the value, and on an array before
/// it looks on the slice. A method of the user's at such a step would win over the built-in one.
/// The functions here are inherent where they apply, and else come from [`Fallback`].
pub struct Steps<T>(pub T);

/// Gives [`Steps`] the step through one kind of reference.
macro_rules! references {
    ($($reference:ty),*) => {$(
        impl<'a, T> Steps<$reference> {
            /// The reference, and what is behind it.
            pub fn __split(self) -> ($reference, T) {
                unreachable!("{NEVER_RUN}")
            }
        }
    )*};
}

references!(&'a T, &'a mut T);

impl<T, const LEN: usize> Steps<[T; LEN]> {
    pub fn __array(self) -> [T; LEN] {
        self.0
    }
}

/// A step that the receiver does not have. Its own methods win over any trait's.
pub struct NoStep;

pub trait Fallback<T>: Sized {
    fn __split(self) -> (NoStep, T);

    fn __array(self) -> NoStep {
        NoStep
    }
}

impl<T> Fallback<T> for Steps<T> {
    fn __split(self) -> (NoStep, T) {
        (NoStep, self.0)
    }
}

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
        /// Has every built-in method on `&mut self`, which Rust tries last at each step. So a call
        /// reaches it only if the user has no method of that name there.
        #[allow(clippy::wrong_self_convention, clippy::len_without_is_empty)]
        pub trait Probe {
            $(fn $method(&mut self $(, $param: ())*) -> Absent { Absent })*
        }

        #[allow(clippy::wrong_self_convention, clippy::len_without_is_empty)]
        impl NoStep {
            $(pub fn $method(self $(, $param: ())*) -> Absent { Absent })*
        }
    };
}

kernwise_macros::with_methods!(probes);

impl<T> Probe for &T {}
impl<T> Probe for &mut T {}
impl<T, const LEN: usize> Probe for [T; LEN] {}
