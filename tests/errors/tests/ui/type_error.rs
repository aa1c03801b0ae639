use kernwise::kernel;

#[kernel]
fn mismatch(x: f32, n: u32) -> f32 {
    let y: f32 = n;
    x * y
}

#[kernel]
fn misspelt(x: f32) -> f32 {
    x * gain
}

#[kernel]
fn immutable(x: f32) -> f32 {
    x += 1.0;
    x
}

fn main() {}

#[kernel]
fn generic<F: kernwise::Float>(x: F, n: u32) -> F {
    if n { x } else { -x }
}
