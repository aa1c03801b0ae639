//! Finds out whether an adapter's own f16 conversions are exact.

use wgpu::BufferUsages;

use super::driver::Driver;
use crate::Result;

/// Each thread tries one f16, the values around its midpoint with the next, and a far-off f32.
const PROBE: &str = "
const KW_CONVERTS_F16 = true;
@group(0) @binding(0) var<storage, read_write> matches: atomic<u32>;

fn narrows(bits: u32) -> bool {
    let value = bitcast<f32>(bits);
    let found = kw_encode_two_f16(value, value);
    if kw_holds_nan(value) { return (found & 0x7fffu) > 0x7c00u; }
    return found == kw_narrow_f16(value) * 0x10001u;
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

pub fn converts_f16(driver: &Driver) -> Result<bool> {
    let matches = driver.buffer(4, BufferUsages::STORAGE | BufferUsages::COPY_SRC)?;
    let staging = driver.buffer(4, BufferUsages::MAP_READ | BufferUsages::COPY_DST)?;
    let layout = driver.layout(1, false)?;
    let pipeline =
        driver.pipeline("probe", [include_str!("half.wgsl"), PROBE].concat(), &[Some(&layout)])?;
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
    let mut count = [0; 4];
    driver.download(&staging, Some(submission.ok_or_else(|| driver.lost())?), &mut count)?;
    Ok(u32::from_le_bytes(count) == 1 << 16)
}
