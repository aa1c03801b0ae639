//! Snapshots of the whole program for each kind of launch. `INSTA_UPDATE=always` rewrites them.
//!
//! They need no GPU: the WGSL is what a hardware adapter is given, and the CUDA C what NVRTC is.

use kernwise::__private::testing::programs_of;
use kernwise::{Device, Index, Result, Sum, Unused, bf16, f16, kernel};

#[kernel]
fn axpy(y: &mut f32, x: f32, a: f32) {
    *y += a * x;
}

#[kernel]
fn step(weight: &mut f32, spare: &mut f32, rate: f32, scale: f32, index: u32) {
    *spare = *weight;
    *weight -= rate * scale * index as f32;
}

#[kernel(grad)]
fn product(x: f32, y: f32) -> f32 {
    x * y
}

#[kernel]
fn larger(a: f32, b: f32) -> f32 {
    if a > b { a } else { b }
}

fn assert_snapshots(name: &str, launch: impl FnOnce(&Device) -> Result<()>) {
    let [wgsl, cuda] = programs_of(launch).unwrap();
    for (language, programs) in [("wgsl", wgsl), ("cuda", cuda)] {
        let text = programs.join("\n// ---- The next program ----\n\n");
        insta::assert_snapshot!(format!("{name}_{language}"), text, name);
    }
}

#[test]
fn each_element() {
    assert_snapshots("each_element", |device| {
        axpy::launch(&mut device.zeros::<f32>(64)?, &device.zeros::<bf16>(64)?, 2.0)
    });
}

#[test]
fn unaligned() {
    assert_snapshots("unaligned", |device| {
        axpy::launch(device.zeros::<f16>(64)?.slice_mut(1..)?, 1.0, 2.0)
    });
}

#[test]
fn list() {
    assert_snapshots("list", |device| {
        let mut weights = [device.zeros::<f32>(64)?, device.zeros(5)?];
        let (rates, scale) = (device.per_tensor(&[1.0_f32, 2.0])?, device.scalar(3.0_f32)?);
        step::launch(&mut weights, Unused, &rates, &scale, Index)
    });
}

#[test]
fn reduction() {
    assert_snapshots("reduction", |device| {
        product::reduce(Sum, &device.zeros::<f32>(64)?, 2.0).map(drop)
    });
}

#[test]
fn reduction_of_each_tensor_by_a_kernel() {
    assert_snapshots("reduction_of_each", |device| {
        let list = [device.zeros::<f32>(64)?, device.zeros(5)?];
        product::reduce_each(larger::reduction(f32::NEG_INFINITY), &list, 2.0).map(drop)
    });
}

#[test]
fn broadcast() {
    assert_snapshots("broadcast", |device| {
        let (matrix, column) = (device.zeros::<f32>(64)?, device.zeros::<f32>(4)?);
        product::map::<f32>(matrix.shaped(&[4, 16])?, column.shaped(&[4, 1])?).map(drop)
    });
}

#[test]
fn along_axes() {
    assert_snapshots("along_axes", |device| {
        let matrix = device.zeros::<f32>(64)?;
        product::reduce_axes::<f32>(Sum, &[0], matrix.shaped(&[4, 16])?, 2.0).map(drop)
    });
}

#[test]
fn backward() {
    assert_snapshots("backward", |device| {
        let [x, mut dx, upstream] = [(); 3].map(|()| device.zeros::<f32>(64).unwrap());
        let (y, mut dy) = (device.zeros::<f32>(16)?, device.zeros::<f32>(16)?);
        product::backward(&mut dx, &mut dy, x.shaped(&[4, 16])?, &y, &upstream)
    });
}

#[test]
fn rows() {
    #[kernel]
    fn shares(y: &mut [f32], x: &[f32]) {
        let total: f32 = x.iter().sum();
        y.iter_mut().zip(x).for_each(|(y, x)| *y = x / total);
    }

    assert_snapshots("rows", |device| {
        let (mut y, x) = (device.zeros::<f32>(128)?, device.zeros::<f32>(128)?);
        shares::launch(y.shaped_mut(&[4, 32])?, x.shaped(&[4, 32])?)
    });
}
