//! Turns a plan into one launch for each combination of storage types.

use std::ops::Range;
use std::sync::Arc;

use cudarc::driver::CudaFunction;
use rustc_hash::FxHashMap;

use super::cache::Cache;
use super::nvrtc::Nvrtc;
use super::source::{self, Launch, Row};
use super::stream::Stream;
use super::workspace::{Table, Workspace};
use crate::backend::gpu::{self, Geometry, GroupPattern, Variant, Variants};
use crate::base::{Error, Result, span};
use crate::device::{Device, ListReduction, Operand, Plan};

/// The size of a kernel's parameters that every GPU accepts.
const PARAMETER_BYTES: usize = 4096;
/// A table's columns before its addresses: the first blocks, and the fields of a [`Row`].
const FIXED_COLUMNS: usize = 1 + Row::FIELDS.len();

/// A launch in chunks gives a block several rounds only if it still fills the GPU this many times.
const LEAST_WAVES: usize = 4;
const MOST_ROUNDS_OF_CHUNKS: usize = 8;

pub struct Launcher {
    stream: Stream,
    nvrtc: Nvrtc,
    /// The most blocks that the GPU runs at once.
    resident_blocks: usize,
    cache: Option<Cache>,
    compiled: FxHashMap<Variant, Arc<Compiled>>,
    workspace: Workspace,
    buffers: HostBuffers,
}

/// These are kept only so that a launch need not allocate them.
#[derive(Default)]
struct HostBuffers {
    /// For a plan that is not on bound lists.
    unbound: Launches,
    arguments: Vec<u32>,
    parameter: Vec<u64>,
    table: Vec<u64>,
}

/// A variant's program, loaded on the device.
struct Compiled {
    function: CudaFunction,
    geometry: Geometry,
    argument_words: usize,
}

/// The programs and tables for a plan's lists. A bound list keeps them from run to run.
#[derive(Default)]
struct Launches {
    /// Empty until it has been prepared.
    groups: Vec<Group>,
    /// The first row of each group, one after another.
    first_rows: Vec<u64>,
    chunks: usize,
}

/// The tensors that share a variant, and so one CUDA launch.
struct Group {
    compiled: Arc<Compiled>,
    rounds: usize,
    /// Where its table starts in `HostBuffers::table`, while that is being built.
    start: usize,
    rows: usize,
    /// The rows written so far, and their blocks.
    filled: usize,
    blocks: usize,
    /// `None` for a group of one row.
    table: Option<Arc<Table>>,
}

impl Launcher {
    pub fn new(stream: Stream, nvrtc: Nvrtc) -> Result<Self> {
        let resident_blocks = stream.resident_threads()?.div_ceil(source::THREADS).max(1);
        let (cache, workspace) = (Cache::from_environment(), Workspace::new(stream.clone()));
        let (compiled, buffers) = Default::default();
        Ok(Self { stream, nvrtc, resident_blocks, cache, compiled, workspace, buffers })
    }

    pub fn run(&mut self, plan: &Plan) -> Result<()> {
        // A graph needs tables of its own, which last as long as it does.
        if let Some(capture) = self.stream.capture()? {
            let regions = plan.operands.iter().flat_map(Operand::regions).copied();
            let regions = regions.chain(plan.reduction().map(|reduce| reduce.out));
            capture.retain(regions.map(|region| region.address()).collect())?;
        } else if let Some(outcome) = plan.with_prepared(|it| self.prepare_and_launch(plan, it)) {
            return outcome;
        }
        let mut launches = std::mem::take(&mut self.buffers.unbound);
        let outcome = self.prepare_and_launch(plan, &mut launches);
        launches.groups.clear();
        self.buffers.unbound = launches;
        outcome
    }

    pub fn resident_groups(&mut self, plan: &Plan) -> Result<usize> {
        let compiled =
            self.compile(&Variants::of_plan(plan, source::GROUP_LIMITS).all[0], plan.device)?;
        Ok(self.stream.resident_blocks(&compiled.function, compiled.geometry.threads)?
            * compiled.geometry.round())
    }

