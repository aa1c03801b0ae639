//! Wraps a rule's kernel in all that a step does to each element, so that it is one pass.

#![allow(missing_docs, reason = "public only for the macro's expansion")]

use std::fmt;

use kernwise::{PerTensor, Result, View, ViewMut, kernel};

use super::extended::power_of_two;
use super::param::Stored;
use super::rounding::Keeping;
use super::ticket::{FACTOR_RAISE, Ticket, note_norms};
use crate::norm::euclidean::{Squares, scaled_squares};

/// Makes a [`Rule::UPDATE`](crate::optim::Rule::UPDATE) from a kernel.
///
/// `fuse!(update(m, v; Settings))` takes a kernel of this form, with any number of moments:
///
/// ```text
/// fn update(w: &mut f32, g: f32, m: &mut f32, v: &mut f32, settings: Settings, context: Context)
/// ```
///
/// `g` is already unscaled and clipped. Moments start as zeros, and have the names given here in
/// checkpoints and in [`Rule::uses`](crate::optim::Rule::uses).
///
/// `fuse!(update(m, v; Settings) -> f32)` takes a layer-wise rule, whose kernel returns a value,
/// such as its direction. A first pass, which keeps none of the kernel's writes, takes the norms of
/// each tensor's weights and of those values for the [`Context`](crate::optim::Context). So the
/// value must not depend on them.
#[doc(hidden)]
#[macro_export]
macro_rules! __fuse {
    ($($kernel:ident)::+ ($($moment:ident),*; $settings:ty)) => {
        $crate::__fuse!(@all [$($kernel)::+] [$($moment)*] $settings, (), ::core::option::Option::None)
    };
    ($($kernel:ident)::+ ($($moment:ident),*; $settings:ty) -> f32) => {
        $crate::__fuse!(@all [$($kernel)::+] [$($moment)*] $settings, f32, ::core::option::Option::Some(
            |pass, squares| {
                use $crate::optim::__private as __optim;

                #[__optim::kernel]
                #[allow(clippy::too_many_arguments)]
                fn rule_norms(
                    weights: f32,
                    low: i32,
                    kept: f32,
                    mut zeroed: f32,
                    $(mut $moment: f32,)*
                    ticket: __optim::Ticket,
                    settings: $settings,
                    stored: __optim::Stored,
                ) -> __optim::LayerSquares {
                    let grad = __optim::gradient(kept, &mut zeroed, ticket);
                    let before = __optim::restore(__optim::Keeping::Exact, weights, low, stored);
                    let mut after = before;
                    let result = $($kernel)::+(&mut after, grad, $(&mut $moment,)* settings, ticket.context);
                    __optim::layer_squares(weights, before, result)
                }

                let [$($moment),*] = &pass.moments[..] else { ::core::unreachable!() };
                rule_norms::reduce_into(
                    squares, __optim::Sum, &pass.weights, pass.low.as_ref(), pass.kept.as_ref(),
                    pass.zeroed.as_ref(), $($moment.as_ref(),)* &*pass.tickets, pass.settings, pass.stored,
                )
            }
        ))
    };
    (@all $kernel:tt [$($moment:ident)*] $settings:ty, $result:ty, $measure:expr) => {
        $crate::optim::Update::new(
            &[$(::core::stringify!($moment)),*],
            $measure,
            // A kernel for each way of keeping weights, so that none pays for another's rounding.
            [
                $crate::__fuse!(@one Exact F32, $kernel [$($moment)*] $settings, $result),
                $crate::__fuse!(@one Exact F16, $kernel [$($moment)*] $settings, $result),
                $crate::__fuse!(@one Exact Bf16, $kernel [$($moment)*] $settings, $result),
                $crate::__fuse!(@one Stochastic F32, $kernel [$($moment)*] $settings, $result),
                $crate::__fuse!(@one Stochastic F16, $kernel [$($moment)*] $settings, $result),
                $crate::__fuse!(@one Stochastic Bf16, $kernel [$($moment)*] $settings, $result),
            ],
        )
    };
    (@index Exact) => { 0 };
    (@index Stochastic) => { $crate::optim::__private::WrappingIndex };
    (@one $keeping:ident $stored:ident, [$($kernel:tt)*] [$($moment:ident)*] $settings:ty, $result:ty) => {
        |pass| {
            use $crate::optim::__private as __optim;

            #[__optim::kernel]
            #[allow(clippy::too_many_arguments)]
            fn rule_step(
                weights: &mut f32,
                low: &mut i32,
                kept: f32,
                zeroed: &mut f32,
                $($moment: &mut f32,)*
                index: u32,
                ticket: __optim::Ticket,
                settings: $settings,
            ) {
                let grad = __optim::gradient(kept, zeroed, ticket);
                if ticket.skip {
                    return;
                }
                let (keeping, stored) = (__optim::Keeping::$keeping, __optim::Stored::$stored);
                let mut exact = __optim::restore(keeping, *weights, *low, stored);
                let _: $result = $($kernel)*(&mut exact, grad, $($moment,)* settings, ticket.context);
                let mut noise = __optim::first_noise(ticket.key, index);
                __optim::store_weight(keeping, exact, weights, low, stored, &mut noise);
                $(__optim::store_moment(keeping, $moment, &mut noise);)*
            }

            let [$($moment),*] = &mut pass.moments[..] else { ::core::unreachable!() };
            rule_step::launch(
                &mut pass.weights, pass.low.as_mut(), pass.kept.as_ref(), pass.zeroed.as_mut(),
                $($moment.as_mut(),)* $crate::__fuse!(@index $keeping), &*pass.tickets, pass.settings,
            )
        }
    };
}

