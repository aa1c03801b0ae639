use kernwise::kernel;

#[kernel]
fn generic<T: Copy>(x: T) -> T {
    x
}

#[kernel]
#[derive(Clone, Copy)]
enum Shape<T> {
    Circle(T),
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
trait Marked {}

const GAIN: f32 = 2.0;

#[kernel(fast)]
fn options() {}

struct Layer;

impl Layer {
    #[kernel]
    fn forward(&self) {}
}

#[kernel]
#[derive(Clone, Copy)]
struct Pair([f32; 2]);

#[kernel]
impl Pair {
    fn name(&self) -> String {
        String::new()
    }

    // This adds no error.
    fn len(&self) -> usize {
        self.name().len()
    }
}

fn main() {
    let _ = (generic(GAIN), generic::launch(1.0), large::wgsl(), Shape::Circle(1.0), Layer.forward());
}
