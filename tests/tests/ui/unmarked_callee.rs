use kernwise::kernel;

fn helper(x: f32) -> f32 {
    x + 1.0
}

#[kernel]
fn outer(x: f32) -> f32 {
    helper(x)
}

#[kernel]
fn outermost(x: f32) -> f32 {
    outer(x)
}

fn main() {
    outer::wgsl();
}