type Measure<S> = fn(&Pass<'_, S>, &mut PerTensor<LayerSquares>) -> Result<()>;
type NoteNorms<S> =
    fn(&mut PerTensor<Ticket>, &PerTensor<LayerSquares>, &PerTensor<S>) -> Result<()>;
type Apply<S> = fn(&mut Pass<'_, S>) -> Result<()>;

/// A rule's kernel with settings of type `S`, as [`fuse!`](super::fuse) wraps it.
pub struct Update<S> {
    pub(super) moments: &'static [&'static str],
    pub(super) measure: Option<Measure<S>>,
    /// Puts what `measure` found into each tensor's context.
    pub(super) note_norms: NoteNorms<S>,
    /// For each [`Keeping`], and within that each [`Stored`].
    apply: [Apply<S>; 6],
}

impl<S> Update<S> {
    #[doc(hidden)]
    pub const fn new(
        moments: &'static [&'static str],
        measure: Option<Measure<S>>,
        apply: [Apply<S>; 6],
    ) -> Self {
        assert!(moments.len() <= 32, "a rule has at most 32 moments");
        let mut rest = moments;
        while let [name, others @ ..] = rest {
            let is_taken = matches!(name.as_bytes(), b"step" | b"low_part");
            assert!(
                !is_taken,
                "checkpoints use the names `step` and `low_part`; rename the moment"
            );
            rest = others;
        }
        let note_norms: NoteNorms<S> = |tickets, squares, _| note_norms::launch(tickets, squares);
        Self { moments, measure, note_norms, apply }
    }

    /// For a rule that derives more from the norms, once for each tensor.
    pub(super) const fn noting_norms(self, note_norms: NoteNorms<S>) -> Self {
        Self { note_norms, ..self }
    }

    pub(super) fn apply(&self, keeping: Keeping, pass: &mut Pass<S>) -> Result<()> {
        // The kernel does its own rounding.
        if pass.stored == Stored::Bf16 {
            pass.weights.iter_mut().for_each(ViewMut::truncate_bf16);
        }
        if let Keeping::Stochastic = keeping {
            pass.moments.iter_mut().flatten().flatten().for_each(ViewMut::truncate_bf16);
        }
        self.apply[3 * keeping as usize + pass.stored as usize](pass)
    }
}

impl<S> fmt::Debug for Update<S> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Update").field("moments", &self.moments).finish_non_exhaustive()
    }
}

/// The arguments of one launch. Lists have a place for every parameter that the optimizer knows,
/// with empty views for those that take no part.
pub struct Pass<'a, S> {
    pub weights: Vec<ViewMut<'a, f32>>,
    pub low: Option<Vec<ViewMut<'a, i32>>>,
    /// The gradients are either here or in `zeroed`.
    pub kept: Option<Vec<View<'a, f32>>>,
    pub zeroed: Option<Vec<ViewMut<'a, f32>>>,
    pub moments: Vec<Option<Vec<ViewMut<'a, f32>>>>,
    pub tickets: &'a mut PerTensor<Ticket>,
    pub settings: &'a PerTensor<S>,
    pub stored: Stored,
}

/// The gradient, unscaled and clipped. One of the two is unused, and so has no bits set.
#[kernel]
pub fn gradient(kept: f32, zeroed: &mut f32, ticket: Ticket) -> f32 {
    let raw = f32::from_bits(kept.to_bits() | zeroed.to_bits());
    *zeroed = 0.0;
    let scaled = raw * ticket.factor;
    if ticket.is_factor_raised { scaled * power_of_two(-FACTOR_RAISE) } else { scaled }
}

/// Those of a tensor's weights, and of its rule's results.
#[kernel]
pub type LayerSquares = [Squares; 2];

#[kernel]
pub fn layer_squares(stored: f32, exact: f32, result: f32) -> LayerSquares {
    // Weights that the caller has zeroed must have norm 0, whatever low parts are left. An infinite
    // weight, as in a mask, must not spoil the others' steps.
    let weight = if exact.is_finite() { exact } else { 0.0 };
    [scaled_squares(if stored == 0.0 { 0.0 } else { weight }), scaled_squares(result)]
}
