//! The tables of recent launches over lists, kept on the device.
//!
//! A training loop passes the same lists at every step, so it uploads their tables once.

use std::collections::VecDeque;

use super::stream::Stream;
use crate::Result;
use crate::backend::{Block, Contents};

const MOST_TABLES: usize = 32;

#[derive(Default)]
pub struct Tables {
    /// The most recently used comes first.
    recent: VecDeque<(Vec<u64>, Block)>,
}

impl Tables {
    /// The address of a copy of `table`, which lasts for the work queued before the next call.
    pub fn address(&mut self, stream: &Stream, table: Vec<u64>) -> Result<u64> {
        let known = self.recent.iter().position(|(known, _)| *known == table);
        let entry = match known.and_then(|index| self.recent.remove(index)) {
            Some(entry) => entry,
            None => {
                let bytes = bytemuck::cast_slice(&table);
                let block = stream.allocate(bytes.len(), Contents::Any)?;
                // SAFETY: the block was just made, for these bytes.
                unsafe { stream.write(block.address, bytes) }?;
                (table, block)
            }
        };
        let address = entry.1.address;
        self.recent.push_front(entry);
        self.recent.truncate(MOST_TABLES);
        Ok(address)
    }
}
