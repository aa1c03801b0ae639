//! Each operator, method and activation, against PyTorch's autograd.

use kernwise::{Buffer, Device, Float, Result, kernel};
use kernwise_kernels::math;
use kernwise_tests::{each_device, is_wgpu};
use safetensors::SafeTensors;

type Backward<F> = fn(&mut [Buffer<F>], &[Buffer<F>]) -> Result<()>;

macro_rules! cases {
    (
        methods: $($unary:ident)*; $($binary:ident)*;
        activations: $($activation:ident)*;
        others: $($name:ident($($input:ident),*) = $body:expr;)*
    ) => {
        cases! {
            $($unary(a) = a.$unary();)*
            $($binary(a, b) = a.$binary(b);)*
            $($activation(a) = math::$activation(a);)*
            $($name($($input),*) = $body;)*
        }
    };
    ($($name:ident($($input:ident),*) = $body:expr;)*) => {
        $(#[kernel(grad)]
        fn $name<F: Float>($($input: F),*) -> F {
            $body
        })*

        fn cases<F: Float>() -> Vec<(&'static str, Backward<F>)> {
            vec![$((stringify!($name), |gradients, inputs| {
                let ([$($input),*], mut inputs) = (gradients, inputs.iter()) else { unreachable!() };
                let mut next = |_: &str| inputs.next().unwrap();
                $name::backward::<F>($($input,)* $(next(stringify!($input)),)* F::ONE)
            })),*]
        }
    };
}

cases! {
    methods:
        abs acos acosh asin asinh atan atanh cbrt ceil cos cosh exp exp2 exp_m1 floor fract ln ln_1p
        log2 log10 recip round signum sin sinh sqrt tan tanh to_degrees to_radians trunc;
        atan2 copysign div_euclid hypot log max midpoint min powf rem_euclid;
    activations: erf gelu gelu_tanh relu sigmoid silu softplus;
    others:
        add(a, b) = a + b;
        sub(a, b) = a - b;
        mul(a, b) = a * b;
        div(a, b) = a / b;
        rem(a, b) = a % b;
        neg(a) = -a;
        next(a) = a.next_up() + a.next_down() + a.round_ties_even();
        powi(a) = a.powi(3) + a.powi(0) + (a + F::from_f32(9.0)).powi(-2);
        sin_cos(a) = a.sin_cos().0 - F::from_f32(2.0) * a.sin_cos().1;
        clamp(a, b, c) = a.clamp(b, c);
        mul_add(a, b, c) = a.mul_add(b, c);
}

fn check<F: Float>(device: &Device, tolerance: f64) -> Result<()> {
    let file =
        SafeTensors::deserialize(include_bytes!("../../fixtures/derivatives.safetensors")).unwrap();
    let mut faults = Vec::new();
    assert_eq!(cases::<F>().len(), file.len());
    for (name, backward) in cases::<F>() {
        let tensor = file.tensor(name).unwrap();
        let numbers: Vec<f64> = bytemuck::pod_collect_to_vec(tensor.data());
        let rows = Vec::from_iter(numbers.chunks(tensor.shape()[1]));
        let (inputs, values, expected) =
            (&rows[..rows.len() / 2], rows[rows.len() / 2], &rows[rows.len() / 2 + 1..]);
        let upload =
            |row: &&[f64]| device.upload(&Vec::from_iter(row.iter().map(|&it| F::from_f64(it))));
        let [mut gradients, buffers] =
            [(); 2].map(|()| inputs.iter().map(upload).collect::<Result<Vec<_>>>().unwrap());
        backward(&mut gradients, &buffers)?;

        for (input, (gradient, expected)) in gradients.iter().zip(expected).enumerate() {
            for (at, (found, &expected)) in
                gradient.to_vec()?.into_iter().zip(*expected).enumerate()
            {
                // Where PyTorch has no number it makes no choice, and WGSL promises no infinity.
                let has_answer = values[at].is_finite() && !expected.is_nan();
                let is_near =
                    (found.to_f64() - expected).abs() <= tolerance * (expected.abs() + 0.1);
                let is_right = if expected.is_finite() {
                    is_near
                } else {
                    is_wgpu(device) || found.to_f64() == expected
                };
                if has_answer && !is_right {
                    let point = Vec::from_iter(inputs.iter().map(|row| row[at]));
                    faults.push(format!("{name}{point:?} by {input} is {found}, not {expected}"));
                }
            }
        }
    }
    assert!(faults.is_empty(), "{}", faults.join("\n"));
    Ok(())
}

#[test]
fn in_f32() {
    each_device(
        |device| if device.name() == "wgpu-limited" { Ok(()) } else { check::<f32>(device, 1e-5) },
    );
}

#[test]
fn in_f64() {
    each_device(|device| if is_wgpu(device) { Ok(()) } else { check::<f64>(device, 1e-13) });
}

#[test]
fn activations_reach_their_limits_and_keep_a_nan() {
    each_device(|device| {
        let x = device.upload(&[
            f32::NEG_INFINITY,
            -1e30,
            -200.0,
            200.0,
            1e30,
            f32::INFINITY,
            f32::NAN,
        ])?;
        let mut dx = device.zeros::<f32>(x.len())?;
        macro_rules! check {
            ($($name:ident: $right:literal),*) => {$(
                math::$name::backward(&mut dx, &x, 1.0)?;
                let found = dx.to_vec()?;
                assert_eq!(found[..6], [0.0, 0.0, 0.0, $right, $right, $right], stringify!($name));
                assert!(found[6].is_nan() || is_wgpu(device), stringify!($name));
            )*};
        }
        check!(erf: 0.0, sigmoid: 0.0, softplus: 1.0, silu: 1.0, gelu: 1.0, gelu_tanh: 1.0);
        Ok(())
    });
}
