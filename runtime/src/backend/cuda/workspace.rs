//! Device memory that launches need for themselves: their tables, and room for partial totals.
//!
//! A training loop passes the same lists at every step, so it uploads their tables once. A launch
//! that is being captured gets memory of its own, which lasts as long as the graph.

use std::collections::VecDeque;
use std::sync::Arc;

use super::stream::Stream;
use crate::base::Result;
use crate::device::{Block, Contents};

const MOST_TABLES: usize = 16;

pub struct Workspace {
    stream: Stream,
    /// The most recently used comes first.
    tables: VecDeque<Arc<Table>>,
    chunk_totals: GrowableMemory,
    /// All zeros between reductions.
    counters: GrowableMemory,
}

/// A table on the device. It keeps its contents while anyone but the workspace holds it.
#[derive(Default)]
pub struct Table {
    pub address: u64,
    words: Vec<u64>,
    memory: GrowableMemory,
}

impl Workspace {
    pub fn new(stream: Stream) -> Self {
        let (tables, chunk_totals, counters) = Default::default();
        Self { stream, tables, chunk_totals, counters }
    }

    /// A copy of `words` on the device.
    pub fn table(&mut self, words: &[u64]) -> Result<Arc<Table>> {
        let bytes: &[u8] = bytemuck::cast_slice(words);
        if let Some(capture) = self.stream.capture()? {
            return Ok(Arc::new(Table { address: capture.upload(bytes)?, ..Table::default() }));
        }
        let known = self.tables.iter().position(|table| table.words == words);
        let table = match (known, self.tables.remove(known.unwrap_or(MOST_TABLES - 1))) {
            (Some(_), Some(table)) => table,
            (_, oldest) => {
                let mut table = oldest.and_then(Arc::into_inner).unwrap_or_default();
                table.address = table.memory.reserve(&self.stream, bytes.len())?;
                // SAFETY: there is room, and the launches that used it are ahead on the stream.
                unsafe { self.stream.write(table.address, bytes) }?;
                words.clone_into(&mut table.words);
                Arc::new(table)
            }
        };
        self.tables.push_front(table.clone());
        Ok(table)
    }

    /// The addresses of `totals_bytes` of any contents, and of a zeroed counter for each result.
    pub fn scratch(&mut self, totals_bytes: usize, results: usize) -> Result<[u64; 2]> {
        let counters = results * size_of::<u32>();
        if let Some(capture) = self.stream.capture()? {
            return Ok([
                capture.upload(&vec![0; totals_bytes])?,
                capture.upload(&vec![0; counters])?,
            ]);
        }
        let totals = self.chunk_totals.reserve(&self.stream, totals_bytes)?;
        Ok([totals, self.counters.reserve(&self.stream, counters)?])
    }

    pub fn reset_counters(&mut self) {
        self.counters = GrowableMemory::default();
    }
}

/// Memory that is used again and again. It starts as zeros.
#[derive(Default)]
struct GrowableMemory(Option<(Block, usize)>);

impl GrowableMemory {
    fn reserve(&mut self, stream: &Stream, bytes: usize) -> Result<u64> {
        match &self.0 {
            Some((block, capacity)) if *capacity >= bytes => Ok(block.address),
            _ => {
                let capacity = bytes.next_power_of_two();
                Ok(self.0.insert((stream.allocate(capacity, Contents::Zeros)?, capacity)).0.address)
            }
        }
    }
}
