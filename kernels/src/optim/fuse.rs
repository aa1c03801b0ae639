//! Wraps a rule's kernel in all that a step does to each element, so that it is one pass.

#![allow(missing_docs, reason = "public only for the macro's expansion")]

use std::fmt;

use kernwise::{PerTensor, Result, Scalar, kernel};

use super::bound_params::ParamList;
use super::extended::power_of_two;
use super::param::{ParamKind, Placement};
use super::param_step::{FACTOR_RAISE, Hyperparams, LayerSquares, ParamStep, store_norms};
use super::rounding::Mode;
use crate::invalid;
use crate::norm::euclidean::scaled_squares;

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
            |list, steps, settings, squares| {
                use $crate::optim::__private as __optim;

                #[__optim::kernel]
                #[allow(clippy::too_many_arguments)]
                fn rule_norms(
                    weights: f32,
                    low: i32,
                    kept: f32,
                    mut zeroed: f32,
                    $(mut $moment: f32,)*
                    step: __optim::ParamStep,
                    settings: $settings,
                    dtype: __optim::Dtype,
                ) -> __optim::LayerSquares {
                    let grad = __optim::gradient(kept, &mut zeroed, step);
                    let before = __optim::restore(__optim::StateFormat::Exact, weights, low, dtype);
                    let mut after = before;
                    let result = $($kernel)::+(&mut after, grad, $(&mut $moment,)* settings, step.context);
                    __optim::layer_squares(weights, before, result)
                }

                let [$($moment),*] = &list.moments[..] else { ::core::unreachable!() };
                let (weights, low, dtype) = (&list.weights, list.low.as_ref(), list.kind.dtype);
                let (read_only, writable) = list.grads.as_inputs();
                rule_norms::reduce_into(
                    squares, __optim::Sum, weights, low, read_only, writable, $($moment.as_ref(),)*
                    steps, settings, dtype,
                )
            }
        ))
    };
    (@all $kernel:tt [$($moment:ident)*] $settings:ty, $result:ty, $sum_squares:expr) => {
        $crate::optim::Update::new(
            &[$(::core::stringify!($moment)),*],
            $sum_squares,
            |settings, hyperparams, new_settings, new_hyperparams| {
                use $crate::optim::__private as __optim;

                #[__optim::kernel]
                fn rule_spread(
                    settings: &mut $settings,
                    hyperparams: &mut __optim::Hyperparams,
                    new_settings: $settings,
                    new_hyperparams: __optim::Hyperparams,
                ) {
                    if __optim::set_group_values(hyperparams, new_hyperparams) {
                        *settings = new_settings;
                    }
                }

                rule_spread::launch(settings, hyperparams, new_settings, new_hyperparams)
            },
            // A kernel for each state format and weight type, so that none branches on them.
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
    (@one $format:ident $dtype:ident, [$($kernel:tt)*] [$($moment:ident)*] $settings:ty, $result:ty) => {
        |list, steps, settings| {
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
                step: __optim::ParamStep,
                settings: $settings,
            ) {
                let grad = __optim::gradient(kept, zeroed, step);
                if step.skip {
                    return;
                }
                let (format, dtype) = (__optim::StateFormat::$format, __optim::Dtype::$dtype);
                let mut exact = __optim::restore(format, *weights, *low, dtype);
                let _: $result = $($kernel)*(&mut exact, grad, $($moment,)* settings, step.context);
                let mut noise = __optim::first_noise(step.key, index);
                __optim::store_weight(format, exact, weights, low, dtype, &mut noise);
                $(__optim::store_moment(format, $moment, &mut noise);)*
            }

            let [$($moment),*] = &mut list.moments[..] else { ::core::unreachable!() };
            let (weights, low) = (&mut list.weights, list.low.as_mut());
            let index = $crate::__fuse!(@index $format);
            match &mut list.grads {
                __optim::GradList::ReadOnly(grads) => rule_step::launch(
                    weights, low, &*grads, __optim::Unused, $($moment.as_mut(),)* index, steps, settings,
                ),
                __optim::GradList::Writable(grads) => rule_step::launch(
                    weights, low, &*grads, __optim::Unused, $($moment.as_mut(),)* index, steps, settings,
                ),
                __optim::GradList::Zeroed(grads) => rule_step::launch(
                    weights, low, __optim::Unused, grads, $($moment.as_mut(),)* index, steps, settings,
                ),
            }
        }
    };
}

pub(super) use __fuse as fuse;

type Steps = PerTensor<ParamStep>;
type SumSquares<S> =
    fn(&ParamList, &Steps, &PerTensor<S>, &mut PerTensor<LayerSquares>) -> Result<()>;
