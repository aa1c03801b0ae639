//! Some of the random kernels again, over tensors. Unlike a `PerTensor`, those take vector loads.

use kernwise::{Device, Result, View, ViewMut};
use kernwise_tests::placement::{Narrows, Placed, Placement};
use kernwise_tests::{each_device, is_wgpu};

use crate::compare::{Function, Inputs, agrees, inputs};
use crate::generated::TENSOR_CASES;

type Launch = fn(Outputs, [View<f32>; 3], [View<i32>; 2], [View<u32>; 4]) -> Result<()>;

pub struct TensorCase {
    pub name: &'static str,
    pub rust: Function,
    pub launch: Launch,
}

type Outputs<'a> = (ViewMut<'a, f32>, ViewMut<'a, f32>, ViewMut<'a, i32>, ViewMut<'a, u32>);

/// Wraps a kernel in one whose parameters tensors can hold.
macro_rules! tensor_case {
    ($module:ident) => {{
        #[kernel]
        fn on_tensors(
            exact: &mut f32,
            inexact: &mut f32,
            int: &mut i32,
            word: &mut u32,
            a: f32,
            b: f32,
            c: f32,
            i: i32,
            j: i32,
            u: u32,
            v: u32,
            p: u32,
            n: u32,
        ) {
            (*exact, *inexact, *int, *word) =
                $module::seed(a, b, c, i, j, u, v, p != 0, n as usize);
        }
        $crate::tensors::TensorCase {
            name: stringify!($module),
            rust: $module::seed,
            launch: |(exact, inexact, int, word), [a, b, c], [i, j], [u, v, p, n]| {
                on_tensors::launch(exact, inexact, int, word, a, b, c, i, j, u, v, p, n)
            },
        }
    }};
}
pub(crate) use tensor_case;

fn difference(device: &Device, case: &TensorCase, placement: Placement) -> Result<Option<String>> {
    // An odd length leaves a tail after the last vector.
    let inputs = &inputs()[..197];
    fn column<V: Narrows>(
        (device, placement, inputs): (&Device, Placement, &[Inputs]),
        field: impl Fn(&Inputs) -> V,
    ) -> Result<Placed<V>> {
        placement.upload(device, &Vec::from_iter(inputs.iter().map(field)))
    }
    let source = (device, placement, inputs);
    macro_rules! columns {
        ($ty:ty: $($field:tt)*) => { [$(column(source, |it| it.$field as $ty)?),*] };
    }
    let (floats, ints, words) = (columns!(f32: 0 1 2), columns!(i32: 3 4), columns!(u32: 5 6 7 8));
    let ([mut exact, mut inexact], [mut int], [mut word]) =
        (columns!(f32: 0 1), columns!(i32: 3), columns!(u32: 5));
    (case.launch)(
        (exact.view_mut()?, inexact.view_mut()?, int.view_mut()?, word.view_mut()?),
        floats.each_ref().map(|it| it.view().unwrap()),
        ints.each_ref().map(|it| it.view().unwrap()),
        words.each_ref().map(|it| it.view().unwrap()),
    )?;

    let found = (exact.to_vec()?, inexact.to_vec()?, int.to_vec()?, word.to_vec()?);
    // An error in the last place of an `f32` can move a `bf16` by one place.
    let tolerance = match (is_wgpu(device), placement.is_narrow) {
        (false, _) => 0.0,
        (true, false) => 1e-6,
        (true, true) => 1.0 / 127.0,
    };
    Ok(inputs.iter().enumerate().find_map(|(at, &(a, b, c, i, j, u, v, p, n))| {
        let [a, b, c] = [a, b, c].map(|it| placement.rounded(it));
        let [i, j] = [i, j].map(|it| placement.rounded(it));
        let [u, v, n] = [u, v, n as u32].map(|it| placement.rounded(it));
        let (exact, inexact, int, word) = (case.rust)(a, b, c, i, j, u, v, p, n as usize);
        let [exact, inexact] = [exact, inexact].map(|it| placement.rounded(it));
        let rust = (exact, inexact, placement.rounded(int), placement.rounded(word));
        let found = (found.0[at], found.1[at], found.2[at], found.3[at]);
        let describe = || format!("{:?} gave {found:?}, not {rust:?}", inputs[at]);
        (!agrees(found, rust, tolerance)).then(describe)
    }))
}

#[test]
fn aligned_or_not_and_in_16_or_32_bits() {
    let mut faults = Vec::new();
    each_device(|device| {
        for (number, case) in
            TENSOR_CASES.iter().enumerate().filter(|_| device.name() != "wgpu-limited")
        {
            for placement in Placement::of_case(number) {
                let fault = difference(device, case, placement)?;
                faults.extend(
                    fault.map(|it| format!("{} on {device}, {placement:?}: {it}", case.name)),
                );
            }
        }
        Ok(())
    });
    assert!(faults.is_empty(), "{}", faults.join("\n"));
}
