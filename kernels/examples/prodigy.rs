//! Prodigy (Mishchenko and Defazio, 2024): Adam that finds its own learning rate `d`, from how far the
//! weights have come along the gradients.
use kernwise::{Buffer, Device, Result, kernel};
use kernwise_kernels::optim::{Context, Optimizer, Param, Rule, Update, fuse};

const FIRST_D: f32 = 1e-6;
/// The square root of the second moment's decay.
const KEEP: f32 = 0.999_499_9;

/// Returns the weight's terms of the numerator and the denominator of the next `d`. The moments are kept
/// divided by `FIRST_D`, so that their squares do not underflow.
#[kernel]
#[allow(clippy::too_many_arguments, reason = "one for each moment")]
fn update(
    w: &mut f32,
    g: f32,
    m: &mut f32,
    v: &mut f32,
    s: &mut f32,
    start: &mut f32,
    lr: f32,
    context: Context,
) -> [f32; 2] {
    let [d, numerator, ..] = context.scalars;
    let (d, growth) = (d.max(FIRST_D), (d / FIRST_D).max(1.0));
    if context.step == 1 {
        *start = *w;
    }
    let (g, travelled) = (growth * g, *start - *w);
    *m = 0.9 * *m + 0.1 * g;
    *v = 0.999 * *v + 0.001 * g * g;
    *s = KEEP * *s + lr * d * g;
    *w -= lr * d * *m / (v.sqrt() + growth * 1e-8);
    [KEEP * numerator / context.len as f32 + lr * d * g * travelled, s.abs()]
}

/// Each tensor keeps its own part of the numerator, and all that are in a step get the same `d`.
#[kernel]
fn adapt(d: &mut f32, numerator: &mut f32, _lr: f32, context: Context) {
    *numerator = context.sums[0];
    if context.totals[1] > 0.0 {
        *d = d.max(context.totals[0] / context.totals[1]);
    }
}

/// The rule, with the paper's defaults.
#[derive(Clone)]
pub struct Prodigy {
    /// A factor on `d`, for a schedule.
    pub lr: f32,
}

impl Rule for Prodigy {
    const NAME: &str = "Prodigy";
    // The distance from the start is at first far too small for 16 bits.
    const UPDATE: Update<f32> = fuse!(
        update(exp_avg: Signed, exp_avg_sq: Square, s: Signed, start: Exact; f32) -> [f32; 2],
        then adapt(d, numerator)
    );
    type Settings = f32;

    fn settings(&self) -> Result<f32> {
        Ok(self.lr)
    }
}

/// The derivative of `(w − target)² / 2`.
#[kernel]
fn slope(w: f32, target: f32) -> f32 {
    w - target
}

fn main() -> Result<()> {
    let device = Device::best()?;
    let (mut w, target) = (device.zeros::<f32>(2)?, device.upload(&[3.0_f32, -40.0])?);
    let mut optimizer = Optimizer::new(Prodigy { lr: 1.0 }).quantized(0);
    for _ in 0..200 {
        let dw: Buffer<f32> = slope::map(&w, &target)?;
        optimizer.step([Param::new("w", &mut w, &dw)])?;
    }
    let d = optimizer.state("w", "d")?.to_vec()?[0];
    println!("{:.1?} with a learning rate of {d:.1}", w.to_vec()?); // [3.0, -40.0]
    Ok(())
}
