//! Every rule, mode and guard, with gradients of every size and weights at the ends of their types.

use kernwise::{Buffer, Device, Holds, Index, Result, Sum, bf16, f16, kernel};
use kernwise_kernels::optim::{
    Adagrad, Adam, AdamW, Lamb, Lars, Lion, LossScale, Optimizer, Param, RmsProp, Sgd,
};
use kernwise_tests::{each_real_device, is_wgpu};

use super::bounded::{Bounded, Format, exact};
use super::formulas::{Element, Formula, Step};

/// Squares leave f32's range near 1e-19 and 2e19, and Adam's second moment does near 6e20.
const SIZES: [f32; 13] =
    [0.0, 1e-45, 1e-43, 2e-37, 1e-30, 1e-20, 1e-10, 1.0, 1e19, 1e20, 1e22, 1e30, 3e38];
/// The elements of a tensor.
const LEN: usize = 4;
const STEPS: usize = 4;

/// A tensor's gradients at one step: a spike, a steady one, one that swings, and a late one.
fn gradients(size: f32, step: usize) -> [f32; LEN] {
    let usual = size.min(1.0);
    let spike = [size, usual, usual, -usual];
    let late = [0.0, -usual, 0.75 * size, 0.0];
    [spike[step], size, [size, -size][step % 2], late[step]]
}

/// Each tensor's weights. The last has a mask.
fn weights(Format { epsilon, least, greatest }: Format) -> [[f64; LEN]; 6] {
    let signed = |size: f64| [size, -size, size, -size];
    let [zero, least, small, one, greatest] =
        [0.0, least, 64.0 * least / epsilon, 1.0, greatest].map(signed);
    [zero, least, small, one, greatest, [1.0, greatest[0], f64::NEG_INFINITY, 0.0]]
}

#[derive(Clone, Copy, Debug)]
struct Guard {
    max_norm: Option<f64>,
    loss_scale: Option<f64>,
    /// A limit on the gradients, under which the unscaled norm fits in an f32.
    ceiling: f32,
}

const GUARDS: [Guard; 5] = [
    Guard { max_norm: None, loss_scale: None, ceiling: f32::MAX },
    Guard { max_norm: Some(1e-3), loss_scale: None, ceiling: 3e37 },
    Guard { max_norm: Some(1e25), loss_scale: Some(1e-6), ceiling: 1e30 },
    Guard { max_norm: None, loss_scale: Some(65536.0), ceiling: f32::MAX },
    Guard { max_norm: Some(1.0), loss_scale: Some(65536.0), ceiling: f32::MAX },
];

trait Weight: Holds<f32> + Into<f64> {
    const RANGE: Format;
    fn narrow(value: f64) -> Self;
}

macro_rules! weights {
    ($($ty:ty: $narrow:expr),*) => {$(
        impl Weight for $ty {
            const RANGE: Format = {
                let (digits, least, most) = (<$ty>::MANTISSA_DIGITS, <$ty>::MIN_EXP, <$ty>::MAX_EXP);
                let epsilon = two_to(1 - digits as i32);
                let greatest = (2.0 - epsilon) * two_to(most - 1);
                Format { epsilon, least: epsilon * two_to(least - 1), greatest }
            };

            fn narrow(value: f64) -> Self {
                $narrow(value)
            }
        }
    )*};
}

weights!(f32: |value| value as f32, f16: f16::from_f64, bf16: bf16::from_f64);

const fn two_to(power: i32) -> f64 {
    f64::from_bits(((1023 + power) as u64) << 52)
}

/// Reads many tensors with one wait for the device.
fn read<S: Weight>(tensors: &[Buffer<S>]) -> Result<Vec<[f64; LEN]>> {
    #[kernel]
    fn in_place(w: f32, index: u32) -> [u32; 4] {
        let mut bits = [0; 4];
        bits[index as usize] = w.to_bits();
        bits
    }

    let bits = in_place::reduce_each(Sum, tensors, Index)?.to_vec()?;
    Ok(bits.into_iter().map(|bits| bits.map(|it| f32::from_bits(it).into())).collect())
}

/// One optimizer's run.
struct Run<'a, R> {
    rule: &'a R,
    guard: Guard,
    is_compact: bool,
    /// Whether the device may take subnormals for zero.
    flushes: bool,
    /// The weights that were checked, and those of them whose bound was tight.
    counts: &'a mut [usize; 2],
}

