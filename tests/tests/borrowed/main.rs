//! Launches on other people's memory.

mod cuda;
mod host;
mod matrices;
mod wgpu;

use self::matrices::Matrices;

#[kernwise::kernel]
fn axpy(y: &mut f32, x: f32, a: f32) {
    *y += a * x;
}
