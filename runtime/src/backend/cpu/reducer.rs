//! Reductions. Runs of tiles are combined lane by lane, and the rest is a tree: a column's
//! upper half is combined into its lower until one lane is left.

use bytemuck::{Pod, cast_slice, cast_slice_mut};
use multiversion::multiversion;

use super::convert::ColumnBuffer;
use crate::base::{Fieldwise, Format};
use crate::kernel::{Column, Combiner, Prim, TILE, TypeLayout};

#[derive(Clone, Copy)]
pub struct Reducer<'a> {
    pub combiner: &'a Combiner,
    pub layout: &'static TypeLayout,
}

impl Reducer<'_> {
    /// Combines the first `len` lanes of `results`, and appends the total's words.
    pub fn tile(self, results: &mut ColumnBuffer, len: usize, totals: &mut Vec<u32>) {
        match self.combiner {
            Combiner::Kernel(kernel, _) => (kernel.fold)(len, results.words()),
            Combiner::ByField(operation) => {
                for (at, leaf) in self.layout.placed() {
                    let lanes = &mut results.words()[at * TILE..][..len * leaf.prim.words()];
                    fold(*operation, leaf.prim, lanes, None);
                }
            }
        }
        let start = totals.len();
        totals.resize(start + self.layout.words(), 0);
        results.get(0, &mut totals[start..]);
    }

    /// Combines the first `len` lanes of `results` into the first `lanes` of `running`, going round those.
    pub fn accumulate(
        self,
        (running, lanes): (&mut ColumnBuffer, usize),
        (results, len): (&mut ColumnBuffer, usize),
    ) {
        let operation = match self.combiner {
            Combiner::ByField(operation) => *operation,
            Combiner::Kernel(kernel, _) if !self.layout.is_primitive() => {
                let mut pair = ColumnBuffer::new(self.layout, TILE);
                let mut value = vec![0; self.layout.words()];
                for (from, into) in (0..len).zip((0..lanes).cycle()) {
                    for (side, column, lane) in [(0, &mut *running, into), (1, &mut *results, from)]
                    {
                        column.get(lane, &mut value);
                        pair.fill(side..side + 1, &value);
                    }
                    (kernel.fold)(2, pair.words());
                    pair.get(0, &mut value);
                    running.fill(into..into + 1, &value);
                }
                return;
            }
            Combiner::Kernel(kernel, _) => {
                let (running, words) = (running.words(), self.layout.words());
                let [mut a, mut b] = [[0; 2 * TILE]; 2];
                for terms in results.words()[..len * words].chunks(lanes * words) {
                    a[..terms.len()].copy_from_slice(&running[..terms.len()]);
                    b[..terms.len()].copy_from_slice(terms);
                    let columns =
                        &mut [Column::Shared(&a), Column::Shared(&b), Column::Exclusive(running)];
                    (kernel.tile)(terms.len() / words, columns);
                }
                return;
            }
        };
        for (at, leaf) in self.layout.placed() {
            let first = |count| at * TILE..at * TILE + count * leaf.prim.words();
            fold(
                operation,
                leaf.prim,
                &mut running.words()[first(lanes)],
                Some(&results.words()[first(len)]),
            );
        }
    }

    /// Combines any number of values, given one after another. `scratch` is overwritten.
    pub fn values(self, mut values: Vec<u32>, scratch: &mut ColumnBuffer) -> Vec<u32> {
        let words = self.layout.words();
        while values.len() > words {
            let mut totals = Vec::new();
            for tile in values.chunks(words * TILE) {
                scratch.decode(Format::Words(words as u32), cast_slice(tile));
                self.tile(scratch, tile.len() / words, &mut totals);
            }
            values = totals;
        }
        if values.is_empty() { self.combiner.identity(self.layout) } else { values }
    }
}

pub fn add_lanes(prim: Prim, sums: &mut [u32], terms: &[u32]) {
    fold(Fieldwise::Sum, prim, sums, Some(terms));
}

/// Combines `other` into `column`, a length of that at a time, or without one `column` into its first lane.
#[multiversion(targets("x86_64+avx512f", "x86_64+avx2"))]
pub fn fold(operation: Fieldwise, prim: Prim, column: &mut [u32], other: Option<&[u32]>) {
    match prim {
        Prim::F32 => fold_as(operation, column, other, |a: f32, b| a + b),
        Prim::F64 => fold_as(operation, column, other, |a: f64, b| a + b),
        Prim::U32 | Prim::Bool => fold_as(operation, column, other, u32::wrapping_add),
        Prim::I32 => fold_as(operation, column, other, i32::wrapping_add),
        Prim::U64 | Prim::Usize => fold_as(operation, column, other, u64::wrapping_add),
        Prim::I64 => fold_as(operation, column, other, i64::wrapping_add),
    }
}

#[inline(always)]
#[allow(clippy::eq_op, reason = "only a NaN differs from itself")]
fn fold_as<T: Pod + PartialOrd>(
    operation: Fieldwise,
    column: &mut [u32],
    other: Option<&[u32]>,
    add: impl Fn(T, T) -> T,
) {
    match operation {
        Fieldwise::Sum => fold_with(column, other, add),
        Fieldwise::Max => fold_with(column, other, |a: T, b| if a > b || a != a { a } else { b }),
        Fieldwise::Min => fold_with(column, other, |a: T, b| if a < b || a != a { a } else { b }),
    }
}

#[inline(always)]
fn fold_with<T: Pod>(column: &mut [u32], other: Option<&[u32]>, combine: impl Fn(T, T) -> T) {
    let merge = |into: &mut [T], from: &[T]| {
        for (a, b) in into.iter_mut().zip(from) {
            *a = combine(*a, *b);
        }
    };
    let mut live: &mut [T] = cast_slice_mut(column);
    if let Some(other) = other {
        let mut other: &[T] = cast_slice(other);
        // The narrowest tree's lanes stay in registers.
        if let Ok(lanes) = <&mut [T; 32]>::try_from(&mut *live) {
            let (mut totals, whole) = (*lanes, other.as_chunks::<32>());
            whole.0.iter().for_each(|terms| merge(&mut totals, terms));
            (*lanes, other) = (totals, whole.1);
        }
        for terms in other.chunks(live.len().max(1)) {
            merge(live, terms);
        }
        return;
    }
    while live.len() > 1 {
        if let Ok(lanes) = <&mut [T; 32]>::try_from(&mut *live) {
            let mut totals = *lanes;
            for half in [16, 8, 4, 2, 1] {
                let (lower, upper) = totals.split_at_mut(half);
                merge(lower, upper);
            }
            lanes[0] = totals[0];
            return;
        }
        let (lower, upper) = live.split_at_mut(live.len().div_ceil(2));
        merge(lower, upper);
        live = lower;
    }
}
