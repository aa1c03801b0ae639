use kernwise::kernel;

#[kernel]
fn closure(x: f32) -> f32 {
    let twice = |x: f32| x + x;
    twice(x)
}

#[kernel]
fn allocation(x: f32) -> f32 {
    vec![x; 4][0]
}

#[kernel]
fn printing(x: f32) {
    println!("{x}");
}

#[kernel]
fn method(x: f32) -> u32 {
    x.to_string().len() as u32
}

#[kernel]
fn standard(x: u32) -> u32 {
    std::cmp::max(x, 1)
}

#[kernel]
fn recursion(x: u32) -> u32 {
    if x == 0 { 1 } else { x * recursion(x - 1) }
}

// None of these uses adds an error.
#[kernel]
fn caller(x: f32) -> f32 {
    closure(x) + allocation(x)
}

fn main() {
    let _ = (closure(1.0), caller::wgsl(), recursion::cuda());
}

#[kernel]
fn boxed(x: f32) -> f32 {
    *Box::new(x)
}

#[kernel]
fn checked(x: u32) -> u32 {
    let (mut total, _) = (0, x.checked_add(1));
    total += x;
    total
}

#[kernel]
fn adapter(x: &mut u32) {
    for n in (0..4).chain(6..8) {
        *x += n;
    }
}
