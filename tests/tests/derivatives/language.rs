//! Derivatives through branches, loops and calls, where the answer is known in closed form.

use kernwise::{Index, Result, Unused, bf16, kernel};
use kernwise_kernels::math::relu;
use kernwise_kernels::random::philox;
use kernwise_tests::library::{spring, swing};
use kernwise_tests::{assert_refused, each_device};

/// Checks the gradients of a kernel of two floats.
macro_rules! assert_gradients {
    ($kernel:ident: $([$a:expr, $b:expr] => $expected:expr),+) => {
        each_device(|device| {
            let (a, b) = (device.upload::<f32>(&[$($a),+])?, device.upload::<f32>(&[$($b),+])?);
            let (mut da, mut db) = (device.zeros::<f32>(a.len())?, device.zeros::<f32>(a.len())?);
            $kernel::backward(&mut da, &mut db, &a, &b, 1.0)?;
            let found = da.to_vec()?.into_iter().zip(db.to_vec()?).map(<[f32; 2]>::from);
            assert_eq!(Vec::from_iter(found), [$($expected),+]);
            Ok(())
        })
    };
}

#[test]
fn what_is_not_taken_or_not_varied_gives_no_nan() {
    #[kernel(grad)]
    fn guarded(a: f32, b: f32) -> f32 {
        let root = a.sqrt();
        let chosen = if a > 0.0 { root } else { 3.0 * a };
        chosen + a.ln().max(b + 9.0) + relu(-1.0 - (a * a).sqrt())
    }
    assert_gradients!(guarded: [-4.0, 1.0] => [3.0, 1.0], [0.0, 1.0] => [3.0, 1.0], [4.0, 1.0] => [0.25, 1.0]);

    #[kernel(grad)]
    fn steep(a: f32, b: f32) -> f32 {
        b * a.sqrt() + b
    }
    assert_gradients!(steep: [0.0, 0.0] => [0.0, 1.0]);
}

#[test]
fn an_infinite_upstream_does_not_pass_a_flat_part() -> Result<()> {
    let mut dx = [9.0_f32; 2];
    relu::backward(&mut dx, &[-1.0_f32, 1.0], f32::INFINITY)?;
    assert_eq!(dx, [0.0, f32::INFINITY]);
    Ok(())
}

#[test]
fn a_test_of_floats_needs_no_derivative_and_any_names_will_do() {
    #[kernel]
    fn has_sign(x: f32) -> bool {
        x.to_bits() >> 31 == 1
    }
    #[kernel(grad)]
    fn leaky(upstream: f32, upstream_gradient: f32) -> f32 {
        if has_sign(upstream) { upstream * upstream_gradient } else { upstream }
    }
    assert_gradients!(leaky: [-2.0, 0.5] => [0.5, -2.0], [2.0, 0.5] => [1.0, 0.0]);
}

#[test]
fn loops_arrays_and_early_returns() {
    #[kernel(grad)]
    fn series(a: f32, mut b: f32) -> f32 {
        let (mut powers, mut late) = ([1.0; 4], 0.0);
        for at in 1..4 {
            // It becomes active only on the second turn.
            b += late;
            powers[at] = powers[at - 1] * a;
            late = a;
            if powers[at] > 20.0 {
                return powers[at] * b;
            }
        }
        powers[3] + b
    }
    // a³ + b + 2a, and then a² (b + a).
    assert_gradients!(series: [2.0, 1.0] => [14.0, 1.0], [5.0, 1.0] => [85.0, 25.0]);
}

#[test]
fn calls_across_crates_with_structs_and_references() {
    #[kernel(grad)]
    fn after_two(place: f32, stiffness: f32) -> f32 {
        let mut state = spring(place);
        loop {
            let (place, steps) = swing(&mut state, stiffness);
            if steps == 2 {
                break place;
            }
        }
    }
    // x (1 − 3k + k²)
    assert_gradients!(after_two: [2.0, 0.5] => [-0.25, -4.0]);
}

#[test]
fn a_derivative_by_hand_is_used_by_callers_too() {
    #[kernel]
    fn straight_through(x: f32, _: f32) -> (f32, f32) {
        (1.0, x)
    }
    #[kernel(grad = straight_through)]
    fn quantize(x: f32, unit: f32) -> f32 {
        f32::from_bits(x.to_bits() & 0xffc0_0000) * unit
    }
    #[kernel(grad)]
    fn caller(a: f32, b: f32) -> f32 {
        quantize(3.0 * a, a * b)
    }
    assert_gradients!(quantize: [1.25, 2.0] => [1.0, 1.25]);
    assert_gradients!(caller: [2.0, 5.0] => [33.0, 12.0]);
}