    fn prepare_and_launch(&mut self, plan: &Plan, launches: &mut Launches) -> Result<()> {
        if launches.groups.is_empty() {
            self.prepare(plan, launches).inspect_err(|_| launches.groups.clear())?;
        }
        let (mut header, chunks) = (Launch::default(), launches.chunks);
        if let Some(ListReduction { each, out, .. }) = plan.reduction() {
            [header.chunk_totals, header.counters] =
                self.workspace.scratch(chunks * out.format().size(), out.len())?;
            (header.all_chunks, header.results) =
                (if each { 0 } else { chunks as u64 }, out.address());
        }
        self.buffers.arguments.clear();
        gpu::arguments(plan, &mut self.buffers.arguments, |region| {
            bytemuck::cast(region.address())
        });
        let first_rows = launches.first_rows.chunks(Row::FIELDS.len() + columns(plan));
        let mut groups = launches.groups.iter().zip(first_rows);
        let outcome = groups.try_for_each(|(group, row)| {
            self.launch(group, header, row).map(|()| plan.device.counters().launches.increment())
        });
        // A reduction that stopped halfway has left its count behind.
        outcome.inspect_err(|_| self.workspace.reset_counters())
    }

    /// Compiles all that the plan needs, and builds and uploads its tables.
    fn prepare(&mut self, plan: &Plan, launches: &mut Launches) -> Result<()> {
        let Launches { groups, first_rows, chunks } = launches;
        let (variants, lens) = (Variants::of_plan(plan, source::GROUP_LIMITS), plan.lens);
        let (reduces, columns) = (plan.reduction().is_some(), FIXED_COLUMNS + columns(plan));
        let elements = if reduces || plan.rows().is_some() { lens.iter().sum() } else { 0 };
        // One tensor can be cut to fill the GPU just once. A list's chunks are uneven.
        let blocks = self.resident_blocks * lens.len().min(2);
        let mut start = 0;
        for (index, variant) in variants.all.iter().enumerate() {
            let runs = variants.runs(lens.len()).filter(|run| run.0 == index);
            let (compiled, rows) =
                (self.compile(variant, plan.device)?, runs.map(|run| run.1.len()).sum());
            let rounds = match variant.groups().is_some_and(GroupPattern::is_in_chunks) {
                true => (elements / (compiled.geometry.round() * blocks * LEAST_WAVES))
                    .clamp(1, MOST_ROUNDS_OF_CHUNKS),
                false => compiled.geometry.rounds(elements, reduces, blocks),
            };
            groups.push(Group { compiled, rounds, start, rows, filled: 0, blocks: 0, table: None });
            start += rows * columns;
        }
        self.buffers.table.resize(start, 0);

        // Totals are numbered in the list's order, across all groups.
        *chunks = 0;
        for (index, tensors) in variants.runs(lens.len()) {
            *chunks += groups[index].fill(&mut self.buffers.table, plan, tensors, *chunks);
        }
        if *chunks > i32::MAX as usize {
            let message = "it needs more blocks than a CUDA grid holds; launch on part of the list";
            return Err(Error::unsupported(message));
        }
        first_rows.clear();
        for Group { start, rows, table, .. } in groups {
            let words = &self.buffers.table[*start..][..*rows * columns];
            first_rows.extend(words[*rows..].iter().step_by(*rows));
            *table = (*rows > 1).then(|| self.workspace.table(words)).transpose()?;
        }
        Ok(())
    }

    fn compile(&mut self, variant: &Variant, device: &Device) -> Result<Arc<Compiled>> {
        if let Some(compiled) = self.compiled.get(variant) {
            return Ok(compiled.clone());
        }
        span!("compile", kernel = variant.def().name);
        let argument_words = source::argument_words(variant);
        let bytes =
            size_of::<Launch>() + size_of::<Row>() + 8 * variant.columns() + 4 * argument_words;
        if bytes > PARAMETER_BYTES {
            return Err(Error::unsupported(format!(
                "its arguments take {bytes} bytes, and CUDA allows {PARAMETER_BYTES}; pass \
                     large values as a `Scalar`"
            )));
        }
        let function = self.load(&source::program(variant)?, &source::entry_point(variant))?;
        let compiled =
            Arc::new(Compiled { function, geometry: source::geometry(variant), argument_words });
        self.compiled.insert(variant.clone(), compiled.clone());
        device.counters().compilations.increment();
        Ok(compiled)
    }

