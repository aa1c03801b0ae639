use kernwise::kernel;

#[kernel]
fn closure(x: f32) -> f32 {
    let f = if x > 0.0 { |x: f32| x + x } else { |x: f32| -x };
    f(x)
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
    std::hint::black_box(x)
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
fn collected(x: u32) -> usize {
    (0..x).collect::<Vec<_>>().len()
}

#[kernel]
fn chosen_slice(a: [f32; 4], front: bool) -> f32 {
    let half = if front { &a[..2] } else { &a[2..] };
    half[0]
}

#[kernel]
fn flattened(x: u32) -> u32 {
    (0..x).flat_map(|n| (0..n).filter(|it| it % 2 == 0)).sum()
}

#[kernel]
fn nested_recursion(x: u32) -> u32 {
    fn halve(x: u32) -> u32 {
        halve(x / 2)
    }
    halve(x)
}

#[kernel]
fn inlined(f: impl Fn(f32) -> f32) -> f32 {
    dbg!(f(1.0))
}

// This adds no error.
#[kernel]
fn inlines(x: f32) -> f32 {
    inlined(|it| it * x)
}
