//! The layers of a language model, against their formulas in `f64`.

use kernwise::bf16;
use kernwise::{Unused, detach, kernel};
use kernwise_tests::{assert_same, relative_error};

use crate::{each_length, reals, widened};

#[kernel(grad)]
pub fn rms_norm(y: &mut [f32], x: &[f32], w: &[f32], eps: f32) {
    let mean = x.iter().map(|v| v * v).sum::<f32>() / x.len() as f32;
    let scale = 1.0 / (mean + eps).sqrt();
    for i in 0..x.len() {
        y[i] = x[i] * scale * w[i];
    }
}

#[kernel(grad)]
fn cross_entropy(logits: &[f32], label: u32) -> f32 {
    let top = logits.iter().copied().fold(f32::NEG_INFINITY, f32::max);
    let mut sum = 0.0;
    for &logit in logits {
        sum += (logit - top).exp();
    }
    top + sum.ln() - logits[label as usize]
}

#[kernel(grad)]
fn softmax(y: &mut [f32], x: &[f32]) {
    let top = detach(x.iter().copied().fold(f32::NEG_INFINITY, f32::max));
    let scale = 1.0 / x.iter().map(|v| (v - top).exp()).sum::<f32>();
    for i in 0..x.len() {
        y[i] = (x[i] - top).exp() * scale;
    }
}

#[track_caller]
fn assert_near(found: &[f32], expected: &[f64], tolerance: f64) {
    let error = relative_error(found, expected);
    assert!(error < tolerance, "the relative error is {error:e}");
}

/// Short rows are many, so that a group of threads stays for several.
fn shape_for(len: usize) -> [usize; 2] {
    [(300_000 / len).min(3000), len]
}

fn probabilities(row: &[f64]) -> Vec<f64> {
    let sum: f64 = row.iter().map(|v| v.exp()).sum();
    row.iter().map(|v| v.exp() / sum).collect()
}

/// The output, and the gradients of `x` and `w`.
fn rms_norm_by_hand(x: &[f32], w: &[f32], dy: &[f32]) -> [Vec<f64>; 3] {
    let (len, w) = (w.len(), widened(w));
    let (mut y, mut dx, mut dw) = (Vec::new(), Vec::new(), vec![0.0; len]);
    for (x, dy) in widened(x).chunks(len).zip(widened(dy).chunks(len)) {
        let scale = (x.iter().map(|v| v * v).sum::<f64>() / len as f64 + 1e-5).powf(-0.5);
        let mean = (0..len).map(|i| dy[i] * w[i] * x[i]).sum::<f64>() / len as f64;
        for i in 0..len {
            y.push(x[i] * scale * w[i]);
            dx.push(scale * (dy[i] * w[i] - x[i] * scale * scale * mean));
            dw[i] += dy[i] * x[i] * scale;
        }
    }
    [y, dx, dw]
}

#[test]
fn rms_norm_and_its_gradients_are_right_and_repeatable() {
    each_length(7, |device, len| {
        let shape @ [rows, _] = shape_for(len);
        let data = [reals(rows * len, 1), reals(len, 2), reals(rows * len, 3)];
        let expected = rms_norm_by_hand(&data[0], &data[1], &data[2]);
        let [x, w, dy] = data.each_ref().map(|it| device.upload(it).unwrap());
        let [mut y, mut dx, mut dw] = [0, 0, 1].map(|at| device.upload(&data[at]).unwrap());
        rms_norm::launch(y.shaped_mut(&shape)?, x.shaped(&shape)?, &w, 1e-5)?;
        rms_norm::backward(&mut dx, &mut dw, Unused, x.shaped(&shape)?, &w, 1e-5, &dy)?;
        for (found, expected) in [&y, &dx, &dw].into_iter().zip(&expected) {
            assert_near(&found.to_vec()?, expected, 2e-6);
        }
        let first = dw.to_vec()?;
        rms_norm::backward(&mut dx, &mut dw, Unused, x.shaped(&shape)?, &w, 1e-5, &dy)?;
        assert_same(&dw.to_vec()?, &first);
        Ok(())
    });
}

