//! A kernel with its type erased.

use std::hash::{Hash, Hasher};

use multiversion::multiversion;

use super::{Column, Def, Kernel, Leaf, Prim};
use crate::base::Float;

/// A kernel's definition, and its functions for the CPU.
#[derive(Clone, Copy)]
pub struct Entry {
    pub(super) def: &'static Def,
    pub(crate) tile: TileFn,
    /// Like `tile`, but it adds the results to their column, which spares a sum a second pass.
    pub(crate) adding_tile: Option<TileFn>,
    pub(crate) fold: fn(usize, &mut [u32]),
    /// Whether a compound parameter's column has a lane for each element, as a primitive's does.
    pub(crate) has_lanes: bool,
}

/// A backward kernel, and how many of its first and its last parameters are gradients of each kind.
#[derive(Clone, Copy)]
pub struct BackwardEntry {
    pub kernel: Entry,
    pub gradients: usize,
    pub upstreams: usize,
}

pub(crate) type TileFn = fn(usize, &mut [Column<'_>]);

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
    /// The instance for `f32` or the one for `f64`, whichever `F` is. Only a call that `REDUCES`
    /// compiles the adding loop, and only for results that are all `f32`s.
    pub fn of<K: Kernel<S> + Kernel<D>, S, D, F: Float, const REDUCES: bool>() -> Self {
        if const { F::WORDS == 1 } {
            Self::new::<K, S, REDUCES>()
        } else {
            Self::new::<K, D, REDUCES>()
        }
    }

    fn new<K: Kernel<F>, F, const REDUCES: bool>() -> Self {
        let mut adding_tile = None::<TileFn>;
        if const { REDUCES && are_f32(K::DEF.result.leaves) } {
            adding_tile = Some(vectorized::<K, F, true>);
        }
        Self {
            def: K::def(),
            tile: vectorized::<K, F, false>,
            adding_tile,
            fold: K::fold,
            has_lanes: false,
        }
    }

    pub fn def(self) -> &'static Def {
        self.def
    }
}

const fn are_f32(mut leaves: &[Leaf]) -> bool {
    while let [Leaf { prim: Prim::F32, .. }, rest @ ..] = leaves {
        leaves = rest;
    }
    leaves.is_empty()
}

/// The kernel's loop, compiled for several instruction sets and chosen among at run time.
#[multiversion(targets("x86_64+avx512f+avx512bw+avx512dq+avx512vl+fma", "x86_64+avx2+fma"))]
fn vectorized<K: Kernel<F>, F, const ADDS: bool>(len: usize, columns: &mut [Column<'_>]) {
    K::tile::<ADDS>(len, columns);
}
