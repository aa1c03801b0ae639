//! Kernels over slices, on every back end that is present.

#![allow(clippy::needless_range_loop, reason = "indexing is one of the forms under test")]

mod gradients;
mod layers;
mod layouts;
mod loops;
mod mistakes;
mod nn;

use kernwise::{Device, Result};
use kernwise_tests::{each_device, is_software};

/// Lengths on both sides of each size at which a back end takes rows in another way.
const LENGTHS: [usize; 14] = [0, 1, 2, 7, 8, 33, 128, 255, 768, 1025, 4096, 8200, 20_001, 40_000];

/// Runs `test` with each of those lengths from `least`. Each is another program to compile, so where
/// there is no GPU a test takes two, which depend on its name.
fn each_length(least: usize, mut test: impl FnMut(&Device, usize) -> Result<()>) {
    let seed = std::thread::current().name().map_or(0, |name| name.bytes().map(u64::from).sum());
    each_device(|device| {
        let mut lengths = Vec::from_iter(LENGTHS.into_iter().filter(|&len| len >= least));
        let count = match device.name() {
            // A tensor of rows lies within one binding, and so these add nothing.
            "wgpu-limited" => 0,
            "nvrtc" => 1,
            _ if is_software(device) => 2,
            _ => lengths.len(),
        };
        fastrand::Rng::with_seed(seed).shuffle(&mut lengths);
        lengths[..count].iter().try_for_each(|&len| {
            println!("rows of {len}");
            test(device, len)
        })
    });
}

/// Small whole numbers, whose sums are exact in any order and in any storage.
fn integers(len: usize, seed: u64) -> Vec<f32> {
    let mut random = fastrand::Rng::with_seed(seed);
    Vec::from_iter((0..len).map(|_| f32::from(random.i8(-4..=4))))
}

/// Numbers between -2 and 2.
fn reals(len: usize, seed: u64) -> Vec<f32> {
    let mut random = fastrand::Rng::with_seed(seed);
    Vec::from_iter((0..len).map(|_| random.f32() * 4.0 - 2.0))
}

fn widened(values: &[f32]) -> Vec<f64> {
    values.iter().copied().map(f64::from).collect()
}
