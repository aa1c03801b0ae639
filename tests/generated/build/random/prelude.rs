// The items that random kernels name, as text. It is pasted beside the exact kernels, and twice
// beside the smooth ones, with derivatives. Each of those has its own `blend` for float arithmetic.

use std::cmp::Ordering;
use std::ops::{Add, AddAssign, Index, Mul, MulAssign, Neg, Shl};
use std::{array, iter, mem};

const ORIGIN: Record = Record { size: 0.75, count: 9, inner: (true, -4) };
const LANES: usize = 5;
static ODDS: [u32; 4] = [1, 3, 5, 4_000_000_001];

#[kernel]
const WIDTH: usize = 4;
#[kernel]
static SQUARES: [i16; 6] = [-400, -9, 0, 1, 144, 32_400];
#[kernel]
static WEIGHTS: [f32; 5] = [0.5, -1.25, 2.0, 0.125, -0.75];
#[kernel]
const GRID: [[u8; 3]; 2] = [[1, 200, 7], [255, 0, 48]];

#[kernel]
#[derive(Clone, Copy, PartialEq)]
struct Record {
    size: f32,
    count: u32,
    inner: (bool, i32),
}

impl Default for Record {
    fn default() -> Self {
        Self { size: -1.5, count: 3, inner: (true, 11) }
    }
}

#[kernel]
fn weigh(record: &Record) -> i32 {
    record.size as i32 ^ record.count as i32 * 3 ^ record.inner.1 * 5 + record.inner.0 as i32
}

#[kernel]
impl Record {
    const STRIDE: i32 = 7;
    const UNIT: Self = Self { size: 1.0, count: 1, inner: (false, 1) };

    fn new(size: f32, count: u32) -> Self {
        Self { size, count, ..Self::UNIT }
    }

    fn level(&self) -> i32 {
        self.inner.1 * Self::STRIDE + self.count as i32
    }

    fn grow(&mut self, by: f32) -> f32 {
        let grown = blend(self.size, by);
        self.count += 1;
        mem::replace(&mut self.size, grown)
    }
}

#[kernel]
impl Record {
    fn merged(mut self, other: &Self) -> Self {
        self.grow(other.size);
        self.inner.1 -= other.level();
        self
    }

    fn checked(self) -> Option<Self> {
        Some(Self::new(self.size, self.count.checked_add_signed(self.inner.1)?))
    }

    fn rotated<const BY: u32>(&self) -> u32 {
        self.count.rotate_left(BY)
    }
}

#[kernel]
impl Add for Record {
    type Output = Self;

    fn add(self, other: Self) -> Self {
        Self { size: blend(self.size, other.size), count: self.count * 3 + other.count, ..other }
    }
}

#[kernel]
impl AddAssign for Record {
    fn add_assign(&mut self, other: Self) {
        *self = other + *self;
    }
}

#[kernel]
impl Mul<f32> for Record {
    type Output = Self;

    fn mul(self, by: f32) -> Self::Output {
        Self { size: blend(self.size, by), ..self }
    }
}

#[kernel]
impl Mul<Record> for f32 {
    type Output = Record;

    fn mul(self, record: Record) -> Record {
        Record { size: blend(self, record.size), count: !record.count, ..record }
    }
}

#[kernel]
impl MulAssign<f32> for Record {
    fn mul_assign(&mut self, by: f32) {
        self.grow(-by);
    }
}

#[kernel]
impl Shl<u32> for Record {
    type Output = i32;

    fn shl(self, by: u32) -> i32 {
        self.inner.1 << by
    }
}

#[kernel]
impl Neg for Record {
    type Output = Self;

    fn neg(self) -> Self {
        Self { size: -self.size, inner: (!self.inner.0, -self.inner.1), ..self }
    }
}

#[kernel]
impl Index<usize> for Record {
    type Output = f32;

    fn index(&self, at: usize) -> &f32 {
        if at % 3 == 0 { &0.25 } else { &self.size }
    }
}

#[kernel]
impl From<i32> for Record {
    fn from(level: i32) -> Self {
        Self { inner: (level < 0, level), ..Default::default() }
    }
}

#[kernel]
#[derive(Clone, Copy, Default, PartialEq)]
enum Shape {
    Circle(f32),
    #[default]
    Empty,
    Block {
        width: f32,
        count: u8,
    },
    Tagged(Mode, Option<i32>),
}

#[kernel]
fn encode(shape: Shape) -> u32 {
    match shape {
        Shape::Circle(radius) => (radius * 8.0) as i32 as u32,
        Shape::Empty => 77,
        Shape::Block { width, count } => width as u32 * 5 + count as u32,
        Shape::Tagged(mode, tag) => (mode as i32 ^ tag.unwrap_or(-3) * 9) as u32,
    }
}

#[kernel]
impl Shape {
    fn extent(&self) -> f32 {
        match self {
            Self::Circle(radius) => *radius,
            Self::Block { width, count } => blend(*width, f32::from(*count)),
            _ => 0.5,
        }
    }

    fn stretch(&mut self, by: f32) {
        match self {
            Self::Circle(radius) => *radius = blend(*radius, by),
            Self::Block { width, count } => (*width, *count) = (blend(by, *width), *count + 200),
            Self::Tagged(_, Some(tag)) => *tag += 1,
            _ => *self = Self::Circle(by),
        }
    }

    fn tag(self) -> Option<i32> {
        let Self::Tagged(mode, tag) = self else { return None };
        Some(tag? - mode as i32)
    }
}

#[kernel]
impl From<Record> for Shape {
    fn from(Record { size, count, inner }: Record) -> Self {
        match inner {
            (true, _) => Self::Block { width: size, count: count as u8 },
            (false, tag) => Self::Tagged(Mode::High, (tag > 0).then_some(tag)),
        }
    }
}

#[kernel]
fn weighted<const N: usize>(items: [i32; N]) -> i32 {
    items.iter().fold(N as i32, |total, item| total * 3 + item)
}

#[kernel]
fn series<const N: usize>(x: f32) -> [f32; N] {
    array::from_fn(|at| blend(x, at as f32))
}

#[kernel]
fn shift_in<const N: usize>(items: &mut [f32; N], item: f32) -> f32 {
    items.rotate_left(1);
    mem::replace(&mut items[N - 1], item)
}

#[kernel]
fn filtered<const TAPS: usize, const IS_REVERSED: bool>(x: f32, y: f32) -> f32 {
    let mut taps = series::<TAPS>(x);
    let oldest = shift_in(&mut taps, y);
    if IS_REVERSED {
        taps.reverse();
    }
    taps.into_iter().fold(oldest, blend)
}
