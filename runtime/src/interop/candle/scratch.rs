//! A copy of the part of a CPU storage that a launch writes, for when others are reading it.

use std::ops::Range;

use candle_core::Storage;

use super::storage;
use crate::backend;
use crate::base::{Format, Result};
use crate::device::{Allocation, Region, Substitute};

pub struct Scratch<'a> {
    memory: Allocation,
    /// The addresses that it is a copy of.
    original: Range<u64>,
    /// The operands that are written there, and their tensors.
    tensors: Vec<(usize, Region<'a>)>,
}

impl<'a> Scratch<'a> {
    /// Copies all of `storage` from the lowest of these tensors to the highest.
    pub fn new(storage: &Storage, tensors: Vec<(usize, Region<'a>)>) -> Result<Self> {
        let regions = tensors.iter().map(|(_, region)| region);
        let start = regions.clone().map(Region::address).min().unwrap_or(0);
        let end = regions.map(|region| region.address() + region.bytes() as u64).max();
        let (original, all) = (start..end.unwrap_or(0), storage::bytes(storage));
        let memory = Allocation::upload(backend::cpu(), Format::U8, &all[within(all, &original)])?;
        Ok(Self { memory, original, tensors })
    }

    /// Each operand, and its tensor's place in the copy.
    pub fn substitutes(&self) -> impl Iterator<Item = Substitute<'_>> {
        self.tensors.iter().map(|(operand, region)| {
            let offset = (region.address() - self.original.start) as usize;
            (*operand, self.memory.region().part(offset, region.bytes()).cast(region.format()))
        })
    }

    pub fn write_back(self, storage: &mut Storage) -> Result<()> {
        let all = storage::bytes_mut(storage);
        let range = within(all, &self.original);
        backend::cpu().backend().read(self.memory.region(), &mut all[range])
    }
}

fn within(all: &[u8], addresses: &Range<u64>) -> Range<usize> {
    addresses.start as usize - all.as_ptr().addr()..addresses.end as usize - all.as_ptr().addr()
}
