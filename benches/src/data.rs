//! The tensors that jobs run on, and the checks of their results against f64.

use std::collections::BTreeMap;

use kernwise::{Buffer, Device, Holds, Index, View, bf16, f16, kernel};
use kernwise_kernels::math::cast;
use rayon::prelude::*;

use crate::Result;

pub const WEIGHTS: u32 = 0x1234_5678;
pub const GRADS: u32 = 0x0bad_cafe;

pub trait Element: Holds<f32> {
    const NAME: &str;
    /// The error allowed in a result near 1.
    const TOLERANCE: f64;
}

macro_rules! elements {
    ($($ty:ty: $tolerance:literal),*) => {$(
        impl Element for $ty {
            const NAME: &str = stringify!($ty);
            const TOLERANCE: f64 = $tolerance;
        }
    )*};
}

elements!(f32: 1e-6, f16: 1e-3, bf16: 8e-3);

/// A value in -4..4 that looks random, since memory moves regular data with less power. It has 8
/// significant bits, so that every storage type holds the same.
#[kernel]
pub fn noise(index: u32, seed: u32) -> f32 {
    let mixed = (index ^ seed).wrapping_mul(0x9e37_79b1);
    let whole = (mixed ^ (mixed >> 15)).wrapping_mul(0x85eb_ca6b) as i32 >> 14;
    f32::from_bits((whole as f32 / 32768.0).to_bits() & 0xffff_0000)
}

/// The sum over a tensor's elements of a function of their weight and gradient.
pub fn sum_over(len: usize, term: impl Fn(f64, f64) -> f64 + Sync) -> f64 {
    let terms = (0..len as u32).into_par_iter();
    terms.map(|at| term(noise(at, WEIGHTS).into(), noise(at, GRADS).into())).sum()
}

pub struct Workload {
    pub name: String,
    pub lengths: Vec<usize>,
    pub grad_norm: f64,
}

impl Workload {
    pub fn new(name: &str, lengths: &[usize]) -> Self {
        let mut counts = BTreeMap::new();
        lengths.iter().for_each(|&len| *counts.entry(len).or_insert(0.0) += 1.0);
        let squares = counts.iter().map(|(&len, count)| count * sum_over(len, |_, g| g * g));
        Self { name: name.into(), lengths: lengths.into(), grad_norm: squares.sum::<f64>().sqrt() }
    }

    pub fn elements(&self) -> usize {
        self.lengths.iter().sum()
    }

    pub fn tensors<S: Element>(&self, device: &Device, seed: u32) -> Result<Vec<Buffer<S>>> {
        let tensors = self.lengths.iter().map(|&len| device.zeros(len));
        let mut tensors = tensors.collect::<kernwise::Result<Vec<_>>>()?;
        noise::map_into(&mut tensors, Index, seed)?;
        Ok(tensors)
    }
}

pub fn check(what: &str, found: f32, expected: f64, allowed: f64) -> Result<()> {
    if (f64::from(found) - expected).abs() <= allowed {
        return Ok(());
    }
    Err(format!("`{what}` gave {found}, but should give {expected}").into())
}

/// Checks both ends of a tensor against a function of each element's first weight and gradient.
pub fn check_tensor<S: Element>(
    job: &str,
    tensor: View<f32>,
    expected: impl Fn(f64, f64) -> f64,
) -> Result<()> {
    let (len, sample) = (tensor.len(), tensor.len().min(5000));
    for start in [0, len - sample] {
        let found = cast::map::<_, f32>(tensor.slice(start..start + sample)?)?.to_vec()?;
        for (at, found) in (start as u32..).zip(found) {
            let expected = expected(noise(at, WEIGHTS).into(), noise(at, GRADS).into());
            check(job, found, expected, S::TOLERANCE * (expected.abs() + 0.25))?;
        }
    }
    Ok(())
}

/// The first, middle and last.
pub fn sample<T>(tensors: &[T]) -> impl Iterator<Item = &T> {
    let mut places = vec![0, tensors.len() / 2, tensors.len() - 1];
    places.dedup();
    places.into_iter().map(|place| &tensors[place])
}