#[test]
fn other_parameters_are_constants_and_lists_work() {
    #[kernel]
    #[derive(Clone, Copy)]
    struct Dropout {
        rate: f32,
        seed: u32,
    }
    #[kernel(grad)]
    fn dropped(x: f32, index: u32, dropout: Dropout) -> f32 {
        let draw = philox([index, 0, 0, 0], [dropout.seed, 0])[0] as f32 / u32::MAX as f32;
        if draw < dropout.rate { 0.0 } else { x / (1.0 - dropout.rate) }
    }
    each_device(|device| {
        let list =
            |value| [70, 3].map(|len| device.upload(&vec![bf16::from_f32(value); len]).unwrap());
        let (mut dx, dropout) = (list(9.0), Dropout { rate: 0.5, seed: 1 });
        dropped::backward(&mut dx, &list(1.0), Index, dropout, &list(3.0))?;
        let expected = (0..70).map(|at| bf16::from_f32(dropped(3.0, at, dropout)));
        assert_eq!(dx[0].to_vec()?, Vec::from_iter(expected));
        Ok(())
    });
}

#[test]
fn tangents_pass_through_casts() -> Result<()> {
    #[kernel(grad)]
    fn mixed(a: f32, b: f64) -> f64 {
        a as f64 * b + (b as f32 * 4.0) as f64 + (a as i32) as f64
    }
    let (mut da, mut db) = ([0.0_f32], [0.0_f64]);
    mixed::backward(&mut da, &mut db, &[2.5_f32], 3.0, 2.0)?;
    assert_eq!((da, db), ([6.0], [13.0]));
    Ok(())
}

#[kernel(grad)]
fn product(x: f32, gain: f32) -> f32 {
    x * gain
}

#[test]
fn a_gradient_has_the_shape_of_its_input() {
    each_device(|device| {
        let (x, gain) =
            (device.upload(&[1.0_f32, 2.0, 3.0, 4.0])?, device.upload(&[5.0_f32, 6.0])?);
        let (mut dx, mut dgain) = (device.zeros::<f32>(4)?, device.zeros::<f32>(2)?);
        let (matrix, column) = (x.shaped(&[2, 2])?, gain.shaped(&[2, 1])?);
        product::backward(&mut dx, &mut dgain, &matrix, &column, &x)?;
        assert_eq!(dx.to_vec()?, [5.0, 10.0, 18.0, 24.0]);
        assert_eq!(dgain.to_vec()?, [5.0, 25.0]);
        product::backward(Unused, &mut dgain, 2.0, &column, &gain)?;
        assert_eq!(dgain.to_vec()?, [10.0, 12.0]);

        let row = product::backward(Unused, dgain.shaped_mut(&[1, 2])?, &matrix, &column, 1.0);
        assert_refused(row, &["`gain_gradient` does not have the shape of `gain`"]);
        let larger = product::backward(Unused, &mut dgain, 2.0, &column, &matrix);
        assert_refused(larger, &["[2, 1], and `upstream` does not broadcast"]);
        Ok(())
    });
}

#[test]
fn a_broadcast_gradient_is_summed_and_one_may_be_left_out() {
    each_device(|device| {
        let (x, mut dgain) = (device.upload(&[1.0_f32, 2.0, 3.0, 4.0])?, device.zeros::<f32>(2)?);
        product::backward(Unused, &mut dgain, x.shaped(&[2, 2])?, 7.0, 10.0)?;
        assert_eq!(dgain.to_vec()?, [40.0, 60.0]);
        product::backward(Unused, dgain.slice_mut(..1)?.shaped(&[])?, &x, 7.0, 1.0)?;
        assert_eq!(dgain.to_vec()?, [10.0, 60.0]);
        let flat = product::backward(Unused, &mut dgain, &x, 7.0, 1.0);
        assert_refused(
            flat,
            &["`product_backward`", "`x` has 4 elements but `gain_gradient` has 2"],
        );
        let value = product::backward(Unused, &mut device.scalar(0.0)?, &x, 7.0, 1.0);
        assert_refused(value, &["`gain_gradient`", "`shaped_mut(&[])`"]);
        Ok(())
    });
}
