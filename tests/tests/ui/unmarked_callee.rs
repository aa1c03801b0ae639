use kernwise::kernel;

fn helper(x: f32) -> f32 {
    x + 1.0
}

#[kernel]
fn outer(x: f32) -> f32 {
    helper(x)
}

fn main() {
    outer::wgsl();
}
