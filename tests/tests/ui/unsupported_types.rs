use kernwise::kernel;

#[kernel]
fn storage(x: kernwise::f16) -> f32 {
    x.to_f32()
}

#[kernel]
fn narrow(x: u8) -> u32 {
    x as u32
}

#[kernel]
fn slice(x: &[f32]) -> f32 {
    x[0]
}

#[kernel]
#[derive(Clone, Copy)]
struct Letter {
    value: char,
}

#[kernel]
fn quiet(letter: Letter) -> u32 {
    narrow(letter.value as u8)
}

#[kernel]
fn narrow_cast(x: f32) -> u32 {
    (x * 255.0) as u8 as u32
}

fn main() {}