#[test]
fn narrow_rows_are_rounded_once() {
    each_length(7, |device, len| {
        let shape @ [rows, _] = shape_for(len);
        let data = [reals(rows * len, 1), reals(len, 2), reals(rows * len, 3)];
        let data = data.map(|it| Vec::from_iter(it.into_iter().map(bf16::from_f32)));
        let singles = |values: &[bf16]| Vec::from_iter(values.iter().map(|it| it.to_f32()));
        let expected = rms_norm_by_hand(&singles(&data[0]), &singles(&data[1]), &singles(&data[2]));
        let [x, w, dy] = data.each_ref().map(|it| device.upload(it).unwrap());
        let [mut y, mut dx, mut dw] = [0, 0, 1].map(|at| device.upload(&data[at]).unwrap());
        rms_norm::launch(y.shaped_mut(&shape)?, x.shaped(&shape)?, &w, 1e-5)?;
        rms_norm::backward(&mut dx, &mut dw, Unused, x.shaped(&shape)?, &w, 1e-5, &dy)?;
        for (found, expected) in [&y, &dx, &dw].into_iter().zip(&expected) {
            assert_near(&singles(&found.to_vec()?), expected, 3e-3);
        }
        Ok(())
    });
}

#[test]
fn cross_entropy_and_its_gradient_are_right() {
    each_length(7, |device, len| {
        let shape @ [rows, _] = shape_for(len);
        let (data, labels) =
            (reals(rows * len, 4), Vec::from_iter((0..rows).map(|at| (at * 977 % len) as u32)));
        let (mut losses, mut slopes) = (Vec::new(), Vec::new());
        for (row, &label) in widened(&data).chunks(len).zip(&labels) {
            let mut shares = probabilities(row);
            losses.push(-shares[label as usize].ln());
            shares[label as usize] -= 1.0;
            slopes.extend(shares.iter().map(|share| 0.5 * share));
        }
        let (x, labels) = (device.upload(&data)?, device.upload(&labels)?);
        assert_near(
            &cross_entropy::map::<f32>(x.shaped(&shape)?, &labels)?.to_vec()?,
            &losses,
            2e-6,
        );
        let total = cross_entropy::reduce(kernwise::Sum, x.shaped(&shape)?, &labels)?.read()?;
        assert_near(&[total], &[losses.iter().sum()], 2e-6);
        let mut dx = device.upload(&data)?;
        cross_entropy::backward(&mut dx, x.shaped(&shape)?, &labels, 0.5)?;
        assert_near(&dx.to_vec()?, &slopes, 2e-6);
        Ok(())
    });
}

#[test]
fn softmax_and_its_gradient_are_right() {
    each_length(7, |device, len| {
        let shape @ [rows, _] = shape_for(len);
        let data = [reals(rows * len, 5), reals(rows * len, 6)];
        let (mut shares, mut slopes) = (Vec::new(), Vec::new());
        for (x, dy) in widened(&data[0]).chunks(len).zip(widened(&data[1]).chunks(len)) {
            let row = probabilities(x);
            let mean: f64 = row.iter().zip(dy).map(|(share, dy)| share * dy).sum();
            slopes.extend(row.iter().zip(dy).map(|(share, dy)| share * (dy - mean)));
            shares.extend(row);
        }
        let [x, dy, mut y, mut dx] = [0, 1, 0, 0].map(|at| device.upload(&data[at]).unwrap());
        softmax::launch(y.shaped_mut(&shape)?, x.shaped(&shape)?)?;
        softmax::backward(&mut dx, x.shaped(&shape)?, &dy)?;
        assert_near(&y.to_vec()?, &shares, 2e-6);
        assert_near(&dx.to_vec()?, &slopes, 2e-6);
        Ok(())
    });
}

#[cfg(feature = "candle")]
#[test]
fn candle_differentiates_a_row_kernel() -> candle_core::Result<()> {
    use candle_core::{Device, Tensor, Var};

    let data = [reals(6 * 33, 1), reals(33, 2), reals(6 * 33, 3)];
    let x = Var::from_slice(&data[0], (2, 3, 33), &Device::Cpu)?;
    let w = Var::from_slice(&data[1], 33, &Device::Cpu)?;
    let y = rms_norm::apply(x.as_tensor(), w.as_tensor(), 1e-5)?;
    let grads =
        (&y * Tensor::from_slice(&data[2], (2, 3, 33), &Device::Cpu)?)?.sum_all()?.backward()?;
    let found = [&y, grads.get(&x).unwrap(), grads.get(&w).unwrap()];
    for (found, expected) in found.into_iter().zip(rms_norm_by_hand(&data[0], &data[1], &data[2])) {
        assert_near(&found.flatten_all()?.to_vec1()?, &expected, 2e-6);
    }
    Ok(())
}
