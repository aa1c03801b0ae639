//! A kernel with its type erased.

use std::hash::{Hash, Hasher};

use multiversion::multiversion;

use super::{Column, Def, Kernel};
use crate::base::Float;

/// A kernel's definition, and its functions for the CPU.
#[derive(Clone, Copy)]
pub struct Entry {
    def: &'static Def,
    pub(crate) tile: fn(usize, &mut [Column<'_>]),
    pub(crate) fold: fn(usize, &mut [u32]),
}

/// Equal addresses mean equal kernels. A second copy of a const only costs a second compilation.
impl PartialEq for Entry {
    fn eq(&self, other: &Self) -> bool {
        std::ptr::eq(self.def, other.def)
    }
}

impl Eq for Entry {}

impl Hash for Entry {
    fn hash<H: Hasher>(&self, state: &mut H) {
        std::ptr::hash(self.def, state);
    }
}

impl Entry {
    pub fn of<K: Kernel<F>, F>() -> Self {
        Self { def: K::DEF, tile: vectorized::<K, F>, fold: K::fold }
    }

    /// The instance for `f32` or the one for `f64`, whichever `F` is.
    pub fn of_float<K: Kernel<Single> + Kernel<Double>, Single, Double, F: Float>() -> Self {
        if const { F::WORDS == 1 } { Self::of::<K, Single>() } else { Self::of::<K, Double>() }
    }

    pub fn def(self) -> &'static Def {
        self.def
    }
}

/// The kernel's loop, compiled for several instruction sets and chosen among at run time.
#[multiversion(targets("x86_64+avx512f+avx512bw+avx512dq+avx512vl+fma", "x86_64+avx2+fma"))]
fn vectorized<K: Kernel<F>, F>(len: usize, columns: &mut [Column<'_>]) {
    K::tile(len, columns);
}