impl<R: Formula> Run<'_, R> {
    fn on_device(&self, format: Format) -> Format {
        let floor = if self.flushes { f32::MIN_POSITIVE.into() } else { 0.0 };
        Format { least: format.least.max(floor), ..format }
    }

    /// A value that the device reads.
    fn input(&self, value: Bounded) -> Bounded {
        let is_lost = self.flushes && value.value.abs() < f32::MIN_POSITIVE.into();
        Bounded { error: value.error + if is_lost { value.value.abs() } else { 0.0 }, ..value }
    }

    fn train<S: Weight>(&mut self, device: &Device) -> Result<()> {
        let Guard { max_norm, loss_scale, ceiling } = self.guard;
        let mut optimizer = Optimizer::new(self.rule.clone());
        if let Some(max_norm) = max_norm {
            optimizer = optimizer.clip_norm(max_norm);
        }
        if let Some(scale) = loss_scale {
            optimizer = optimizer.loss_scale(LossScale::fixed(scale));
        }
        if self.is_compact {
            optimizer = optimizer.compact(3);
        }
        let start = weights(S::RANGE).map(|it| [it.map(S::narrow); SIZES.len()]).concat();
        let mut tensors = start.iter().map(|it| device.upload(it)).collect::<Result<Vec<_>>>()?;
        let element = |&w: &S| Element { w: exact(w.into()), ..Element::default() };
        let mut expected = Vec::from_iter(start.iter().flatten().map(element));
        let names = Vec::from_iter((0..tensors.len()).map(|at| at.to_string()));
        for step in 0..STEPS {
            let sizes = SIZES.iter().cycle().take(names.len());
            let grads = Vec::from_iter(sizes.flat_map(|size| gradients(size.min(ceiling), step)));
            let uploaded = device.upload(&grads)?;
            let params = tensors.iter_mut().enumerate().map(|(at, w)| {
                Param::new(&names[at], w, uploaded.slice(at * LEN..(at + 1) * LEN).unwrap())
            });
            assert_eq!(optimizer.step(params)?.report()?.skipped, None, "{:?}", self.guard);

            self.set_gradients(&mut expected, &grads);
            for (tensor, found) in expected.chunks_mut(LEN).zip(&read(&tensors)?) {
                self.check::<S>(tensor, found, step);
            }
        }
        Ok(())
    }

    /// Unscales and clips.
    fn set_gradients(&self, elements: &mut [Element], grads: &[f32]) {
        let scale = self.guard.loss_scale.unwrap_or(1.0);
        let norm = grads.iter().map(|&g| f64::from(g)).fold(0.0, f64::hypot) / scale;
        let clip = self.guard.max_norm.map_or(1.0, |limit| (limit / (norm + 1e-6)).min(1.0));
        let factor = Bounded { value: clip / scale, error: 2e-6 * clip / scale };
        for (element, &g) in elements.iter_mut().zip(grads) {
            element.g = self.input(exact(g.into()));
            if factor.value != 1.0 {
                element.g = self.on_device(f32::RANGE).store(element.g * factor);
            }
        }
    }

    /// Steps `tensor` by the formula, and compares it with the weights that the device gave.
    fn check<S: Weight>(&mut self, tensor: &mut [Element], found: &[f64], step: usize) {
        let before = tensor.to_vec();
        // An infinite weight stays, takes no decay, and is no part of the weights' norm.
        for it in tensor.iter_mut() {
            it.w = if it.w.value.is_infinite() { exact(0.0) } else { self.input(it.w) };
        }
        let single = self.on_device(f32::RANGE);
        let moment = if self.is_compact { self.on_device(bf16::RANGE) } else { single };
        self.rule.step(tensor, Step { t: step as i32 + 1, single, moment });

        for ((it, &found), before) in tensor.iter_mut().zip(found).zip(before) {
            // The low part of an f16 has a unit of its own.
            let master = Format { least: single.least.max(S::RANGE.least / 8192.0), ..single };
            it.w = master.store(it.w);
            let expected = self.on_device(S::RANGE).store(it.w);
            let is_right = match before.w.value {
                mask if mask.is_infinite() => found == mask,
                w if R::HAS_BOUNDED_STEPS && w.abs() < 1e4 && (found - w).abs() > 1e3 => false,
                _ if found.is_infinite() && found.signum() * it.w.value > S::RANGE.greatest => true,
                _ => (found - expected.value).abs() <= expected.error,
            };
            assert!(
                is_right,
                "step {step} of {:?} on {} with {:?}, compact: {}, gave {found:e}, not \
                 {expected:?}, from {before:?} to {it:?}",
                self.rule,
                std::any::type_name::<S>(),
                self.guard,
                self.is_compact,
            );
            self.counts[0] += 1;
            self.counts[1] += usize::from(expected.error <= 0.05 * expected.value.abs() + 1e-6);
            // With no low part, the next step starts from what the device stored.
            if self.is_compact || size_of::<S>() == 4 || found.is_infinite() {
                it.w = exact(found);
            } else if it.w.error.is_infinite() {
                it.w = S::RANGE.store(exact(found));
            }
        }
    }
}

