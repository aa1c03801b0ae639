use kernwise::kernel;

#[kernel]
fn generic<T: Copy>(x: T) -> T {
    x
}

#[kernel]
#[derive(Clone, Copy)]
enum Shape {
    Circle(f32),
}

#[kernel]
fn large(x: [f64; 40]) -> f64 {
    x[0]
}

#[kernel]
fn grid(x: f32) -> f32 {
    [[x; 256]; 256][0][0]
}

#[kernel]
const GAIN: f32 = 2.0;

#[kernel(fast)]
fn options() {}

struct Layer;

impl Layer {
    #[kernel]
    fn forward(&self) {}
}

fn main() {
    let _ = (generic(GAIN), generic::launch(1.0), large::wgsl(), Shape::Circle(1.0), Layer.forward());
}
