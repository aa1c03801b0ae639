use kernwise::kernel;

const LEN: usize = 4;
const STEPS: u32 = 100_000;
const FAR: u64 = 1 << 40;
#[allow(non_upper_case_globals)]
const zero: u32 = 0;

#[kernel]
fn length(x: f32) -> f32 {
    [x; 100 * LEN][0]
}

#[kernel]
fn undecided(x: &mut f32) {
    for step in 0..STEPS {
        *x += (step * step) as f32;
    }
}

#[kernel]
fn beyond(x: &mut f32) {
    for _ in 0..FAR {
        *x += 1.0;
    }
}

#[kernel]
fn lowercase(n: u32) -> bool {
    match n {
        zero => true,
        _ => false,
    }
}

#[kernel]
#[derive(Clone, Copy)]
struct Loose(f32);

impl PartialEq for Loose {
    fn eq(&self, other: &Self) -> bool {
        (self.0 - other.0).abs() < 0.1
    }
}

#[kernel]
fn compares(a: Loose, b: Loose) -> bool {
    a == b
}

#[kernel]
fn configured(x: f32) -> f32 {
    #[cfg(test)]
    let x = 0.0;
    x
}

#[kernel]
fn guarded(x: f32) -> f32 {
    if LEN > 4 { x / (100 / (LEN - 4)) as f32 } else { x }
}

#[kernel]
fn long_table(i: u32) -> f32 {
    const TABLE: [f32; 2000] = [0.0; 2000];
    TABLE[i as usize]
}

#[kernel]
#[derive(Clone, Copy)]
enum Mode {
    Only,
}

impl From<Mode> for u32 {
    fn from(_: Mode) -> u32 {
        7
    }
}

#[kernel]
fn converts(mode: Mode) -> u32 {
    mode.into()
}

#[kernel]
fn reordered<F: kernwise::Float>(x: F) -> F {
    let (mut pair, mut at) = ([x; 2], 0);
    pair[at] += { at = 1; x };
    pair[at]
}

#[kernel]
fn configured_twice(mut x: f32) -> f32 {
    #[cfg_attr(all(), cfg(any()))]
    {
        x += 1.0;
    }
    x
}

fn main() {}
