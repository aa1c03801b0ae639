//! Stores a list of tensors as 8-bit integers, with a scale for each block of 32, in one launch.
use kernwise::{Device, Result, bf16, chunks, kernel};

#[kernel]
fn quantize(codes: &mut [i32], scale: &mut f32, block: &[f32]) {
    *scale = block.iter().fold(f32::MIN_POSITIVE, |top, x| top.max(x.abs() / 127.0));
    for i in 0..block.len() {
        codes[i] = (block[i] / *scale).round() as i32;
    }
}

#[kernel]
fn dequantize(block: &mut [f32], codes: &[i32], scale: f32) {
    for i in 0..block.len() {
        block[i] = codes[i] as f32 * scale;
    }
}

fn main() -> Result<()> {
    let device = Device::best()?;
    let (mut tensors, mut codes, mut scales) = (Vec::new(), Vec::new(), Vec::new());
    for len in [5_usize, 1000] {
        let values = Vec::from_iter((0..len).map(|at| bf16::from_f32((at as f32).sin())));
        tensors.push(device.upload(&values)?);
        codes.push(device.zeros::<i8>(len)?);
        scales.push(device.zeros::<f32>(len.div_ceil(32))?);
    }
    quantize::launch(chunks(&mut codes, 32), &mut scales, chunks(&tensors, 32))?;
    dequantize::launch(chunks(&mut tensors, 32), chunks(&codes, 32), &scales)?;

    println!("{:?} stands for {:.2?}", codes[0].to_vec()?, tensors[0].to_vec()?);
    assert_eq!(codes[0].to_vec()?, [0, 117, 127, 20, -106]);
    Ok(())
}
