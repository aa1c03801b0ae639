//! The CPU. A launch is cut into chunks for the threads, and each chunk into tiles for the
//! kernel's own loop, so that loop is compiled once whatever the storage types.

#![allow(unsafe_code)]

mod convert;
mod fold;
#[cfg(feature = "candle")]
mod helpers;
mod memory;
mod native;
mod stage;
mod strided;
mod worker;

use multiversion::multiversion;
use rayon::prelude::*;

use self::convert::Staging;
use self::fold::Folder;
use self::worker::Worker;
use super::{Backend, Block, LONGEST_RUN, Request};
use crate::kernel::{Column, Kernel, TILE};
use crate::memory::Region;
use crate::plan::Plan;
use crate::{Error, Result};

/// The elements in a chunk. It does not depend on the number of threads, so neither do sums.
const CHUNK: usize = 128 * TILE;

pub(crate) type TileFn = fn(usize, &mut [Column<'_>]);

/// The kernel's loop, compiled for several instruction sets and chosen among at run time.
#[multiversion(targets("x86_64+avx512f+avx512bw+avx512dq+avx512vl+fma", "x86_64+avx2+fma"))]
pub(crate) fn vectorized<K: Kernel<F>, F>(len: usize, columns: &mut [Column<'_>]) {
    K::tile(len, columns);
}

pub(crate) struct Cpu;

#[derive(Clone, Copy)]
struct Chunk {
    tensor: usize,
    start: usize,
    len: usize,
}

impl Chunk {
    fn pieces(self, most: usize) -> impl Iterator<Item = Self> {
        let end = self.start + self.len;
        (self.start..end).step_by(most).map(move |start| Self {
            start,
            len: most.min(end - start),
            ..self
        })
    }
}

impl Backend for Cpu {
    fn hardware(&self) -> String {
        format!("{} threads", rayon::current_num_threads())
    }

    fn is_gpu(&self) -> bool {
        false
    }

    fn narrowest_fold(&self) -> usize {
        TILE / 4
    }

    fn allocate(&self, request: Request) -> Result<Block> {
        memory::allocate(request.bytes)
    }

    fn write(&self, to: Region, bytes: &[u8]) -> Result<()> {
        // SAFETY: the caller borrows `to` exclusively.
        unsafe { memory::exclusive(to) }.copy_from_slice(bytes);
        Ok(())
    }

    fn read(&self, from: Region, bytes: &mut [u8]) -> Result<()> {
        // SAFETY: whoever reads a region borrows it, so no launch is writing it.
        bytes.copy_from_slice(unsafe { memory::shared(from) });
        Ok(())
    }

    fn run(&self, plan: &Plan) -> Result<()> {
        plan.device().counters().launches.increment();
        let chunks = chunks(plan.lens(), chunk_len(plan))?;
        #[cfg(feature = "candle")]
        let totals =
            if plan.has_loans() { run_locked(plan, &chunks)? } else { run_chunks(plan, &chunks) };
        #[cfg(not(feature = "candle"))]
        let totals = run_chunks(plan, &chunks);
        let Some(reduce) = plan.reduction() else { return Ok(()) };
        let folder = Folder { combiner: reduce.combiner, shape: &plan.kernel().def().result };
        let mut room = Staging::new(folder.shape, TILE);
        let mut totals = totals.into_iter();
        let mut results = Vec::new();
        for group in chunks.chunk_by(|a, b| !reduce.each || a.tensor == b.tensor) {
            let values = totals.by_ref().take(group.len()).flatten().collect();
            results.extend(folder.values(values, &mut room));
        }
        self.write(reduce.out, bytemuck::cast_slice(&results))
    }

    fn synchronize(&self) -> Result<()> {
        Ok(())
    }
}

/// As [`run_chunks`], holding candle's locks on one tensor of the list at a time.
#[cfg(feature = "candle")]
fn run_locked(plan: &Plan, chunks: &[Chunk]) -> Result<Vec<Vec<u32>>> {
    // Several batches for each thread even out their speeds.
    const BATCHES_PER_THREAD: usize = 8;

    let mut totals = vec![Vec::new(); chunks.len()];
    let mut unfilled = &mut totals[..];
    for own in chunks.chunk_by(|a, b| a.tensor == b.tensor) {
        let own_totals;
        (own_totals, unfilled) = unfilled.split_at_mut(own.len());
        let threads = if own.len() == 1 { 1 } else { rayon::current_num_threads().min(own.len()) };
        let batch = own.len().div_ceil(threads * BATCHES_PER_THREAD);
        let queue = std::sync::Mutex::new(own.chunks(batch).zip(own_totals.chunks_mut(batch)));
        crate::candle::locks::on_cpu(plan, own[0].tensor, |substitutes| {
            helpers::run_with_helpers(threads - 1, &|| {
                let mut worker = Worker::new(plan, substitutes);
                let batches = std::iter::from_fn(|| super::lock(&queue).next());
                for (chunk, total) in batches.flat_map(|(chunks, to)| chunks.iter().zip(to)) {
                    *total = worker.run(*chunk);
                }
            });
        })?;
    }
    Ok(totals)
}

/// Returns each chunk's total.
fn run_chunks(plan: &Plan, chunks: &[Chunk]) -> Vec<Vec<u32>> {
    let run = |worker: &mut Worker, chunk: &Chunk| worker.run(*chunk);
    // Waking the other threads costs more than a small launch does.
    if chunks.iter().map(|chunk| chunk.len).sum::<usize>() <= chunk_len(plan) {
        let mut worker = Worker::new(plan, &[]);
        chunks.iter().map(|chunk| run(&mut worker, chunk)).collect()
    } else {
        chunks.par_iter().map_init(|| Worker::new(plan, &[]), run).collect()
    }
}

/// Each of a fold's results takes a run of elements.
fn chunk_len(plan: &Plan) -> usize {
    if plan.walk().is_some_and(|walk| walk.fold.is_some()) { CHUNK / LONGEST_RUN } else { CHUNK }
}

/// An empty tensor gets an empty chunk, whose total is the identity.
fn chunks(lens: &[usize], most: usize) -> Result<Vec<Chunk>> {
    let of_tensor = |(tensor, &len): (usize, &usize)| {
        let whole = Chunk { tensor, start: 0, len };
        whole.pieces(most).chain((len == 0).then_some(whole))
    };
    // A broadcast can be far longer than any memory.
    let count: usize = lens.iter().map(|len| len.div_ceil(most).max(1)).sum();
    let mut chunks = Vec::new();
    let no_room = |_| Error::out_of_memory(count * size_of::<Chunk>(), "the host");
    chunks.try_reserve_exact(count).map_err(no_room)?;
    chunks.extend(lens.iter().enumerate().flat_map(of_tensor));
    Ok(chunks)
}
