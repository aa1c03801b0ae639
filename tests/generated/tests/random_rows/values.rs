//! A launch gives what a call gives.

use fastrand::Rng;
use kernwise::{Buffer, Device, Loop, Result, Shaped, ShapedMut, View};
use kernwise_tests::placement::Placement;

use crate::positions;

type Row = fn(&mut [f32], &[f32], &[f32], u32, f32) -> f32;
type Launch =
    fn(ShapedMut<f32>, Shaped<f32>, View<f32>, &Buffer<u32>, &Buffer<f32>) -> Result<Buffer<f32>>;

struct Case {
    name: &'static str,
    rust: Row,
    launch: Launch,
    loops: fn() -> &'static [Loop],
}

#[allow(warnings, clippy::all)]
mod generated {
    use kernwise::kernel;

    use super::Case;

    #[kernel]
    fn small(value: f32) -> f32 {
        (value as i32 % 5) as f32
    }

    macro_rules! case {
        ($kernel:ident) => {
            Case {
                name: stringify!($kernel),
                rust: $kernel,
                launch: |y, x, w, k, a| $kernel::map(y, x, w, k, a),
                loops: $kernel::loops,
            }
        };
    }

    include!(concat!(env!("OUT_DIR"), "/exact_rows.rs"));
}

fn difference(
    device: &Device,
    case: &Case,
    len: usize,
    random: &mut Rng,
) -> Result<Option<String>> {
    let k = positions(len, random);
    let shape = [k.len(), len];
    let [mut y, x, w, a] = [k.len() * len, k.len() * len, len, k.len()]
        .map(|count| Vec::from_iter((0..count).map(|_| f32::from(random.i8(-4..=4)))));
    let placement =
        Placement { is_narrow: random.bool(), offset: usize::from(random.u32(..4) == 0) };
    let (mut on_y, on_x) = (placement.upload(device, &y)?, placement.upload(device, &x)?);
    let results = (case.launch)(
        on_y.view_mut()?.shaped(&shape)?,
        on_x.view()?.shaped(&shape)?,
        placement.upload(device, &w)?.view()?,
        &device.upload(&k)?,
        &device.upload(&a)?,
    )?;
    let call = |row: usize| {
        (case.rust)(&mut y[row * len..][..len], &x[row * len..][..len], &w, k[row], a[row])
    };
    let expected = [(0..k.len()).map(call).collect(), y].concat();
    let found = [results.to_vec()?, on_y.to_vec()?].concat();
    let fault = found.iter().zip(&expected).position(|(found, expected)| found != expected);
    Ok(fault.map(|at| {
        format!("{} gives {} for {} at {at}, {placement:?}", case.name, found[at], expected[at])
    }))
}

quarters!(generated::CASES, 0, difference);

#[test]
fn the_loops_are_of_both_kinds() {
    let loops = Vec::from_iter(generated::CASES.iter().flat_map(|case| (case.loops)()));
    let parallel = loops.iter().filter(|each| each.is_parallel()).count();
    println!("{parallel} of {} loops are parallel", loops.len());
    assert!((loops.len() / 3..loops.len()).contains(&parallel));
}
