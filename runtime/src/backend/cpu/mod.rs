//! The CPU. A launch is cut into chunks for the threads, and each chunk into tiles for the
//! kernel's own loop, so that loop is compiled once whatever the storage types.

#![allow(unsafe_code)]

mod column;
mod convert;
mod helpers;
mod memory;
mod reducer;
mod rows;
mod strided;
mod worker;

use std::process;
use std::sync::OnceLock;

use rayon::prelude::*;

use self::convert::ColumnBuffer;
pub(crate) use self::memory::pointer;
use self::reducer::Reducer;
use self::worker::Worker;
use crate::base::{Error, Result, lock};
use crate::device::{
    Backend, Block, LONGEST_RUN, Lock, Mode, Plan, Region, Request, Rows, SliceAxis,
};
use crate::kernel::TILE;

/// The elements in a chunk. It does not depend on the number of threads, so neither do sums.
const CHUNK: usize = 128 * TILE;

pub(crate) struct Cpu;

/// Consecutive positions of one tensor: a thread's share of the work, or a tile of that.
#[derive(Clone, Copy)]
struct Chunk {
    tensor: usize,
    start: usize,
    len: usize,
}

impl Chunk {
    fn pieces(self, most: usize) -> impl Iterator<Item = Self> {
        let end = self.start + self.len;
        let piece = move |start| Self { start, len: most.min(end - start), ..self };
        (self.start..end).step_by(most).map(piece)
    }
}

impl Backend for Cpu {
    fn hardware(&self) -> String {
        match rayon::current_num_threads() {
            1 => "1 thread".into(),
            count => format!("{count} threads"),
        }
    }

    fn min_axis_reduction_width(&self) -> usize {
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
        plan.device.counters().launches.increment();
        let chunks = chunks(plan.lens, chunk_len(plan))?;
        let totals = match plan.summary.lock {
            Some(locks) => run_locked(plan, locks, &chunks)?,
            None => run_chunks(plan, &chunks),
        };
        let Some(reduce) = plan.reduction() else { return Ok(()) };
        let reducer = Reducer { combiner: reduce.combiner, layout: &plan.kernel.def().result };
        let mut scratch = ColumnBuffer::new(reducer.layout, TILE);
        let (mut totals, mut results) = (totals.into_iter(), Vec::new());
        for group in chunks.chunk_by(|a, b| !reduce.each || a.tensor == b.tensor) {
            let values = totals.by_ref().take(group.len()).flatten().collect();
            results.extend(reducer.values(values, &mut scratch));
        }
        self.write(reduce.out, bytemuck::cast_slice(&results))
    }
}

/// As [`run_chunks`], holding another library's locks on one tensor of the list at a time.
fn run_locked(plan: &Plan, locks: &dyn Lock, chunks: &[Chunk]) -> Result<Vec<Vec<u32>>> {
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
        locks.on_cpu(plan, own[0].tensor, &|substitutes| {
            helpers::run_with_helpers(threads - 1, &|| {
                let mut worker = Worker::new(plan, substitutes);
                let batches = std::iter::from_fn(|| lock(&queue).next());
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
    // Waking the other threads costs more than a small launch does.
    if chunks.iter().map(|chunk| chunk.len).sum::<usize>() <= chunk_len(plan) || is_forked() {
        let mut worker = Worker::new(plan, &[]);
        chunks.iter().map(|chunk| worker.run(*chunk)).collect()
    } else {
        chunks
            .par_iter()
            .map_init(|| Worker::new(plan, &[]), |worker, chunk| worker.run(*chunk))
            .collect()
    }
}

/// Whether this process is a fork of one that had used rayon's pool, whose threads it then lacks.
fn is_forked() -> bool {
    static OWNER: OnceLock<u32> = OnceLock::new();
    cfg!(unix) && *OWNER.get_or_init(process::id) != process::id()
}

/// A reduction along axes counts results, and a row kernel groups, each of which has many elements.
fn chunk_len(plan: &Plan) -> usize {
    let elements = match plan.mode {
        Mode::Elements | Mode::Reduce(_) => 1,
        Mode::Axes(_) => LONGEST_RUN,
        Mode::Rows(rows) => rows.rows_in_group().saturating_mul(row_items(plan)),
    };
    (CHUNK / elements.max(1)).max(1)
}

/// About how many items a row kernel works on in a row. A table that it only looks up does not count.
fn row_items(plan: &Plan) -> usize {
    let is_table = |operand, axis: SliceAxis| {
        let strides = plan.strided().and_then(|it| it.strides_of(operand));
        let is_shared = strides.map_or(axis.is_summed, |(_, strides)| strides.inner_stride() == 0);
        is_shared
            && plan
                .kernel
                .def()
                .rows
                .is_some_and(|rows| rows.loops.is_empty() && rows.parallel.is_empty())
    };
    let axes = plan.rows().into_iter().flat_map(Rows::axes);
    axes.filter(|&(operand, axis)| !is_table(operand, axis))
        .map(|(_, axis)| axis.len)
        .max()
        .unwrap_or(1)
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
