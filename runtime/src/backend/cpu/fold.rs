//! Reductions, as a tree: a column's upper half is combined into its lower until one lane is left.

use bytemuck::{Pod, cast_slice, cast_slice_mut};
use multiversion::multiversion;

use super::convert::decode;
use crate::kernel::{Prim, Shape, TILE};
use crate::reduction::Combiner;
use crate::storage::Format;

pub struct Folder {
    combiner: Combiner,
    shape: &'static Shape,
    columns: Vec<u32>,
}

impl Folder {
    pub fn new(combiner: Combiner, shape: &'static Shape) -> Self {
        Self { combiner, shape, columns: Vec::new() }
    }

    /// Combines the first `len` lanes of a result's columns, and appends the total's words.
    pub fn tile(&self, columns: &mut [u32], len: usize, totals: &mut Vec<u32>) {
        for (leaf, column) in self.shape.leaves.iter().zip(columns.chunks_mut(TILE)) {
            fold(self.combiner, leaf.prim, &mut column[..len]);
            totals.push(column[0]);
        }
    }

    /// Combines any number of values, given one after another.
    pub fn values(&mut self, mut values: Vec<u32>) -> Vec<u32> {
        let words = self.shape.words();
        let mut columns = std::mem::take(&mut self.columns);
        while values.len() > words {
            columns.resize(words * TILE, 0);
            let mut totals = Vec::new();
            for tile in values.chunks(words * TILE) {
                decode(Format::Words(words as u32), cast_slice(tile), &mut columns, TILE);
                self.tile(&mut columns, tile.len() / words, &mut totals);
            }
            values = totals;
        }
        self.columns = columns;
        if values.is_empty() { self.combiner.identity(self.shape) } else { values }
    }
}

#[multiversion(targets("x86_64+avx512f", "x86_64+avx2"))]
fn fold(combiner: Combiner, prim: Prim, column: &mut [u32]) {
    match (combiner, prim) {
        (Combiner::Sum, Prim::F32) => halve(column, |a: f32, b| a + b),
        (Combiner::Sum, _) => halve(column, u32::wrapping_add),
        (Combiner::Max, Prim::F32) => {
            halve(column, |a: f32, b| if a > b || a.is_nan() { a } else { b })
        }
        (Combiner::Max, Prim::I32) => halve(column, i32::max),
        (Combiner::Max, Prim::U32 | Prim::Bool) => halve(column, u32::max),
        (Combiner::Min, Prim::F32) => {
            halve(column, |a: f32, b| if a < b || a.is_nan() { a } else { b })
        }
        (Combiner::Min, Prim::I32) => halve(column, i32::min),
        (Combiner::Min, Prim::U32 | Prim::Bool) => halve(column, u32::min),
    }
}

#[inline(always)]
fn halve<T: Pod>(column: &mut [u32], combine: impl Fn(T, T) -> T) {
    let mut live: &mut [T] = cast_slice_mut(column);
    while live.len() > 1 {
        let (lower, upper) = live.split_at_mut(live.len().div_ceil(2));
        for (a, b) in lower.iter_mut().zip(upper) {
            *a = combine(*a, *b);
        }
        live = lower;
    }
}
