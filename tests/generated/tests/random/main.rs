//! Random kernels, each compiled both by rustc and by the macro, on random and special inputs.
//!
//! `KERNWISE_RANDOM_KERNELS` and `KERNWISE_FIRST_SEED` choose them at build time. A failing one's
//! source is in `random.rs`, in this crate's `OUT_DIR`.

mod compare;
mod derivatives;
mod items;
mod tensors;

use kernwise::ErrorKind;
use kernwise_tests::{each_device, is_wgpu};

use self::compare::Comparison;

#[allow(warnings, arithmetic_overflow, unconditional_panic, clippy::all)]
mod generated {
    include!(concat!(env!("OUT_DIR"), "/random.rs"));
}

/// Checks one of `SHARES` equal shares of the kernels, so that tests run side by side.
fn check_share(share: usize) {
    const SHARES: usize = 4;

    let mut faults = Vec::new();
    let cases = generated::CASES
        .chunks(generated::CASES.len().div_ceil(SHARES))
        .nth(share)
        .unwrap_or_default();
    each_device(|device| {
        // Its shaders would be those of the other wgpu device.
        if device.name() == "wgpu-limited" {
            return Ok(());
        }
        let mut comparison = Comparison::new(device)?;
        for case in cases {
            let fault = match comparison.difference(case, if is_wgpu(device) { 1e-6 } else { 0.0 })
            {
                Err(error)
                    if error.kind() == ErrorKind::Unsupported
                        && case.may_be_wide
                        && is_wgpu(device) =>
                {
                    None
                }
                Err(error) => Some(error.to_string()),
                Ok(difference) => difference,
            };
            faults.extend(fault.map(|fault| format!("{} on {device}: {fault}", case.name)));
        }
        Ok(())
    });
    assert!(faults.is_empty(), "{}", faults.join("\n"));
}

macro_rules! shares {
    ($($name:ident: $share:literal),*) => {$(
        #[test]
        fn $name() {
            check_share($share);
        }
    )*};
}

shares!(first_quarter: 0, second_quarter: 1, third_quarter: 2, last_quarter: 3);
