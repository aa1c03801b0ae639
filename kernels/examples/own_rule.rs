//! AdaBelief (Zhuang and others, 2020): Adam over the gradient's distance from its average.
use kernwise::{Device, Result, kernel};
use kernwise_kernels::optim::{Context, Optimizer, Param, Rule, Update, fuse};

#[kernel]
fn update(w: &mut f32, g: f32, m: &mut f32, s: &mut f32, [lr, eps]: [f32; 2], context: Context) {
    *m = 0.9 * *m + 0.1 * g;
    *s = 0.999 * *s + 0.001 * (g - *m) * (g - *m) + eps;
    *w -= lr * *m * context.debias[0] / ((*s * context.debias[1]).sqrt() + eps);
}

#[derive(Clone)]
struct AdaBelief {
    lr: f32,
}

impl Rule for AdaBelief {
    const NAME: &str = "AdaBelief";
    const UPDATE: Update<[f32; 2]> = fuse!(update(exp_avg, exp_avg_var; [f32; 2]));
    type Settings = [f32; 2];

    fn settings(&self) -> Result<[f32; 2]> {
        Ok([self.lr, 1e-16])
    }

    fn betas(&self) -> (f64, f64) {
        (0.9, 0.999)
    }
}

fn main() -> Result<()> {
    let device = Device::best()?;
    let (mut w, dw) = (device.upload(&[1.0_f32, 2.0])?, device.upload(&[3.0_f32, -4.0])?);
    let mut optimizer = Optimizer::new(AdaBelief { lr: 0.09 }).clip_norm(1.0);
    optimizer.step([Param::new("w", &mut w, &dw)])?;
    println!("{:.2?}", w.to_vec()?); // [0.90, 2.10]
    Ok(())
}
