//! Finds out what an adapter does where WGSL leaves it free.

use std::sync::{Arc, Mutex, OnceLock};

use wgpu::BufferUsages;

use super::download::{Download, Staging};
use super::driver::Driver;
use crate::base::{Error, IS_WEB, Result, lock};
use crate::device::{Pending, Transfer};

/// Each thread tries one f16, the values around its midpoint with the next, and a far-off f32.
const F16_PROBE: &str = "
const KW_CONVERTS_F16 = true;
@group(0) @binding(0) var<storage, read_write> matches: atomic<u32>;

fn narrows(bits: u32) -> bool {
    let value = bitcast<f32>(bits);
    let found = kw_encode_two_f16(value, value);
    if kw_holds_nan(value) { return (found & 0x7fffu) > 0x7c00u; }
    return found == kw_encode_f16(value) * 0x10001u;
}

@compute @workgroup_size(256)
fn main(@builtin(global_invocation_id) id: vec3<u32>) {
    let exact = kw_widen_f16(id.x);
    let found = kw_decode_f16(id.x);
    let widens = select(bitcast<u32>(found) == bitcast<u32>(exact), kw_holds_nan(found), kw_holds_nan(exact));
    let tie = bitcast<u32>(0.5 * (exact + kw_widen_f16(id.x + 1u)));
    let ties = narrows(tie - 1u) && narrows(tie) && narrows(tie + 1u);
    let others = narrows(bitcast<u32>(exact)) && narrows(id.x << 16u) && narrows(0x477f0000u + id.x);
    atomicAdd(&matches, u32(widens && ties && others));
}";

/// Each thread sums squares as a norm does, with a NaN, an infinity, a value whose square overflows,
/// or an ordinary one among the terms. The values depend on the thread, so none is a constant.
const NON_FINITE_PROBE: &str = "
@group(0) @binding(0) var<storage, read_write> matches: atomic<u32>;

fn magnitude(value: f32) -> u32 { return bitcast<u32>(value) & 0x7fffffffu; }

@compute @workgroup_size(256)
fn main(@builtin(global_invocation_id) id: vec3<u32>) {
    var cases = array(0x7fc00000u, 0xffc00001u, 0x7f800000u, 0xff800000u, 0x7f000000u, 0x3f800000u);
    let which = id.x % 6u;
    let value = bitcast<f32>(cases[which]);
    let sum = value * value + f32(id.x);
    let is_nan = magnitude(sum) > 0x7f800000u;
    let is_finite = magnitude(sum) < 0x7f800000u;
    let root_is_finite = magnitude(sqrt(sum)) < 0x7f800000u;
    let root_is_right = is_nan || root_is_finite == is_finite;
    atomicAdd(&matches, u32(is_nan == (which < 2u) && is_finite == (which == 5u) && root_is_right));
}";

/// A shader that runs on 65,536 threads when it is first needed, and passes if each counts a match.
pub struct Probe {
    source: String,
    count: Mutex<Option<Arc<dyn Transfer>>>,
    pub result: OnceLock<bool>,
}

impl Probe {
    fn new(source: String) -> Self {
        Self { source, count: Mutex::default(), result: OnceLock::new() }
    }

    /// Whether the adapter's own f16 conversions are exact.
    pub fn of_f16() -> Self {
        Self::new([include_str!("half.wgsl"), F16_PROBE].concat())
    }

    /// Whether arithmetic gives NaNs and infinities that tests of its bits can see. A compiler in a fast
    /// maths mode, as Metal's is, may assume that there are none.
    pub fn of_non_finite() -> Self {
        Self::new(NON_FINITE_PROBE.into())
    }

    /// Starts it, unless it has been started.
    pub fn start(&self, driver: &Driver) -> Pending<bool> {
        let mut count = lock(&self.count);
        let started = count.clone().map_or_else(|| count_matches(driver, self.source.clone()), Ok);
        *count = started.as_ref().ok().cloned();
        Pending::new(started, |transfer| {
            let mut count = [0; 4];
            transfer.copy_to(&mut count).map(|()| u32::from_le_bytes(count) == 1 << 16)
        })
    }

    pub fn passes(&self, driver: &Driver) -> Result<bool> {
        if let Some(&known) = self.result.get() {
            return Ok(known);
        }
        let pending = self.start(driver);
        if IS_WEB && !pending.is_ready() {
            return Err(Error::would_block("`synchronize_async` once, after `from_wgpu`"));
        }
        pending.wait().map(|found| *self.result.get_or_init(|| found))
    }
}

fn count_matches(driver: &Driver, source: String) -> Result<Arc<dyn Transfer>> {
    let matches = driver.buffer(4, BufferUsages::STORAGE | BufferUsages::COPY_SRC)?;
    let staging = driver.buffer(4, BufferUsages::MAP_READ | BufferUsages::COPY_DST)?;
    let layout = driver.layout(1, false)?;
    let pipeline = driver.pipeline("probe", source, &[Some(&layout)])?;
    let bindings = driver.bind_group(&layout, [matches.as_entire_buffer_binding()])?;
    let submission = driver.checked(|device| {
        let mut encoder = device.create_command_encoder(&Default::default());
        let mut pass = encoder.begin_compute_pass(&Default::default());
        pass.set_pipeline(&pipeline);
        pass.set_bind_group(0, &bindings, &[]);
        pass.dispatch_workgroups(256, 1, 1);
        drop(pass);
        encoder.copy_buffer_to_buffer(&matches, 0, &staging, 0, 4);
        driver.queue.submit([encoder.finish()])
    })?;
    let staging = Staging { buffer: staging, skip: 0, loop_limit_flag: None };
    Download::start(driver, staging, driver.submitted(submission)?)
}

#[cfg(test)]
mod tests {
    use std::io::Write;

    use super::*;

    #[test]
    fn the_probe_notices_each_shortcut_of_fast_maths() {
        let Ok(driver) = Driver::open(0, None) else {
            // The test harness would swallow `eprintln!`.
            return std::io::stderr().write_all(b"SKIPPING the probe: no wgpu adapter\n").unwrap();
        };
        if driver.device.adapter_info().backend != wgpu::Backend::Metal {
            assert_eq!(Probe::of_non_finite().passes(&driver), Ok(true));
        }
        for (exact, fast) in [
            ("magnitude(sum) > 0x7f800000u", "false"),
            ("magnitude(sum) < 0x7f800000u", "true"),
            ("magnitude(sqrt(sum)) < 0x7f800000u", "true"),
            ("value * value", "min(value * value, 3e38)"),
        ] {
            assert_eq!(
                Probe::new(NON_FINITE_PROBE.replace(exact, fast)).passes(&driver),
                Ok(false),
                "{exact}"
            );
        }
    }
}
