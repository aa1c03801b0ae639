//! Kernels as differentiable operations, against the same formulas in candle's own.

use candle_core::{DType, Device, Result, Tensor, Var};
use kernwise::candle::{borrow, borrow_mut};
use kernwise::{Index, Unused, WrappingIndex, kernel};
use kernwise_kernels::candle::Fused;
use kernwise_kernels::math::{gelu_tanh, silu};

use crate::{assert_refused, axpy, each_device, sgd, skip, values};

#[kernel(grad)]
fn bias_gelu(x: f32, bias: f32) -> f32 {
    gelu_tanh(x + bias)
}

pub fn var(shape: &[usize], dtype: DType, device: &Device) -> Result<Var> {
    let mut random = fastrand::Rng::with_seed(shape.iter().sum::<usize>() as u64);
    let numbers = (0..shape.iter().product()).map(|_| 4.0 * random.f32() - 2.0).collect();
    Var::from_tensor(&Tensor::from_vec(numbers, shape, device)?.to_dtype(dtype)?)
}

/// An f32 tensor of values that 16 bits hold.
fn in_bf16(tensor: &Tensor) -> Result<Tensor> {
    tensor.to_dtype(DType::BF16)?.to_dtype(DType::F32)
}

/// Compares two results, and the gradients that a weighted sum of each gives.
#[track_caller]
pub fn assert_alike(ours: &Tensor, theirs: &Tensor, vars: &[&Var], tolerance: f32) -> Result<()> {
    let weights = (var(ours.dims(), DType::F32, ours.device())?.detach() * 7.0)?.sin()?;
    // They are the upstream gradient, which a 16-bit result must not round.
    let weights = in_bf16(&weights)?;
    let [ours, theirs] = [ours, theirs].map(|result| {
        let grads = (result.to_dtype(DType::F32)? * &weights)?.sum_all()?.backward()?;
        let grads = vars.iter().map(|var| grads.get(var).unwrap().clone());
        Result::Ok(Vec::from_iter(grads.chain([result.clone()])))
    });
    for (found, expected) in ours?.iter().zip(theirs?) {
        assert_eq!(found.dims(), expected.dims());
        for (found, expected) in values(found)?.into_iter().zip(values(&expected)?) {
            assert!(
                (found - expected).abs() <= tolerance * (1.0 + expected.abs()),
                "{found} is not {expected}"
            );
        }
    }
    Ok(())
}

#[test]
fn a_bias_is_broadcast_and_its_gradient_summed() {
    each_device(|device| {
        // Each value is rounded once, by at most half a unit in its last place.
        for (dtype, rounding) in [(DType::F32, 0.0), (DType::F16, 4.9e-4), (DType::BF16, 3.91e-3)] {
            let (x, bias) = (var(&[3, 50, 16], dtype, device)?, var(&[16], DType::F32, device)?);
            let bias = Var::from_tensor(&in_bf16(&bias)?.detach())?;
            assert_eq!(bias_gelu::apply(&x, &bias)?.dtype(), DType::F32);
            let ours = bias_gelu::apply(&x, &bias.to_dtype(dtype)?)?;
            assert_eq!(ours.dtype(), dtype);
            let theirs = x.to_dtype(DType::F32)?.broadcast_add(&bias)?.gelu()?;
            assert_alike(&ours, &theirs, &[&x, &bias], 1e-4 + rounding)?;
        }
        Ok(())
    });
}

#[test]
fn inputs_may_be_strided_repeated_constant_or_f64() {
    each_device(|device| {
        let (x, row) = (var(&[5, 7], DType::F32, device)?, var(&[5], DType::F32, device)?);
        let (part, wide) = (x.t()?.narrow(0, 1, 4)?, row.broadcast_as((4, 5))?);
        assert_alike(
            &bias_gelu::apply(&part, &wide)?.t()?,
            &(&part + &wide)?.gelu()?.t()?,
            &[&x, &row],
            1e-4,
        )?;
        assert_alike(&bias_gelu::apply(&x, &x)?, &(x.as_tensor() * 2.0)?.gelu()?, &[&x], 1e-4)?;
        assert_alike(&bias_gelu::apply(0.5, &x)?, &(x.as_tensor() + 0.5)?.gelu()?, &[&x], 1e-4)?;
        assert!(!bias_gelu::apply(&x.detach(), 0.5)?.track_op());

        let double = var(&[9], DType::F64, device)?;
        assert_alike(&silu::apply::<f64>(&double)?, &double.silu()?, &[&double], 1e-6)
    });
}

