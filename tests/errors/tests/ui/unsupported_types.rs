use kernwise::{f16, kernel};

#[kernel]
fn half_arithmetic(x: f16) -> f16 {
    x + x
}

#[kernel]
fn wide(x: u128) -> u32 {
    x as u32
}

#[kernel]
#[derive(Clone, Copy)]
struct Letter {
    value: char,
}

#[kernel]
fn quiet(letter: Letter) -> u32 {
    wide(letter.value as u128)
}

#[kernel]
fn fallible(x: f32) -> Result<f32, u32> {
    Ok(x)
}

fn main() {}
