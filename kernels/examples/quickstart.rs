//! Calibrates a camera sensor: learns each pixel's gain and offset from bf16 test frames.
//!
//! `cargo run --release --example quickstart`

use std::time::Instant;

use kernwise::{Device, Index, Result, Sum, bf16, kernel};
use kernwise_kernels::optim::{AdamW, Optimizer, Param};

const PIXELS: usize = 128 * 128;
const STEPS: u32 = 200;

/// Shines a test pattern on the sensor, whose pixels each read it a little wrong.
#[kernel]
fn expose(light: &mut f32, reading: &mut f32, pixel: u32, frame: u32) {
    let place = pixel as f32;
    *light = (0.7 * place + 2.4 * frame as f32).sin();
    *reading = (1.0 + 0.3 * (0.01 * place).sin()) * *light + 0.2 * (0.03 * place).cos();
}

/// Writes the model's gradients and returns its loss, in one pass.
#[kernel]
fn backward(
    d_gain: &mut f32,
    d_offset: &mut f32,
    gain: f32,
    offset: f32,
    light: f32,
    reading: f32,
) -> f32 {
    let error = gain * light + offset - reading;
    *d_gain = 2.0 * error * light;
    *d_offset = 2.0 * error;
    error * error / PIXELS as f32
}

fn main() -> Result<()> {
    let device = Device::best()?;
    println!("device: {device}");

    let (mut light, mut reading) = (device.zeros::<bf16>(PIXELS)?, device.zeros::<bf16>(PIXELS)?);
    let (mut d_gain, mut d_offset) = (device.zeros::<bf16>(PIXELS)?, device.zeros::<bf16>(PIXELS)?);
    let (mut gain, mut offset) = (device.zeros::<f32>(PIXELS)?, device.zeros::<f32>(PIXELS)?);
    let rule = AdamW { lr: 0.02, betas: (0.9, 0.95), weight_decay: 0.0, ..AdamW::default() };
    let mut optimizer = Optimizer::new(rule).clip_norm(100.0);

    let start = Instant::now();
    for frame in 0..=STEPS {
        expose::launch(&mut light, &mut reading, Index, frame)?;
        let loss =
            backward::reduce(Sum, &mut d_gain, &mut d_offset, &gain, &offset, &light, &reading)?;
        if frame % 40 == 0 {
            // Only this waits for the device.
            println!("step {frame:3}: loss {:.6}", loss.read()?);
        }
        optimizer.step([
            Param::new("gain", &mut gain, &d_gain),
            Param::new("offset", &mut offset, &d_offset),
        ])?;
    }
    device.synchronize()?;
    println!("fitted {} weights in {:.0?}, compilation included", 2 * PIXELS, start.elapsed());
    Ok(())
}
