use kernwise::kernel;

#[kernel(grad)]
fn both(x: f32) -> (f32, f32) {
    (x, x * x)
}

fn main() {
    let _ = both::backward(&mut [0.0_f32], &[0.0_f32], 1.0, 1.0);
}