type StoreNorms<S> = fn(&mut Steps, &PerTensor<LayerSquares>, &PerTensor<S>) -> Result<()>;
type Spread<S> =
    fn(&mut PerTensor<S>, &mut PerTensor<Hyperparams>, &Scalar<S>, Hyperparams) -> Result<()>;
type Apply<S> = fn(&mut ParamList, &Steps, &PerTensor<S>) -> Result<()>;

/// A rule's kernel with settings of type `S`, as [`fuse!`](super::fuse) wraps it.
pub struct Update<S> {
    pub(super) moments: &'static [&'static str],
    /// A layer-wise rule's first pass, and the launch that puts its norms in each context.
    pub(super) sum_squares: Option<SumSquares<S>>,
    store_norms: StoreNorms<S>,
    /// The launch that copies one group's hyperparameters to each of its tensors.
    pub(super) spread: Spread<S>,
    /// The update launch for each `StateFormat`, and within that for each `Dtype`.
    apply: [Apply<S>; 6],
}

impl<S> Update<S> {
    #[doc(hidden)]
    pub const fn new(
        moments: &'static [&'static str],
        sum_squares: Option<SumSquares<S>>,
        spread: Spread<S>,
        apply: [Apply<S>; 6],
    ) -> Self {
        assert!(moments.len() <= 32, "a rule has at most 32 moments");
        let mut rest = moments;
        while let [name, others @ ..] = rest {
            let taken = matches!(name.as_bytes(), b"step" | b"low_part");
            assert!(!taken, "checkpoints use the names `step` and `low_part`; rename the moment");
            rest = others;
        }
        let store_norms: StoreNorms<S> = |steps, squares, _| store_norms::launch(steps, squares);
        Self { moments, sum_squares, store_norms, spread, apply }
    }

    /// Replaces the launch that stores the norms, for a rule that derives a learning rate there.
    pub(super) const fn with_store_norms(self, store_norms: StoreNorms<S>) -> Self {
        Self { store_norms, ..self }
    }

    /// Puts each tensor's norms in its context, if the rule is layer-wise.
    pub(super) fn find_norms(
        &self,
        list: &ParamList,
        steps: &mut Steps,
        settings: &PerTensor<S>,
        squares: &mut PerTensor<LayerSquares>,
    ) -> Result<()> {
        let Some(sum_squares) = self.sum_squares else { return Ok(()) };
        sum_squares(list, steps, settings, squares)?;
        (self.store_norms)(steps, squares, settings)
    }

    pub(super) fn apply(
        &self,
        mode: Mode,
        list: &mut ParamList,
        steps: &Steps,
        settings: &PerTensor<S>,
    ) -> Result<()> {
        let launch = self.apply[3 * usize::from(mode != Mode::Exact) + list.kind.dtype as usize];
        launch(list, steps, settings)
    }

    /// Checks that a layer-wise `rule` is given no piece of a tensor in a sharded step.
    pub(super) fn check_whole<'n>(
        &self,
        rule: &str,
        kinds: &[Option<ParamKind>],
        name_of: impl FnOnce(usize) -> &'n str,
    ) -> Result<()> {
        let is_piece =
            |kind: &Option<ParamKind>| kind.is_some_and(|it| it.placement == Placement::Split);
        let piece = self.sum_squares.and_then(|_| kinds.iter().position(is_piece));
        let Some(name) = piece.map(name_of) else { return Ok(()) };
        Err(invalid(format!(
            "{rule} needs the norms of whole tensors, and `{name}` may be a piece of one; give each \
             tensor to one rank and mark it `whole`, or mark it `replicated`"
        )))
    }
}

impl<S> fmt::Debug for Update<S> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Update").field("moments", &self.moments).finish_non_exhaustive()
    }
}

/// The gradient, unscaled and clipped. Either `kept` or `zeroed` is `Unused`, and has no bits set.
#[kernel]
pub fn gradient(kept: f32, zeroed: &mut f32, step: ParamStep) -> f32 {
    let raw = f32::from_bits(kept.to_bits() | zeroed.to_bits());
    *zeroed = 0.0;
    let scaled = raw * step.factor;
    if step.is_factor_raised { scaled * power_of_two(-FACTOR_RAISE) } else { scaled }
}

/// One element's terms of the two norms. `exact` is the `stored` weight with its low part.
#[kernel]
pub fn layer_squares(stored: f32, exact: f32, result: f32) -> LayerSquares {
    // Weights that the caller has zeroed must have norm 0, whatever low parts are left. An infinite
    // weight, as in a mask, must not spoil the others' steps.
    let weight = if exact.is_finite() { exact } else { 0.0 };
    [scaled_squares(if stored == 0.0 { 0.0 } else { weight }), scaled_squares(result)]
}