    fn load(&self, source: &str, name: &str) -> Result<CudaFunction> {
        let key = self.nvrtc.cache_key(source);
        let cached = self.cache.as_ref().and_then(|cache| cache.get(&key));
        if let Some(function) = cached.and_then(|code| self.stream.load(code, name).ok()) {
            return Ok(function);
        }
        let code = self.nvrtc.compile(source)?;
        if let Some(cache) = &self.cache {
            cache.put(&key, &code);
        }
        self.stream.load(code, name)
    }

    fn launch(&mut self, group: &Group, header: Launch, first_row: &[u64]) -> Result<()> {
        let Group { ref compiled, rounds, rows, blocks, .. } = *group;
        let table = group.table.as_ref().map_or(0, |table| table.address);
        let header = Launch { table, rows: rows as u64, rounds: rounds as u64, ..header };

        let launch = &mut self.buffers.parameter;
        launch.clear();
        launch.extend_from_slice(bytemuck::cast_slice(&[header]));
        launch.extend_from_slice(first_row);
        let fixed = launch.len();
        launch.resize(fixed + compiled.argument_words / 2, 0);
        bytemuck::cast_slice_mut(&mut launch[fixed..])[..self.buffers.arguments.len()]
            .copy_from_slice(&self.buffers.arguments);

        let grid = (blocks as u32, compiled.geometry.threads as u32);
        // SAFETY: `launch` is laid out as the `kw_Launch` that this variant was compiled with. The
        // template stays within each row's `len`, which the plan has checked against every region,
        // and within the scratch reserved for it. Frees are ordered on the stream, after this.
        unsafe { self.stream.launch(&compiled.function, grid, launch) }
    }
}

/// The addresses and lengths in a row of the plan's table.
fn columns(plan: &Plan) -> usize {
    plan.lists().count() + plan.chunked_lists().count()
}

impl Group {
    /// Adds the rows of consecutive tensors to `table`, and returns the number of their chunks.
    fn fill(
        &mut self,
        table: &mut [u64],
        plan: &Plan,
        tensors: Range<usize>,
        first_total: usize,
    ) -> usize {
        let columns = table[self.start..].chunks_exact_mut(self.rows);
        let mut columns = columns.map(|column| &mut column[self.filled..][..tensors.len()]);
        let [first_blocks, mut fields @ ..]: [_; FIXED_COLUMNS] =
            std::array::from_fn(|_| columns.next().unwrap_or_default());
        let chunks_in =
            |len| self.compiled.geometry.chunks(len, self.rounds, plan.reduction().is_some());

        let (mut chunks, mut last) = (0, (0, chunks_in(0)));
        for (row, &len) in plan.lens[tensors.clone()].iter().enumerate() {
            // Neighbours often have one length, which saves a division.
            if len != last.0 {
                last = (len, chunks_in(len));
            }
            // A row of no chunks starts where the next does, and so is never found.
            first_blocks[row] = (self.blocks + chunks) as u64;
            let [len, tensor, first_total] =
                [len, tensors.start + row, first_total + chunks].map(|it| it as u64);
            let words: [u64; FIXED_COLUMNS - 1] = bytemuck::cast(Row { len, tensor, first_total });
            fields.iter_mut().zip(words).for_each(|(column, word)| column[row] = word);
            chunks += last.1;
        }
        for (regions, column) in plan.lists().zip(&mut columns) {
            for (address, region) in column.iter_mut().zip(&regions[tensors.clone()]) {
                *address = region.address();
            }
        }
        for (regions, column) in plan.chunked_lists().zip(columns) {
            for (len, region) in column.iter_mut().zip(&regions[tensors.clone()]) {
                *len = region.len() as u64;
            }
        }
        (self.filled, self.blocks) = (self.filled + tensors.len(), self.blocks + chunks);
        chunks
    }
}
