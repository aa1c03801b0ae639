//! The rows on 32-bit types again, over tensors. Unlike a `PerTensor`, those take vector loads.

use kernwise::{Buffer, Result, View};
use kernwise_tests::placement::{Narrows, Placement};
use kernwise_tests::{each_device, is_wgpu};

use crate::operands::Operand;
use crate::{Bits, Row, unless_it_panics};

/// `launch` writes the low and high words of each of the two results. `number` counts the kernels.
pub fn check_on_tensors<T: Operand + Narrows>(
    rows: &[Row],
    number: usize,
    rust: fn(u32, T, T, T) -> Bits,
    launch: impl Fn(&mut [Buffer<u32>; 4], u32, [View<T>; 3]) -> Result<()>,
) {
    let mut faults = Vec::new();
    for placement in Placement::of_case(number) {
        let stored = |triple: [T; 3]| triple.map(|operand| placement.rounded(operand));
        let triples = Vec::from_iter(T::triples().into_iter().map(stored));
        each_device(|device| {
            // Its shaders would be those of the other wgpu device.
            if device.name() == "wgpu-limited" {
                return Ok(());
            }
            let column = |at: usize| Vec::from_iter(triples.iter().map(|triple| triple[at]));
            let columns = [0, 1, 2].map(|at| placement.upload(device, &column(at)).unwrap());
            let mut out = [(); 4].map(|()| device.zeros(triples.len()).unwrap());
            for (which, row) in (0..).zip(rows) {
                launch(&mut out, which, columns.each_ref().map(|it| it.view().unwrap()))?;
                let words = out.each_ref().map(|it| it.to_vec().unwrap());
                let fault = triples.iter().enumerate().find_map(|(at, &[a, b, c])| {
                    let bits =
                        |low: usize| words[low][at] as usize | (words[low + 1][at] as usize) << 32;
                    let expected = unless_it_panics(|| rust(which, a, b, c))?;
                    let fault = row
                        .judge(is_wgpu(device), [a, b, c], (bits(0), bits(2)), expected)
                        .err()?;
                    Some(format!(
                        "{} on {device}, {placement:?}: {:?} {fault}",
                        row.name,
                        [a, b, c]
                    ))
                });
                faults.extend(fault);
            }
            Ok(())
        });
    }
    assert!(faults.is_empty(), "{}", faults.join("\n"));
}
