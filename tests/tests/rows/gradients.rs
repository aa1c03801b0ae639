//! Reverse mode over each kind of parallel loop, against differences in `f64`.

use kernwise::{Float, kernel};
use kernwise_tests::{assert_close, each_device, relative_error};

use crate::{is_software, reals, widened};

const ROWS: usize = 3;
const STEP: f64 = 1e-6;

type Row = fn(&mut [f64], &[f64], &[f64], f64) -> f64;

/// The slopes by `x`, `w` and `a`, of the outputs weighted by `dy` and the results by a half.
fn differences(row: Row, inputs: &[Vec<f32>], dy: &[f32]) -> Vec<Vec<f64>> {
    let (len, inputs) = (inputs[1].len(), Vec::from_iter(inputs.iter().map(|it| widened(it))));
    let loss = |input: usize, at: usize, step: f64| {
        let (mut moved, mut y) = (inputs.clone(), vec![0.0; dy.len()]);
        moved[input][at] += step;
        let rows = y.chunks_mut(len).zip(moved[0].chunks(len)).zip(&moved[2]);
        let results: f64 = rows.map(|((y, x), &a)| row(y, x, &moved[1], a)).sum();
        0.5 * results + y.iter().zip(widened(dy)).map(|(y, dy)| y * dy).sum::<f64>()
    };
    let slope = |input, at| (loss(input, at, STEP) - loss(input, at, -STEP)) / (2.0 * STEP);
    Vec::from_iter(
        (0..3).map(|input| (0..inputs[input].len()).map(|at| slope(input, at)).collect()),
    )
}

macro_rules! cases {
    (<$F:ident> |$y:ident, $x:ident, $w:ident, $a:ident| $($name:ident $body:block)*) => {$(
        #[test]
        fn $name() {
            #[kernel(grad)]
            #[allow(unused_variables, reason = "all cases have one signature")]
            fn row<$F: Float>($y: &mut [$F], $x: &[$F], $w: &[$F], $a: $F) -> $F $body

            for len in [4, 37, 136] {
                let (inputs, dy) = ([reals(ROWS * len, 1), reals(len, 2), reals(ROWS, 3)], reals(ROWS * len, 4));
                let expected = differences(row::<f64>, &inputs, &dy).concat();
                each_device(|device| {
                    if len != 37 && (is_software(device) || device.name() == "nvrtc") {
                        return Ok(());
                    }
                    let [x, w, a] = inputs.each_ref().map(|it| device.upload(it).unwrap());
                    let [mut dx, mut dw, mut da] = inputs.each_ref().map(|it| device.upload(it).unwrap());
                    let (x, dy) = (x.shaped(&[ROWS, len])?, device.upload(&dy)?);
                    row::backward::<f32>(&mut dx, &mut dw, &mut da, x, &w, &a, &dy, 0.5)?;
                    let found = [dx.to_vec()?, dw.to_vec()?, da.to_vec()?].concat();
                    let error = relative_error(&found, &expected);
                    assert!(error < 1e-4, "rows of {len}: {error:e}\n{found:.3?}\n{expected:.3?}");
                    Ok(())
                });
            }
        }
    )*};
}

