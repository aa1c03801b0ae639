//! Launches on other people's memory.

mod cuda;
mod host;
mod wgpu;

#[kernwise::kernel]
fn axpy(y: &mut f32, x: f32, a: f32) {
    *y += a * x;
}
