//! Derivatives through the forms of everyday Rust, against central differences of the plain function.

use kernwise::{f16, kernel};
use kernwise_tests::library::{Complex, integrate};

use crate::oracle::on_each;

/// Checks the gradients of a kernel of two floats, at points where it is smooth.
macro_rules! assert_gradients {
    ($kernel:ident $(::<$generic:tt>)?, $points:expr) => {
        on_each(|device| {
            for [a, b] in $points {
                let (mut da, mut db) = (device.scalar(0.0)?, device.scalar(0.0)?);
                $kernel::backward$(::<$generic>)?(&mut da, &mut db, a, b, 1.0)?;
                let (f, h) = ($kernel$(::<$generic>)?, 1.0 / 128.0);
                let slopes = [f(a + h, b) - f(a - h, b), f(a, b + h) - f(a, b - h)].map(|it| it / (2.0 * h));
                for (found, slope) in [da.read()?, db.read()?].into_iter().zip(slopes) {
                    assert!((found - slope).abs() < 2e-3 * slope.abs().max(1.0), "{found} is not {slope}");
                }
            }
            Ok(())
        })
    };
}

#[test]
fn through_members_closures_and_inlined_functions() {
    #[kernel(grad)]
    fn orbit(a: f32, b: f32) -> f32 {
        let c = Complex::new(a, b);
        let z = (0..3).fold(Complex::ZERO, |z, _| z * z + c).map(|part| part * b);
        z.norm_squared() + integrate(a, |x| (x * b).sin()) + f32::from(c.has_sign())
    }
    assert_gradients!(orbit, [[0.3_f32, 0.4], [-0.5, 0.2]]);
}

#[test]
fn through_chains_options_and_enums() {
    #[kernel]
    #[derive(Clone, Copy)]
    enum Loss {
        Square(f32),
        Linear { slope: f32, at: f32 },
    }

    #[kernel(grad)]
    fn robust<const N: usize>(a: f32, b: f32) -> f32 {
        let errors: [f32; N] = std::array::from_fn(|at| a * at as f32 - b);
        let losses = errors.map(|e| {
            if e.abs() < 1.0 { Loss::Square(e) } else { Loss::Linear { slope: b, at: e } }
        });
        let total: f32 = losses
            .iter()
            .map(|loss| match *loss {
                Loss::Square(e) => e * e,
                Loss::Linear { slope, at } => slope * at.abs(),
            })
            .sum();
        let first = errors.into_iter().find(|e| *e > 0.0);
        total + first.map_or(a, |e| e * b) + errors.iter().skip(1).product::<f32>()
    }
    assert_gradients!(robust::<4>, [[0.7_f32, 0.5], [-0.3, 0.6]]);
}

#[test]
fn rounding_to_a_half_passes_the_slope_and_a_panic_gives_nan() {
    #[kernel(grad)]
    fn stored(x: f32) -> f32 {
        assert!(x > 0.0);
        3.0 * f16::from_f32(x).to_f32()
    }

    on_each(|device| {
        let mut dx = device.zeros::<f32>(2)?;
        stored::backward(&mut dx, &device.upload(&[0.1_f32, -1.0])?, 1.0)?;
        assert_eq!(format!("{:?}", dx.to_vec()?), "[3.0, NaN]");
        Ok(())
    });
}
