//! Iterator chains beside the loops that they stand for.

use kernwise::kernel;

use crate::Result;
use crate::data::{GRADS, WEIGHTS, Workload, check_tensor};
use crate::timing::{Bench, Case};

const LEN: usize = 1 << 24;
const TAPS: [f32; 16] =
    [0.5, -1.0, 0.25, 2.0, -0.5, 1.5, 3.0, -2.0, 0.75, 1.0, -3.0, 0.1, 2.5, -1.5, 0.3, -0.2];

#[kernel]
fn as_chain(x: f32) -> f32 {
    let weighted = TAPS.iter().zip(1..).map(|(tap, order)| (x - tap) * order as f32);
    weighted.filter(|term| *term > 0.0).map(|term| term * term).sum::<f32>().sqrt()
}

#[kernel]
#[allow(clippy::needless_range_loop, reason = "it is what the chain is compared with")]
fn as_loop(x: f32) -> f32 {
    let mut sum = 0.0_f32;
    for at in 0..16 {
        let term = (x - TAPS[at]) * (at as i32 + 1) as f32;
        if term > 0.0 {
            sum += term * term;
        }
    }
    sum.sqrt()
}

pub fn time(bench: &mut Bench) -> Result<()> {
    if !bench.wants("chain") {
        return Ok(());
    }
    let workload = Workload::new("flat", &[LEN]);
    let x = &workload.tensors::<f32>(bench.device, GRADS)?[0];
    let y = &mut workload.tensors::<f32>(bench.device, WEIGHTS)?[0];
    let case = |job| Case { workload: "flat", dtype: "f32", job, bytes: 8 * LEN };
    bench.time(case("chain"), true, || as_chain::map_into(&mut *y, x))?;
    check_tensor::<f32>("chain", y.view(), |_, x| as_loop(x as f32).into())?;
    bench.time(case("chain as a loop"), true, || as_loop::map_into(&mut *y, x))?;
    check_tensor::<f32>("chain as a loop", y.view(), |_, x| as_chain(x as f32).into())
}
