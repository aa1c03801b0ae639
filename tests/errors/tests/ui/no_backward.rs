use kernwise::kernel;

#[kernel(grad)]
fn both(x: f32) -> [f32; 2] {
    [x, x * x]
}

#[kernel(grad)]
fn doubled(y: &mut f32, x: f32) {
    *y *= x;
}

#[kernel(grad)]
fn sums(y: &mut [f32], x: &[f32]) {
    let mut so_far = 0.0;
    for i in 0..x.len() {
        so_far += x[i];
        y[i] = so_far;
    }
}

#[kernel(grad)]
fn leading(flags: &mut [u32], x: &[f32]) -> f32 {
    (0..flags.len()).map(|i| x[i]).sum()
}

fn main() {
    let _ = leading::backward();
    let _ = both::backward();
    let _ = doubled::backward();
    let _ = sums::backward();
}
