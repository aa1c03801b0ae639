//! Elements, lists, shapes, slices and derivatives.

use kernwise::{Buffer, Float, Index, Max, Sum, Unused, bf16, chunks, f8e4m3, f16, kernel};
use kernwise_kernels::math::cast;
use wasm_bindgen::prelude::*;

use crate::{Outcome, assert_near, noise, open, recorded};

#[kernel]
fn axpy(y: &mut f32, x: f32, a: f32, index: usize) {
    *y += a * x + (index % 3) as f32;
}

#[kernel(grad)]
fn rms_norm<F: Float>(y: &mut [F], x: &[F], w: &[F]) {
    let mean = x.iter().map(|&v| v * v).sum::<F>() / F::from_f32(x.len() as f32);
    for i in 0..x.len() {
        y[i] = x[i] * w[i] / mean.sqrt();
    }
}

#[wasm_bindgen]
pub async fn case_a_launch_over_a_list(device: &str) -> Outcome {
    let (device, lens) = (open(device).await?, [70_001, 0, 5]);
    let (mut ys, mut xs) = (Vec::new(), Vec::new());
    for len in lens {
        ys.push(device.upload(&noise(len, 1))?);
        xs.push(device.upload(&Vec::from_iter(noise(len, 2).into_iter().map(bf16::from_f32)))?);
    }
    axpy::launch(&mut ys, &xs, 2.0, Index)?;
    let totals = cast::reduce_each::<f32>(Sum, &ys)?.to_vec_async().await?;
    for ((y, len), total) in ys.iter().zip(lens).zip(totals) {
        let mut expected = noise(len, 1);
        for (index, (y, x)) in expected.iter_mut().zip(noise(len, 2)).enumerate() {
            axpy(y, bf16::from_f32(x).to_f32(), 2.0, index);
        }
        assert_near(&y.to_vec_async().await?, &expected, 1e-6);
        assert_near(&[total], &[expected.into_iter().map(f64::from).sum::<f64>()], 1e-5);
    }
    Ok(())
}

#[wasm_bindgen]
pub async fn case_storage_types(device: &str) -> Outcome {
    let device = open(device).await?;
    let halves = Vec::from_iter((0..=u16::MAX).map(f16::from_bits).filter(|it| !it.is_nan()));
    let wide = cast::map::<f32, f32>(&device.upload(&halves)?)?;
    assert!(wide.to_vec_async().await?.into_iter().eq(halves.iter().map(|it| it.to_f32())));
    assert_eq!(cast::map::<f32, f16>(&wide)?.to_vec_async().await?, halves);

    let file = include_bytes!("../../../tests/fixtures/fp8.safetensors");
    let rounded: Buffer<f8e4m3> =
        cast::map::<f32, _>(&device.upload(&recorded::<f32>(file, "e4m3.inputs"))?)?;
    assert!(
        rounded
            .to_vec_async()
            .await?
            .into_iter()
            .map(f8e4m3::to_bits)
            .eq(recorded::<u8>(file, "e4m3.rounded"))
    );
    Ok(())
}

#[wasm_bindgen]
pub async fn case_strides_and_axes(device: &str) -> Outcome {
    let (device, data) = (open(device).await?, noise(40 * 70, 1));
    let x = device.upload(&data)?;
    let tops: Buffer<f32> =
        cast::reduce_axes::<f32, _>(Max, &[0], x.shaped(&[40, 70])?.permute(&[1, 0])?)?;
    let expected = data.chunks(70).map(|row| row.iter().copied().fold(f32::MIN, f32::max));
    assert!(tops.to_vec_async().await?.into_iter().eq(expected));
    Ok(())
}

#[wasm_bindgen]
pub async fn case_slices(device: &str) -> Outcome {
    let device = open(device).await?;
    for len in [7, 768, 5000] {
        let (data, weights, mut expected) = (noise(3 * len, 1), noise(len, 2), vec![0.0; 3 * len]);
        expected.chunks_mut(len).zip(data.chunks(len)).for_each(|(y, x)| rms_norm(y, x, &weights));
        let (x, w, mut y) =
            (device.upload(&data)?, device.upload(&weights)?, device.zeros::<f32>(3 * len)?);
        match len {
            768 => rms_norm::launch::<f32>(chunks(&mut y, len), chunks(&x, len), &w),
            _ => rms_norm::launch::<f32>(y.shaped_mut(&[3, len])?, x.shaped(&[3, len])?, &w),
        }?;
        assert_near(&y.to_vec_async().await?, &expected, 1e-5);
    }
    Ok(())
}

/// Against differences of the plain function in f64.
#[wasm_bindgen]
pub async fn case_derivatives(device: &str) -> Outcome {
    let (device, len) = (open(device).await?, 33);
    let inputs = [noise(3 * len, 1), noise(len, 2), noise(3 * len, 3)];
    let weighted_sum = |input: usize, at: usize, step: f64| {
        let mut wide = inputs.clone().map(|it| Vec::from_iter(it.into_iter().map(f64::from)));
        wide[input][at] += step;
        let ([x, w, dy], mut y) = (wide, vec![0.0; 3 * len]);
        y.chunks_mut(len).zip(x.chunks(len)).for_each(|(y, x)| rms_norm(y, x, &w));
        y.iter().zip(dy).map(|(y, dy)| y * dy).sum::<f64>()
    };
    let (x, w, dy) =
        (device.upload(&inputs[0])?, device.upload(&inputs[1])?, device.upload(&inputs[2])?);
    let (mut dx, mut dw) = (device.zeros::<f32>(3 * len)?, device.zeros::<f32>(len)?);
    rms_norm::backward::<f32>(&mut dx, Unused, x.shaped(&[3, len])?, &w, &dy)?;
    rms_norm::backward::<f32>(Unused, &mut dw, x.shaped(&[3, len])?, &w, &dy)?;
    for (input, found) in [dx, dw].iter().enumerate() {
        let slope = |at| (weighted_sum(input, at, 1e-6) - weighted_sum(input, at, -1e-6)) / 2e-6;
        assert_near(
            &found.to_vec_async().await?,
            &Vec::from_iter((0..found.len()).map(slope)),
            1e-5,
        );
    }
    Ok(())
}
