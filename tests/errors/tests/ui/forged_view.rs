use bytemuck::TransparentWrapper;
use kernwise::{View, ViewMut};

fn convert<Inner, A: TransparentWrapper<Inner>, B: TransparentWrapper<Inner>>(from: A) -> B {
    B::wrap(A::peel(from))
}

fn main() {
    let _: ViewMut<f32> = convert(View::<f32>::from(&[1.0_f32]));
}
