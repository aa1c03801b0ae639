//! Wraps a rule's kernel in all that a step does to each element, so that it is one pass.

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
/// # Kinds of moment
///
/// A moment may be given a kind, as in `fuse!(update(m: Signed, v: Square, start: Exact; Settings))`.
///
/// | kind | promises or asks | in 8 bits |
/// | --- | --- | --- |
/// | `Signed` | it may have either sign | it has a sign, and a tiny value may round to 0 |
/// | `Square` | it is never negative | it has a wider range, and only 0 is stored as 0 |
/// | `Exact` | it stays in f32 when the others are compact or quantized | |
/// | none | | a block with a negative value is `Signed`, and any other `Square` |
///
/// # Norms and sums
///
/// A kernel may return a value. A first pass, which keeps none of the kernel's writes, then gathers
/// those for the [`Context`](crate::optim::Context). So the value must not depend on what is gathered.
///
/// - `fuse!(update(m, v; Settings) -> f32)` takes the norms of each tensor's weights and of the
///   values, such as a layer-wise rule's directions.
/// - `fuse!(update(m, v; Settings) -> [f32; 2])` takes the sums of up to four values, over each
///   tensor and over all of them.
///
/// # Scalars
///
/// `fuse!(update(m, v; Settings), then adapt(d, r))` keeps up to four named numbers for each tensor.
/// They start as zeros, and the kernel finds them in `context.scalars`. After a tensor's update this
/// kernel runs once, with the same context, so a tensor that sits a step out keeps its own:
///
/// ```text
/// fn adapt(d: &mut f32, r: &mut f32, settings: Settings, context: Context)
/// ```
///
/// Prodigy has all of these:
///
/// ```
#[doc = include_str!("../../examples/prodigy.rs")]
/// ```
#[doc(hidden)]
#[macro_export]
macro_rules! __fuse {
    (
        $($kernel:ident)::+ ($($moment:ident $(: $kind:ident)?),*; $settings:ty) $(-> $result:tt)?
        $(, then $($finish:ident)::+ ($($scalar:ident),+))?
    ) => {
        $crate::__fuse!(
            @name [] [$([$moment $($kind)?])*]
            [$($kernel)::+] $settings, [$($result)?] [$([$($finish)::+] $($scalar)+)?]
        )
    };

    // Each moment becomes `[name kind code_type decode encode [variables]]`. The variables of
    // different moments are distinct, since each comes from its own expansion.
    (@name [$($done:tt)*] [[$moment:ident] $($rest:tt)*] $($other:tt)*) => {
        $crate::__fuse!(
            @name [$($done)* [$moment Any u32 decode encode [value values scale new top has_negative]]]
            [$($rest)*] $($other)*
        )
    };
    (@name [$($done:tt)*] [[$moment:ident Exact] $($rest:tt)*] $($other:tt)*) => {
        $crate::__fuse!(
            @name [$($done)* [$moment Exact f32 read_exact write_exact [value values scale new top]]]
            [$($rest)*] $($other)*
        )
    };
    (@name [$($done:tt)*] [[$moment:ident $kind:ident] $($rest:tt)*] $($other:tt)*) => {
        $crate::__fuse!(
            @name [$($done)* [$moment $kind u32 decode encode [value values scale new top]]]
            [$($rest)*] $($other)*
        )
    };
    (@name $moments:tt [] $kernel:tt $settings:ty, [] $finish:tt) => {
        $crate::__fuse!(@all $kernel $moments $settings, (), ::core::option::Option::None, $finish)
    };
    (@name $moments:tt [] $kernel:tt $settings:ty, [f32] $finish:tt) => {
        $crate::__fuse!(
            @all $kernel $moments $settings, f32,
            $crate::__fuse!(@first Norms norm_terms, $kernel $moments $settings), $finish
        )
    };
    (@name $moments:tt [] $kernel:tt $settings:ty, [[f32; $count:literal]] $finish:tt) => {{
        const _: () = ::core::assert!($count <= 4, "a rule has at most 4 sums");
        $crate::__fuse!(
            @all $kernel $moments $settings, [f32; $count],
            $crate::__fuse!(@first Sums sum_terms, $kernel $moments $settings), $finish
        )
    }};

    (
        @all $kernel:tt [$([$moment:ident $kind:ident $($code:tt)*])*] $settings:ty, $result:ty,
        $first_pass:expr, [$($finish:tt $($scalar:ident)+)?]
    ) => {
        $crate::optim::Update::new(
            &[$((::core::stringify!($moment), $crate::optim::__private::MomentKind::$kind)),*],
            &[$($(::core::stringify!($scalar)),+)?],
            $first_pass,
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
            // A kernel for each precision and weight type, so that none branches on them.
            [
                [
                    $crate::__fuse!(@elements Exact F32, $kernel [$($moment $kind)*] $settings, $result),
                    $crate::__fuse!(@elements Exact F16, $kernel [$($moment $kind)*] $settings, $result),
                    $crate::__fuse!(@elements Exact Bf16, $kernel [$($moment $kind)*] $settings, $result),
                ],
                [
                    $crate::__fuse!(@elements Stochastic F32, $kernel [$($moment $kind)*] $settings, $result),
                    $crate::__fuse!(@elements Stochastic F16, $kernel [$($moment $kind)*] $settings, $result),
                    $crate::__fuse!(@elements Stochastic Bf16, $kernel [$($moment $kind)*] $settings, $result),
                ],
                [
                    $crate::__fuse!(@blocks F32, $kernel [$([$moment $kind $($code)*])*] $settings, $result),
                    $crate::__fuse!(@blocks F16, $kernel [$([$moment $kind $($code)*])*] $settings, $result),
                    $crate::__fuse!(@blocks Bf16, $kernel [$([$moment $kind $($code)*])*] $settings, $result),
                ],
            ],
            $crate::__fuse!(@finish $settings, $($finish $($scalar)+)?),
        )
    };

    // The update of f32 or bf16 moments.
    (@index Exact) => { 0 };
    (@index Stochastic) => { $crate::optim::__private::WrappingIndex };
    (
        @elements $format:ident $dtype:ident, [$($kernel:tt)*] [$($moment:ident $kind:ident)*]
        $settings:ty, $result:ty
    ) => {
        |list, steps, tables| {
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
                hyper: __optim::Hyperparams,
                settings: $settings,
            ) {
                let grad = __optim::gradient(kept, *zeroed, step);
                *zeroed = 0.0;
                if step.skip {
                    return;
                }
                let (format, dtype) = (__optim::StateFormat::$format, __optim::Dtype::$dtype);
                let mut exact = __optim::restore(format, *weights, *low, dtype);
                let _: $result = $($kernel)*(&mut exact, grad, $($moment,)* settings, __optim::context_of(step, hyper));
                let mut noise = __optim::first_noise(step.key, index);
                __optim::store_weight(format, exact, weights, low, dtype, &mut noise);
                $(__optim::store_moment(format, __optim::MomentKind::$kind, $moment, &mut noise);)*
            }

            #[allow(irrefutable_let_patterns)]
            let [$($moment,)* ..] = &mut list.moments[..] else { ::core::unreachable!() };
            let (kept, zeroed) = list.grads.kept_and_zeroed();
            rule_step::launch(
                &mut list.weights, list.low.as_mut(), kept, zeroed, $($moment.values(),)*
                $crate::__fuse!(@index $format), steps, tables.hyperparams, tables.settings,
            )
        }
    };

    // The update of 8-bit moments. A block's scales depend on all its new moments, which wait in scratch.
    (
        @blocks $dtype:ident, [$($kernel:tt)*]
        [$([
            $moment:ident $kind:ident $code:ident $decode:ident $encode:ident
            [$value:ident $values:ident $scale:ident $new:ident $top:ident $($has_negative:ident)?]
        ])*]
        $settings:ty, $result:ty
    ) => {
        |list, steps, tables| {
            use $crate::optim::__private as __optim;

            #[__optim::kernel]
            #[allow(clippy::too_many_arguments, clippy::needless_range_loop)]
            fn rule_step(
                weights: &mut [f32],
                kept: &[f32],
                zeroed: &mut [f32],
                $($moment: &mut [$code], $scale: &mut u32, $values: &mut [f32],)*
                block: u32,
                step: __optim::ParamStep,
                hyper: __optim::Hyperparams,
                settings: $settings,
            ) {
                if !step.skip {
                    // Each draw is uniform, and a block's together are spread more evenly than by chance.
                    let first = __optim::first_noise(step.key, block);
                    $(let mut $top = 0_i32; $(let mut $has_negative = false;)?)*
                    for i in 0..weights.len() {
                        let (mut weight, grad) = (weights[i], __optim::gradient(kept[i], zeroed[i], step));
                        $(let mut $value = __optim::$decode(__optim::MomentKind::$kind, $moment[i], *$scale);)*
                        let _: $result = $($kernel)*(&mut weight, grad, $(&mut $value,)* settings, __optim::context_of(step, hyper));
                        let mut noise = first.wrapping_add(i as u32);
                        weights[i] = __optim::round_weight(weight, __optim::Dtype::$dtype, &mut noise);
                        $(
                            $values[i] = $value;
                            $top = $top.max(__optim::magnitude($value));
                            $($has_negative |= $value.is_sign_negative();)?
                        )*
                    }
                    $(let $new = __optim::block_scale(__optim::MomentKind::$kind, $top, false $(| $has_negative)?);)*
                    for i in 0..weights.len() {
                        let mut noise = first.wrapping_add(i as u32);
                        let _weights_draw = __optim::draw(&mut noise);
                        $(
                            let draw = __optim::draw(&mut noise);
                            $moment[i] = __optim::$encode(__optim::MomentKind::$kind, $values[i], $new, draw);
                        )*
                    }
                    $(*$scale = $new;)*
                }
                zeroed.fill(0.0);
            }

            #[allow(irrefutable_let_patterns)]
            let [$($moment,)* ..] = &mut list.moments[..] else { ::core::unreachable!() };
            $(let ($moment, $scale) = __optim::InBlocks::<$code>::lists($moment);)*
            let (kept, zeroed) = list.grads.kept_and_zeroed();
            let len = __optim::BLOCK;
            rule_step::launch(
                __optim::chunks(&mut list.weights, len),
                __optim::in_chunks(kept, len),
                __optim::in_chunks(zeroed, len),
                $(__optim::in_chunks($moment, len), $scale, __optim::Unused,)*
                __optim::WrappingIndex, steps, tables.hyperparams, tables.settings,
            )
        }
    };

    // The first pass, for moments that are floats and for those in 8 bits.
    (
        @first $pass:ident $terms:ident, [$($kernel:tt)*]
        [$([
            $moment:ident $kind:ident $code:ident $decode:ident $encode:ident
            [$value:ident $values:ident $scale:ident $($unused:ident)*]
        ])*]
        $settings:ty
    ) => {
        ::core::option::Option::Some(($crate::optim::__private::FirstPass::$pass, |list, steps, tables, sums| {
            use $crate::optim::__private as __optim;

            #[__optim::kernel]
            #[allow(clippy::too_many_arguments)]
            fn rule_terms(
                weights: f32,
                low: i32,
                grads: f32,
                $(mut $moment: f32,)*
                step: __optim::ParamStep,
                hyper: __optim::Hyperparams,
                settings: $settings,
                dtype: __optim::Dtype,
            ) -> __optim::FirstPassSums {
                let grad = __optim::gradient(grads, 0.0, step);
                let before = __optim::restore(__optim::StateFormat::Exact, weights, low, dtype);
                let mut after = before;
                let result = $($kernel)*(&mut after, grad, $(&mut $moment,)* settings, __optim::context_of(step, hyper));
                __optim::$terms(weights, before, result)
            }

            #[__optim::kernel]
            #[allow(clippy::too_many_arguments, clippy::needless_range_loop)]
            fn rule_block_terms(
                weights: &[f32],
                grads: &[f32],
                $($moment: &[$code], $scale: &[u32],)*
                step: __optim::ParamStep,
                hyper: __optim::Hyperparams,
                settings: $settings,
            ) -> __optim::FirstPassSums {
                let [[mut a, mut b, mut c], [mut d, mut e, mut f]] = [[0.0_f32; 3]; 2];
                for i in 0..weights.len() {
                    $(
                        let scale = $scale[i / __optim::BLOCK];
                        let $value = __optim::$decode(__optim::MomentKind::$kind, $moment[i], scale);
                    )*
                    let [first, second] =
                        rule_terms(weights[i], 0, grads[i], $($value,)* step, hyper, settings, __optim::Dtype::F32);
                    a += first[0];
                    b += first[1];
                    c += first[2];
                    d += second[0];
                    e += second[1];
                    f += second[2];
                }
                [[a, b, c], [d, e, f]]
            }

            #[allow(irrefutable_let_patterns)]
            let [$($moment,)* ..] = &mut list.moments[..] else { ::core::unreachable!() };
            if list.kind.treatment.precision != __optim::Precision::Quantized {
                return rule_terms::reduce_into(
                    sums, __optim::Sum, &list.weights, list.low.as_ref(), list.grads.as_input(),
                    $($moment.values().as_deref(),)* steps, tables.hyperparams, tables.settings, list.kind.dtype,
                );
            }
            // A row's terms wait in memory, so a row is many blocks.
            let (len, blocks) = (__optim::BLOCK * __optim::BLOCKS_IN_ROW, __optim::BLOCKS_IN_ROW);
            $(let ($moment, $scale) = __optim::InBlocks::<$code>::lists($moment);)*
            rule_block_terms::reduce_into(
                sums, __optim::Sum, __optim::chunks(&list.weights, len), __optim::chunks(list.grads.as_input(), len),
                $(__optim::in_chunks($moment, len), __optim::in_chunks($scale, blocks),)* steps, tables.hyperparams, tables.settings,
            )
        }))
    };

    (@finish $settings:ty,) => { ::core::option::Option::None };
    (@finish $settings:ty, [$($finish:tt)*] $($scalar:ident)+) => {
        ::core::option::Option::Some(|steps, tables, rule| {
            use $crate::optim::__private as __optim;

            #[__optim::kernel]
            fn rule_finish(step: &mut __optim::ParamStep, hyper: __optim::Hyperparams, settings: $settings, rule: u32) {
                if __optim::is_stepped_by(*step, hyper, rule) {
                    let [$(mut $scalar,)+ ..] = step.scalars;
                    $($finish)*($(&mut $scalar,)+ settings, __optim::context_of(*step, hyper));
                    step.scalars = __optim::four([$($scalar),+]);
                }
            }

            rule_finish::launch(steps, tables.hyperparams, tables.settings, rule)
        })
    };
}

pub(super) use __fuse as fuse;
