use kernwise::kernel;

#[kernel]
fn plain(x: f32) -> f32 {
    x
}

#[kernel(grad)]
fn calls(x: f32) -> f32 {
    plain(2.0) + plain(x)
}

#[kernel(grad)]
fn bits(x: f32) -> f32 {
    f32::from_bits(x.to_bits() + 1)
}

#[kernel(grad = plain)]
fn two(x: f32, y: f32) -> f32 {
    x * y
}

#[kernel(grad = plain)]
fn in_place(x: &mut f32) {
    *x += 1.0;
}

#[kernel(gradient)]
fn misspelt(x: f32) -> f32 {
    x
}

#[kernel(grad)]
fn quiet(x: f32) -> f32 {
    bits(x) + two(x, x)
}

fn main() {
    let _ = bits::backward(&mut [0.0_f32], &[0.0_f32], 1.0);
}
