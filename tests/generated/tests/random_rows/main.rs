//! Random row kernels against calls of them, and their backward passes against differences.
//!
//! `KERNWISE_RANDOM_KERNELS` and `KERNWISE_FIRST_SEED` choose them at build time. A failing one's
//! source is in `exact_rows.rs` or `smooth_rows.rs`, in this crate's `OUT_DIR`.

/// Defines a test of each quarter of the cases, so that they run side by side.
macro_rules! quarters {
    ($cases:expr, $least:expr, $test:expr) => {
        quarters!($cases, $least, $test; first_quarter: 0, second_quarter: 1, third_quarter: 2, last_quarter: 3);
    };
    ($cases:expr, $least:expr, $test:expr; $($name:ident: $share:literal),*) => {$(
        #[test]
        fn $name() {
            let cases = $cases.chunks($cases.len().div_ceil(4)).nth($share);
            crate::each_case(cases.unwrap_or_default(), $least, $share, $test);
        }
    )*};
}

mod gradients;
mod values;

use fastrand::Rng;
use kernwise::{Device, Result};
use kernwise_tests::{each_device, is_software};

/// Runs `test` on every case, with rows of several lengths from `least`, and fails with all its faults.
///
/// A back end changes its schedule at powers of two and at three times those, so each length is near one.
fn each_case<C>(
    cases: &[C],
    least: usize,
    seed: u64,
    mut test: impl FnMut(&Device, &C, usize, &mut Rng) -> Result<Option<String>>,
) {
    let mut faults = Vec::new();
    each_device(|device| {
        // Each length is another program to compile. Mesa ends a thread's loops after 65,535 turns.
        let (lengths, longest_power) = match device.name() {
            "wgpu-limited" => (0, 0),
            "nvrtc" => (1, 15),
            _ if is_software(device) => (1, 11),
            "cpu" => (12, 13),
            _ => (4, 15),
        };
        let random = &mut Rng::with_seed(4 * device.name().len() as u64 + seed);
        for case in cases.iter().flat_map(|case| std::iter::repeat_n(case, lengths)) {
            let edge = random.usize(2..4) << random.usize(..longest_power);
            let len = edge.saturating_add_signed([-8, -1, 0, 0, 0, 1, 8][random.usize(..7)]);
            let fault = test(device, case, len.max(least), random)?;
            faults
                .extend(fault.map(|it| format!("{it}, in rows of {} on {device}", len.max(least))));
        }
        Ok(())
    });
    assert!(faults.is_empty(), "{}", faults.join("\n"));
}

/// Enough rows for several workgroups, and each one's `k`.
fn positions(len: usize, random: &mut Rng) -> Vec<u32> {
    let rows = (3000 / len.max(1)).clamp(3, 70);
    (0..rows).map(|_| random.u32(..len.max(1) as u32)).collect()
}
