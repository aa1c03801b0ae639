//! A backward pass in `f32` gives the differences of a call in `f64`.

use fastrand::Rng;
use kernwise::{Buffer, Device, Result, Shaped};

use crate::positions;

const STEP: f64 = 1e-6;
/// The upstream gradient of each row's result.
const WEIGHT: f32 = 0.5;

type Row = fn(&mut [f64], &[f64], &[f64], u32, f64) -> f64;
type Backward =
    fn(&mut [Buffer<f32>; 3], Shaped<f32>, [&Buffer<f32>; 3], &Buffer<u32>) -> Result<()>;

struct Case {
    name: &'static str,
    rust: Row,
    backward: Backward,
}

#[allow(warnings, clippy::all)]
mod generated {
    use kernwise::{Float, kernel};

    use super::{Case, WEIGHT};

    macro_rules! case {
        ($kernel:ident) => {
            Case {
                name: stringify!($kernel),
                rust: $kernel::<f64>,
                backward: |[dx, dw, da], x, [w, a, dy], k| {
                    $kernel::backward::<f32>(dx, dw, da, x, w, k, a, dy, WEIGHT)
                },
            }
        };
    }

    include!(concat!(env!("OUT_DIR"), "/smooth_rows.rs"));
}

/// The sum of all outputs, each times its upstream gradient.
fn loss(row: Row, [x, w, a, dy]: &[Vec<f64>; 4], k: &[u32]) -> f64 {
    let rows = x.chunks(w.len()).zip(dy.chunks(w.len())).zip(k).zip(a);
    let of_row = rows.map(|(((x, dy), &k), &a)| {
        let mut y = vec![0.0; x.len()];
        f64::from(WEIGHT) * row(&mut y, x, w, k, a)
            + y.iter().zip(dy).map(|(y, dy)| y * dy).sum::<f64>()
    });
    of_row.sum()
}

fn difference(
    device: &Device,
    case: &Case,
    len: usize,
    random: &mut Rng,
) -> Result<Option<String>> {
    let k = positions(len, random);
    let inputs = [k.len() * len, len, k.len(), k.len() * len]
        .map(|count| Vec::from_iter((0..count).map(|_| random.f32() * 4.0 - 2.0)));
    let [x, w, a, dy] = inputs.each_ref().map(|it| device.upload(it).unwrap());
    let mut gradients = [0, 1, 2].map(|at| device.upload(&inputs[at]).unwrap());
    (case.backward)(
        &mut gradients,
        x.shaped(&[k.len(), len])?,
        [&w, &a, &dy],
        &device.upload(&k)?,
    )?;

    let mut inputs = inputs.map(|it| Vec::from_iter(it.into_iter().map(f64::from)));
    for (input, gradient) in gradients.iter().enumerate() {
        let found = gradient.to_vec()?;
        // A slope's rounding error grows with the terms in its sums.
        let size = found.iter().fold(1.0, |size: f64, it| size.max(it.abs().into()));
        let largest = found.iter().position(|it| f64::from(it.abs()) == size).unwrap_or(0);
        let last = found.len() - 1;
        for at in [0, last, largest, (k[0] as usize).min(last), random.usize(..=last)] {
            let value = inputs[input][at];
            let [left, right, here] = [-STEP, STEP, 0.0].map(|step| {
                inputs[input][at] = value + step;
                loss(case.rust, &inputs, &k)
            });
            let (slope, tolerance) = ((right - left) / (2.0 * STEP), 1e-3 * size);
            let is_smooth = (right + left - 2.0 * here).abs() / STEP < tolerance;
            let is_near = (f64::from(found[at]) - slope).abs() < tolerance;
            if is_smooth && !is_near {
                let (name, found) = (case.name, found[at]);
                return Ok(Some(format!(
                    "{name} by item {at} of input {input} is {found}, not {slope}"
                )));
            }
        }
    }
    Ok(None)
}

quarters!(generated::CASES, 1, difference);
