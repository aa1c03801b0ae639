//! A user's program, which has given both crates other names.

#![forbid(unsafe_code)]

use elementwise::{Device, Result, bf16, kernel};
use training::math::relu;
use training::optim::{Context, Optimizer, Param, Rule, Update, fuse};

#[kernel]
fn descend(w: &mut f32, g: f32, lr: f32, _: Context) {
    *w = relu(*w - lr * g);
}

#[derive(Clone)]
struct Projected;

impl Rule for Projected {
    const NAME: &str = "Projected";
    const UPDATE: Update<f32> = fuse!(descend(; f32));
    type Settings = f32;

    fn settings(&self) -> Result<f32> {
        Ok(0.5)
    }
}

fn main() -> Result<()> {
    let device = Device::best()?;
    let mut w = relu::map::<_, bf16>(&device.upload(&[3.0_f32, 1.0])?)?;
    let g = device.upload(&[2.0_f32, 4.0])?;
    Optimizer::new(Projected).clip_norm(9.0).step([Param::new("w", &mut w, &g)])?;
    assert_eq!(w.to_vec()?, [2.0, 0.0].map(bf16::from_f32));
    println!("a kernel and a step ran on {device}");
    Ok(())
}
