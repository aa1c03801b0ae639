//! Broadcasting, strides and reductions along axes, on every back end that is present.

mod cases;
mod mistakes;
mod random;

#[kernwise::kernel]
fn add(x: f32, y: f32) -> f32 {
    x + y
}
