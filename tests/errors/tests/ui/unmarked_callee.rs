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

#[kernel]
#[derive(Clone, Copy)]
struct Point(f32);

impl Point {
    fn norm(self) -> f32 {
        self.0.abs()
    }
}

#[kernel(grad)]
fn measure(x: f32) -> f32 {
    Point(x).norm()
}

#[kernel(grad)]
fn measure_twice(x: f32) -> f32 {
    2.0 * measure(x)
}

fn launches() {
    let _ = (measure::map::<f32>(&[1.0_f32]), measure::backward(&mut [0.0_f32], 1.0, 1.0));
}