cases! { <F> |y, x, w, a|
    sums_of_sums {
        let count = F::from_u32(x.len() as u32);
        let mean = x.iter().copied().sum::<F>() / count;
        let variance = x.iter().map(|&v| (v - mean) * (v - mean)).sum::<F>() / count;
        for i in 0..x.len() {
            y[i] = (x[i] - mean) / variance.sqrt() * w[i] + a;
        }
        variance
    }
    extremes_and_a_product {
        let (mut low, mut high, mut product) = (a, -a, a);
        for (&v, &weight) in x.iter().zip(w) {
            low = low.min(v * weight);
            high = high.max(v);
            product *= F::from_f64(1.0) + v * F::from_f64(0.1);
        }
        y.fill(low);
        high * product
    }
    an_output_that_is_read_back {
        let mut sum = F::from_f64(0.0);
        for i in 0..x.len() {
            y[i] = (x[i] * a).exp();
            sum += y[i];
        }
        for (out, &weight) in y.iter_mut().zip(w) {
            *out = *out * weight / sum;
        }
        sum.ln()
    }
    neighbours {
        for i in 1..x.len() - 1 {
            y[i] = x[i - 1] * w[i] + x[i + 1].sin() * a;
        }
        x[0] * w[1]
    }
    rotated_halves {
        let half = x.len() / 2;
        for i in 0..half {
            y[i] = x[i] * w[i].cos() - x[i + half] * w[i].sin();
            y[i + half] = x[i] * w[i].sin() + x[i + half] * w[i].cos();
        }
        a
    }
    nested_loops_with_one_total {
        let mut sum = a;
        for i in 0..x.len() {
            for j in 0..w.len() {
                sum += (x[i] * w[j]).sin() * a;
            }
        }
        for pair in x.chunks_exact(2) {
            for &v in pair {
                sum += v * v;
            }
        }
        sum
    }
    computed_indices {
        for i in 0..x.len() {
            y[i] = w[i * i % w.len()] * x[x.len() - 1 - i];
        }
        w[(a.abs() * F::from_f64(1.5)).to_f32() as usize] * a
    }
    branches_and_an_early_return {
        let total: F = x.iter().copied().filter(|&v| v > F::from_f64(0.0)).sum();
        if a < F::from_f64(0.0) {
            return total * a;
        }
        for i in 0..x.len() {
            y[i] = if w[i] > a { x[i] * total } else { w[i].tanh() };
        }
        total
    }
}

#[test]
fn ties_in_a_maximum_share_equally() {
    #[kernel(grad)]
    fn largest(x: &[f32]) -> f32 {
        x.iter().copied().fold(f32::NEG_INFINITY, f32::max)
    }

    each_device(|device| {
        let mut dx = device.zeros::<f32>(4)?;
        largest::backward(&mut dx, &device.upload(&[3.0_f32, 1.0, 3.0, 2.0])?, 1.0)?;
        assert_eq!(dx.to_vec()?, [0.5, 0.0, 0.5, 0.0]);
        Ok(())
    });
}

#[test]
fn a_tie_in_a_branch_has_the_slope_of_the_arm_that_is_taken() {
    #[kernel(grad)]
    fn rectified(y: &mut [f32], x: &[f32]) {
        for i in 0..x.len() {
            let (at_least, above) =
                (if x[i] >= 0.0 { x[i] } else { 0.0 }, if x[i] > 0.0 { x[i] } else { 0.0 });
            y[i] = at_least + 2.0 * above + 4.0 * if x[i] <= 0.0 { x[i] } else { 0.0 };
        }
    }

    let mut dx = [0.0_f32; 3];
    rectified::backward(&mut dx, &[-1.0_f32, 0.0, 1.0], &[1.0_f32; 3]).unwrap();
    assert_eq!(dx, [4.0, 5.0, 3.0]);
}

#[test]
fn zero_times_infinity_is_zero_in_rows_of_each_schedule() {
    #[kernel(grad)]
    fn roots(y: &mut [f32], x: &[f32], w: &[f32]) {
        for i in 0..x.len() {
            y[i] = x[i].sqrt() * w[i];
        }
    }

    each_device(|device| {
        for len in [64, 67, 30_008] {
            // Where `x` is 0 the root's slope is infinite, and the upstream is 0.
            let pattern = |there, elsewhere| {
                Vec::from_iter(
                    (0..2 * len).map(|at| if at % len % 19 == 0 { there } else { elsewhere }),
                )
            };
            let (x, dy) =
                (device.upload(&pattern(0.0_f32, 4.0))?, device.upload(&pattern(0.0, 1.0))?);
            let (w, mut dx, mut dw) = (
                device.upload(&vec![8.0_f32; len])?,
                device.zeros::<f32>(2 * len)?,
                device.zeros::<f32>(len)?,
            );
            roots::backward(&mut dx, &mut dw, x.shaped(&[2, len])?, &w, &dy)?;
            assert!(
                dx.to_vec()? == pattern(0.0, 2.0) && dw.to_vec()? == pattern(0.0, 4.0)[..len],
                "rows of {len}"
            );
        }
        Ok(())
    });
}