#[test]
fn any_number_of_inputs_get_gradients() {
    #[kernel(grad)]
    fn normalize(
        x: f32,
        mean: f32,
        spread: f32,
        gain: f32,
        bias: f32,
        floor: f32,
        keep: u32,
    ) -> f32 {
        if keep == 0 { floor } else { (x - mean) * spread * gain + bias }
    }
    each_device(|device| {
        let shapes: [&[usize]; 6] = [&[40, 8], &[40, 1], &[1, 40, 1], &[8], &[1, 8], &[]];
        let [x, mean, spread, gain, bias, floor] =
            shapes.map(|it| var(it, DType::F32, device).unwrap());
        let keep = x.gt(-1.0)?;
        // One input is a function of another, so its gradient must arrive in time.
        let center = mean.broadcast_add(&x.mean_keepdim(1)?)?;
        let ours = normalize::apply(&x, &center, &spread, &gain, &bias, &floor, &keep)?;

        let scaled = x.broadcast_sub(&center)?.broadcast_mul(&spread)?.broadcast_mul(&gain)?;
        let kept = scaled.broadcast_add(&bias)?;
        let theirs = keep.unsqueeze(0)?.where_cond(&kept, &floor.broadcast_as(kept.shape())?)?;
        assert_alike(&ours, &theirs, &[&x, &mean, &spread, &gain, &bias, &floor], 1e-4)
    });
}

#[test]
fn an_empty_batch_gives_a_bias_zeros() {
    each_device(|device| {
        let (x, bias) =
            (Tensor::zeros((0, 3), DType::F32, device)?, var(&[3], DType::F32, device)?);
        let y = bias_gelu::apply(&x, &bias)?;
        assert_eq!(y.dims(), [0, 3]);
        if y.ones_like().is_err() {
            skip("the backward pass: candle cannot fill an empty tensor here");
            return Ok(());
        }
        let grads = y.backward()?;
        assert_eq!(values(grads.get(&bias).unwrap())?, [0.0; 3]);
        Ok(())
    });
}

#[test]
fn a_second_derivative_is_refused() {
    each_device(|device| {
        let x = var(&[3], DType::F32, device)?;
        let grads = bias_gelu::apply(&x, 0.5)?.backward()?;
        assert_refused(grads.get(&x).unwrap().sqr()?.backward(), "has no second derivative");
        Ok(())
    });
}

#[test]
fn mistakes_show_the_shapes_or_the_type() {
    each_device(|device| {
        let (x, bias) = (var(&[2, 3], DType::F32, device)?, var(&[2], DType::F32, device)?);
        assert_refused(bias_gelu::apply(&x, &bias), "`x` [2, 3], `bias` [2]");
        assert_refused(bias_gelu::apply(&x, &x.to_dtype(DType::F64)?), "F64 cannot hold");
        assert_refused(bias_gelu::apply(1.0, 2.0), "to no tensor");
        Ok(())
    });
}

#[kernel(grad)]
fn product(x: f32, w: f32) -> f32 {
    x * w
}

#[test]
fn an_input_that_has_changed_since_the_forward_pass_is_refused() {
    each_device(|device| {
        let (x, w) = (var(&[2, 3], DType::F32, device)?, var(&[3], DType::F32, device)?);
        let stale = product::apply(&x, &w)?;
        let grads = stale.backward()?;
        Fused::from_named([("w".into(), w.clone())], sgd())?.apply(&grads)?;
        assert_refused(stale.backward(), "`w` has been written since");

        // An input that has no gradient still goes into the others', and so does a part of one.
        let (constant, fresh) = (x.detach().t()?, var(&[2], DType::F32, device)?);
        let stale = product::apply(&constant, &fresh)?;
        axpy::launch(borrow_mut(&x.get(1)?)?, 1.0, 1.0)?;
        assert_refused(stale.backward(), "`x` has been written since");

        let grads = product::apply(&x.get(0)?, &w)?.backward()?;
        assert_eq!(values(grads.get(&w).unwrap())?, values(&x.get(0)?)?);
        Ok(())
    });
}

#[test]
fn reads_refused_launches_and_writes_elsewhere_leave_an_input_valid() {
    each_device(|device| {
        let (rows, w) = (Tensor::ones((3, 2), DType::F32, device)?, var(&[2], DType::F32, device)?);
        let y = product::apply(&rows.get(1)?, &w)?;
        for row in [0, 2] {
            axpy::launch(borrow_mut(&rows.get(row)?)?, borrow(&w)?, 1.0)?;
        }
        assert_refused(axpy::launch(borrow_mut(&w)?, borrow(&rows)?, 1.0), "same length");
        assert_eq!(values(y.backward()?.get(&w).unwrap())?, [1.0; 2]);
        Ok(())
    });
}

#[kernel(grad)]
fn masked(x: f32, keep: bool) -> f32 {
    if keep { x } else { 0.0 }
}