fn sweep<R: Formula>(rules: &[R]) {
    each_real_device(|device| {
        // A software adapter takes seconds to compile each rule for each way of storing weights.
        // Rounding is the same for all rules, so there one of them stands for the others.
        let tries_all_storage = !kernwise_tests::is_software(device) || R::NAME == "Lion";
        for rule in rules {
            let counts = &mut [0; 2];
            for (guard, is_compact) in GUARDS.into_iter().flat_map(|it| [(it, false), (it, true)]) {
                let mut run = Run { rule, guard, is_compact, flushes: is_wgpu(device), counts };
                if tries_all_storage || !is_compact {
                    run.train::<f32>(device)?;
                }
                // The guard is the same for every storage type.
                if tries_all_storage && guard.loss_scale.is_none() {
                    run.train::<f16>(device)?;
                    run.train::<bf16>(device)?;
                }
            }
            let [checked, tight] = *counts;
            println!("{tight} of {checked} bounds are tight for {rule:?}");
            assert!(5 * tight > checked, "the bounds are too loose to show anything");
        }
        Ok(())
    });
}

macro_rules! sweeps {
    ($($test:ident: $rule:ident $({ $($field:ident: $value:expr),* })+)*) => {$(
        #[test]
        #[allow(clippy::needless_update, reason = "one case sets all of its rule's fields")]
        fn $test() {
            sweep(&[$($rule { $($field: $value,)* ..$rule::default() }),+]);
        }
    )*};
}

sweeps! {
    sgd: Sgd
        { lr: 1.5, weight_decay: 0.5, maximize: true }
        { lr: 0.1, momentum: 0.9, nesterov: true }
        { lr: 0.1, momentum: 0.5, dampening: 0.75, weight_decay: 2.0 }
    adam: Adam
        { lr: 0.1 }
        { lr: 0.1, betas: (0.5, 0.8), eps: 0.0, weight_decay: 2.0, maximize: true }
    adamw: AdamW
        { lr: 0.1, weight_decay: 2.0 }
        { betas: (0.0, 0.95), amsgrad: true }
    adagrad: Adagrad
        { lr: 1e-3, eps: 0.0 }
        { lr_decay: 0.5, weight_decay: 0.5, initial_accumulator_value: 0.1, maximize: true }
    rmsprop: RmsProp
        { lr: 0.1, eps: 0.0 }
        { centered: true, momentum: 0.5 }
        { alpha: 0.5, centered: true, momentum: 0.9, weight_decay: 2.0, maximize: true }
    lion: Lion
        { lr: 0.1 }
        { lr: 0.01, betas: (0.95, 0.6), weight_decay: 10.0 }
    lamb: Lamb
        { lr: 0.1 }
        { lr: 1.0, weight_decay: 0.0 }
        { lr: 0.1, betas: (0.5, 0.8), eps: 1e-12, weight_decay: 2.0, max_trust: Some(10.0) }
    lars: Lars
        { lr: 1.0 }
        { weight_decay: 2.0, trust_coefficient: 0.1, max_trust: Some(0.01) }
        { momentum: 0.0, weight_decay: 0.5, trust_coefficient: 0.5 }
        { momentum: 0.0, weight_decay: 0.5, adapt: false }
}