#[test]
fn an_output_of_integers_needs_no_upstream() {
    #[kernel(grad)]
    fn doubled(signs: &mut [u32], x: &[f32]) -> f32 {
        assert!(signs.len() == x.len() + 1);
        for i in 0..x.len() {
            signs[i] = u32::from(x[i] < 0.0);
        }
        2.0 * x.iter().sum::<f32>()
    }

    let mut dx = [0.0_f32; 2];
    doubled::backward(&mut dx, &[-1.0_f32, 1.0], 1.0).unwrap();
    assert_eq!(dx, [2.0; 2]);
}

#[test]
fn a_shared_table_gets_the_sum_of_what_its_readers_send() {
    #[kernel(grad)]
    fn decode(code: u32, table: &[f32]) -> f32 {
        table[code as usize]
    }

    each_device(|device| {
        let codes = device.upload(&Vec::from_iter((0..3000_u32).map(|at| at % 3 * 2)))?;
        let (table, mut slopes) = (device.upload(&[1.0_f32; 6])?, device.upload(&[9.0_f32; 6])?);
        decode::backward(&mut slopes, &codes, &table, 0.5)?;
        assert_eq!(slopes.to_vec()?, [500.0, 0.0, 500.0, 0.0, 500.0, 0.0]);
        Ok(())
    });
}

#[test]
fn several_outputs_each_take_an_upstream() {
    #[kernel(grad)]
    fn polar(product: &mut f32, x: f32, y: f32) -> (f32, f32) {
        *product = x * y;
        (x.hypot(y), y.atan2(x))
    }

    each_device(|device| {
        let [mut dx, mut dy] = [(); 2].map(|()| device.zeros::<f32>(1).unwrap());
        polar::backward(&mut dx, &mut dy, &device.upload(&[3.0_f32])?, 4.0, 1.0, 10.0, 100.0)?;
        assert_close(dx.to_vec()?[0], 4.0 + 6.0 - 16.0, 1e-5);
        assert_close(dy.to_vec()?[0], 3.0 + 8.0 + 12.0, 1e-5);
        Ok(())
    });
}

#[test]
fn a_slope_is_finite_where_only_a_tangent_would_overflow() {
    #[kernel(grad)]
    fn steep(x: f32, y: f32) -> f32 {
        (10.0 * x).exp().sqrt() + (25.0 * y).exp().asinh()
    }

    each_device(|device| {
        let [mut dx, mut dy] = [(); 2].map(|()| device.zeros::<f32>(1).unwrap());
        steep::backward(&mut dx, &mut dy, &device.upload(&[8.7_f32])?, 3.45, 1.0)?;
        assert_close(dx.to_vec()?[0], 5.0 * 43.5_f64.exp(), 1e-4);
        assert_close(dy.to_vec()?[0], 25.0, 1e-4);
        Ok(())
    });
}

#[test]
fn a_scan_takes_a_backward_kernel_by_hand() {
    #[kernel]
    fn sums_from_the_end(dx: &mut [f32], _x: &[f32], dy: &[f32]) {
        let mut so_far = 0.0;
        for i in (0..dy.len()).rev() {
            so_far += dy[i];
            dx[i] = so_far;
        }
    }

    #[kernel(backward = sums_from_the_end)]
    fn sums(y: &mut [f32], x: &[f32]) {
        let mut so_far = 0.0;
        for i in 0..x.len() {
            so_far += x[i];
            y[i] = so_far;
        }
    }

    each_device(|device| {
        let (mut dx, dy) = (device.zeros::<f32>(4)?, device.upload(&[1.0_f32, 2.0, 3.0, 4.0])?);
        sums::backward(&mut dx, device.zeros::<f32>(4)?.shaped(&[2, 2])?, &dy)?;
        assert_eq!(dx.to_vec()?, [3.0, 2.0, 7.0, 4.0]);
        Ok(())
    });
}

#[test]
fn a_gradient_that_is_added_to_twice_may_be_unused() {
    #[kernel(grad)]
    fn stencil(y: &mut [f32], x: &[f32], w: f32) {
        for i in 1..x.len() {
            y[i] = w * (x[i] + x[i - 1]);
        }
    }
    each_device(|device| {
        let (x, mut dw) = (device.upload(&[1.0_f32; 300])?, device.zeros::<f32>(1)?);
        stencil::backward(kernwise::Unused, &mut dw, &x, 2.0, &x)?;
        assert_eq!(dw.to_vec()?, [598.0]);
        Ok(())
    });
}