#[test]
fn a_u8_tensor_is_a_mask() {
    #[kernel]
    fn invert(keep: &mut bool) {
        *keep = !*keep;
    }
    each_device(|device| {
        let (x, mask) =
            (var(&[5, 4], DType::F32, device)?, Tensor::new(&[0_u8, 1, 2, 128], device)?);
        let theirs = mask.broadcast_as((5, 4))?.where_cond(&x, &x.zeros_like()?)?;
        assert_alike(&masked::apply(&x, &mask)?, &theirs, &[&x], 0.0)?;
        invert::launch(borrow_mut(&mask)?)?;
        assert_eq!(mask.to_vec1::<u8>()?, [1, 0, 0, 0]);
        assert_refused(masked::apply(&x, &mask.to_dtype(DType::U32)?), "U32 cannot hold");
        Ok(())
    });
}

#[test]
fn columns_of_one_matrix_can_be_read_and_written() {
    each_device(|device| {
        let matrix = Tensor::new(&[[1_f32, 2.0, 3.0, 4.0], [5.0, 6.0, 7.0, 8.0]], device)?;
        let (mut written, read) = (borrow_mut(&matrix)?, borrow(&matrix)?);
        let left = written.view_mut().shaped(&[2, 4])?.narrow(1, ..2)?;
        axpy::launch(left, read.view().shaped(&[2, 4])?.narrow(1, 2..)?, 10.0)?;
        assert_eq!(values(&matrix)?, [31.0, 42.0, 3.0, 4.0, 75.0, 86.0, 7.0, 8.0]);
        Ok(())
    });
}

#[test]
fn an_operand_may_be_an_index_or_absent() {
    #[kernel(grad)]
    fn ramp(x: f32, index: u32, bias: f32) -> f32 {
        x * index as f32 + bias
    }
    each_device(|device| {
        let (x, bias) = (var(&[3, 4], DType::F32, device)?, var(&[4], DType::F32, device)?);
        let theirs = (x.t()? * Tensor::arange(0_f32, 12.0, device)?.reshape((4, 3))?)?;
        assert_alike(&ramp::apply(&x.t()?, Index, Unused)?, &theirs, &[&x], 1e-6)?;
        assert_alike(&ramp::apply(&x.t()?, WrappingIndex, None::<&Var>)?, &theirs, &[&x], 1e-6)?;

        let positions = Tensor::arange(0_f32, 12.0, device)?.reshape((3, 4))?;
        let theirs = (x.as_tensor() * positions)?.broadcast_add(&bias)?;
        assert_alike(&ramp::apply(&x, Index, Some(&bias))?, &theirs, &[&x, &bias], 1e-5)
    });
}

#[test]
fn outputs_may_be_tuples_integers_and_masks() {
    #[kernel(grad)]
    fn split(is_high: &mut bool, x: f32, keeps: bool, shift: i64) -> (i64, f32, u32, f32) {
        *is_high = x > 1.0;
        (x as i64 + shift, if keeps { 3.0 * x } else { 0.0 }, x as u32, x * x)
    }
    each_device(|device| {
        let x = Var::from_tensor(&Tensor::new(&[[0.5_f32, 2.5]], device)?.to_dtype(DType::BF16)?)?;
        let (keeps, shift) = (Tensor::new(&[1_u8, 0], device)?, Tensor::new(-1_i64 << 40, device)?);
        let (is_high, shifted, tripled, whole, squared) = split::apply(&x, &keeps, &shift)?;
        assert_eq!(is_high.to_vec2::<u8>()?, [[0, 1]]);
        assert_eq!(shifted.to_vec2::<i64>()?, [[-1 << 40, (-1 << 40) + 2]]);
        assert_eq!(whole.to_vec2::<u32>()?, [[0, 2]]);
        assert_eq!((tripled.dtype(), values(&tripled)?), (DType::BF16, vec![1.5, 0.0]));
        let grads = (tripled - squared)?.backward()?;
        assert_eq!(values(grads.get(&x).unwrap())?, [2.0, -5.0]);
        Ok(())
    });
}

#[test]
fn a_row_kernel_may_take_an_index_and_a_backward_kernel_by_hand() {
    #[kernel]
    fn reversed(dx: &mut [f32], _x: &[f32], row: u32, dy: &[f32]) {
        dx.iter_mut().zip(dy).for_each(|(dx, dy)| *dx = -dy * row as f32);
    }
    #[kernel(backward = reversed)]
    fn numbered(y: &mut [f32], x: &[f32], row: u32) {
        y.iter_mut().zip(x).for_each(|(y, x)| *y = x * row as f32);
    }
    each_device(|device| {
        let x = Var::new(&[[5.0_f32; 2]; 3], device)?;
        let y = numbered::apply(&x, Index)?;
        assert_eq!(values(&y)?, [0.0, 0.0, 5.0, 5.0, 10.0, 10.0]);
        assert_eq!(values(y.backward()?.get(&x).unwrap())?, [0.0, 0.0, -1.0, -1.0, -2.0, -2.0]);
        Ok(())
    });
}
