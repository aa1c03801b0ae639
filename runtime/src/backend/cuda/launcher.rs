//! Turns a plan into one launch for each combination of storage types.

use std::sync::Arc;

use cudarc::driver::CudaFunction;
use rustc_hash::FxHashMap;

use super::cache::Cache;
use super::nvrtc::{Nvrtc, Target};
use super::source;
use super::stream::Stream;
use super::workspace::Workspace;
use crate::backend::gpu::{self, Geometry, Variant, Variants};
use crate::plan::Plan;
use crate::stats::Counters;
use crate::{Error, ErrorKind, Result};

/// What every GPU takes as a kernel's parameters.
const PARAMETER_BYTES: usize = 4096;
/// The 64-bit fields of `kw_Launch` before `only`, and of `kw_Row` before `address`.
const LAUNCH_FIELDS: usize = 7;
const ROW_FIELDS: usize = 3;

pub struct Launcher {
    stream: Stream,
    nvrtc: Nvrtc,
    target: Target,
    /// The most blocks that the GPU runs at once.
    resident_blocks: usize,
    cache: Option<Cache>,
    counters: Arc<Counters>,
    compiled: FxHashMap<Variant, Arc<Compiled>>,
    workspace: Workspace,
    // These are kept only so that a launch need not allocate them.
    groups: Vec<Group>,
    arguments: Vec<u32>,
    parameter: Vec<u64>,
    table: Vec<u64>,
}

struct Compiled {
    function: CudaFunction,
    geometry: Geometry,
    argument_words: usize,
}

/// The tensors that share a variant.
struct Group {
    compiled: Arc<Compiled>,
    rounds: usize,
    /// Where it lies in `Launcher::table`: a column of first blocks, and one for each field of `kw_Row`.
    start: usize,
    rows: usize,
    blocks: usize,
}

impl Launcher {
    pub fn new(
        stream: Stream,
        nvrtc: Nvrtc,
        target: Target,
        counters: Arc<Counters>,
    ) -> Result<Self> {
        let resident_blocks = stream.resident_threads()?.div_ceil(source::THREADS).max(1);
        let (cache, workspace) = (Cache::from_environment(), Workspace::new(stream.clone()));
        let (compiled, groups, arguments, parameter, table) = Default::default();
        Ok(Self {
            resident_blocks,
            stream,
            nvrtc,
            target,
            cache,
            counters,
            compiled,
            workspace,
            groups,
            arguments,
            parameter,
            table,
        })
    }

    pub fn run(&mut self, plan: &Plan) -> Result<()> {
        let row_fields = ROW_FIELDS + plan.streams().count();
        let chunks = self.tabulate(plan)?;
        let reduction = match plan.reduction() {
            None => [0; 4],
            Some(reduce) => {
                let totals_bytes = chunks * reduce.out.format().size();
                let [totals, arrivals] = self.workspace.scratch(totals_bytes, reduce.out.len())?;
                [
                    if reduce.each { 0 } else { chunks as u64 },
                    totals,
                    arrivals,
                    reduce.out.address(),
                ]
            }
        };
        self.arguments.clear();
        gpu::arguments(plan, &mut self.arguments, |region| bytemuck::cast(region.address()));
        let outcome =
            (0..self.groups.len()).try_for_each(|at| self.launch(at, row_fields, reduction));
        if outcome.is_err() {
            // A reduction that stopped halfway has left its count behind.
            self.workspace.forget_arrivals();
        }
        outcome
    }

    /// Compiles all that the plan needs, fills in its groups and tables, and returns its chunks.
    fn tabulate(&mut self, plan: &Plan) -> Result<usize> {
        let (variants, lens) = (Variants::of_plan(plan), plan.lens());
        let reduces = plan.reduction().is_some();
        let elements = if reduces { lens.iter().sum() } else { 0 };
        // One tensor can be cut to fill the GPU just once. A list's chunks are uneven.
        let blocks = self.resident_blocks * lens.len().min(2);
        self.groups.clear();
        self.table.clear();
        let mut all_chunks = 0;
        for (index, variant) in variants.all.iter().enumerate() {
            let compiled = self.compile(variant)?;
            let (geometry, start) = (compiled.geometry, self.table.len());
            let rounds = geometry.rounds(elements, reduces, blocks);
            let chunks = |len| geometry.chunks(len, rounds, reduces);
            let all = 0..lens.len();
            let blocks = match variants.all.len() {
                1 => append_table(&mut self.table, plan, all, chunks),
                _ => append_table(
                    &mut self.table,
                    plan,
                    all.filter(|&it| variants.index_of(it) == index),
                    chunks,
                ),
            };
            let rows = (self.table.len() - start) / (1 + ROW_FIELDS + plan.streams().count());
            self.groups.push(Group { compiled, rounds, start, rows, blocks });
            all_chunks += blocks;
        }
        if variants.all.len() > 1 {
            self.number_totals(&variants, lens, reduces);
        }
        if all_chunks > i32::MAX as usize {
            let message = "it needs more blocks than a CUDA grid holds; launch on part of the list";
            return Err(Error::new(ErrorKind::Unsupported, message));
        }
        Ok(all_chunks)
    }

    /// Numbers the chunks' totals in the list's order, across all groups.
    fn number_totals(&mut self, variants: &Variants, lens: &[usize], reduces: bool) {
        let mut places =
            Vec::from_iter(self.groups.iter().map(|it| it.start + ROW_FIELDS * it.rows));
        let mut first_total = 0;
        for (tensor, &len) in lens.iter().enumerate() {
            let index = variants.index_of(tensor);
            let Group { compiled, rounds, .. } = &self.groups[index];
            self.table[places[index]] = first_total as u64;
            places[index] += 1;
            first_total += compiled.geometry.chunks(len, *rounds, reduces);
        }
    }

    fn compile(&mut self, variant: &Variant) -> Result<Arc<Compiled>> {
        if let Some(compiled) = self.compiled.get(variant) {
            return Ok(compiled.clone());
        }
        let argument_words = source::argument_words(variant);
        let bytes =
            8 * (LAUNCH_FIELDS + ROW_FIELDS + variant.streams().count()) + 4 * argument_words;
        if bytes > PARAMETER_BYTES {
            return Err(Error::new(
                ErrorKind::Unsupported,
                format!(
                    "its arguments take {bytes} bytes, and CUDA allows {PARAMETER_BYTES}; pass \
                     large values as a `Scalar`"
                ),
            ));
        }
        let function = self.load(&source::program(variant)?, &source::entry_point(variant))?;
        let compiled =
            Arc::new(Compiled { function, geometry: source::geometry(variant), argument_words });
        self.compiled.insert(variant.clone(), compiled.clone());
        self.counters.compilations.increment();
        Ok(compiled)
    }

    fn load(&self, source: &str, name: &str) -> Result<CudaFunction> {
        let key = self.nvrtc.cache_key(source, self.target);
        let cached = self.cache.as_ref().and_then(|cache| cache.get(&key));
        if let Some(function) = cached.and_then(|code| self.stream.load(code, name).ok()) {
            return Ok(function);
        }
        let code = self.nvrtc.compile(source, self.target)?;
        if let Some(cache) = &self.cache {
            cache.put(&key, &code);
        }
        self.stream.load(code, name)
    }

    fn launch(&mut self, group: usize, row_fields: usize, reduction: [u64; 4]) -> Result<()> {
        let Group { ref compiled, rounds, start, rows, blocks, .. } = self.groups[group];
        let table = &self.table[start..][..rows * (1 + row_fields)];
        let address = if rows == 1 { 0 } else { self.workspace.table(table)? };

        let launch = &mut self.parameter;
        launch.clear();
        launch.extend([address, rows as u64, rounds as u64].iter().chain(&reduction));
        launch.extend(table[rows..].iter().step_by(rows));
        let fixed = launch.len();
        launch.resize(fixed + compiled.argument_words / 2, 0);
        bytemuck::cast_slice_mut(&mut launch[fixed..])[..self.arguments.len()]
            .copy_from_slice(&self.arguments);

        let grid = (blocks as u32, compiled.geometry.threads as u32);
        // SAFETY: `launch` is laid out as the `kw_Launch` that this variant was compiled with. The
        // template stays within each row's `len`, which the plan has checked against every region,
        // and within the scratch reserved for it. Frees are ordered on the stream, after this.
        unsafe { self.stream.launch(&compiled.function, grid, launch) }?;
        self.counters.launches.increment();
        Ok(())
    }
}

/// Appends the table of some of a plan's tensors, and returns their blocks.
fn append_table(
    table: &mut Vec<u64>,
    plan: &Plan,
    tensors: impl Iterator<Item = usize> + Clone,
    chunks: impl Fn(usize) -> usize,
) -> usize {
    let (start, lens, mut blocks) = (table.len(), plan.lens(), 0);
    // A row of no chunks starts where the next does, and so is never found.
    table.resize(start + tensors.clone().count(), 0);
    let mut last = (0, chunks(0));
    for (first_block, tensor) in table[start..].iter_mut().zip(tensors.clone()) {
        // Neighbours often have one length, which saves a division.
        if lens[tensor] != last.0 {
            last = (lens[tensor], chunks(lens[tensor]));
        }
        (*first_block, blocks) = (blocks as u64, blocks + last.1);
    }
    let first_blocks = start..table.len();
    table.extend(tensors.clone().map(|tensor| lens[tensor] as u64));
    table.extend(tensors.clone().map(|tensor| tensor as u64));
    table.extend_from_within(first_blocks);
    for regions in plan.streams() {
        table.extend(tensors.clone().map(|tensor| regions[tensor].address()));
    }
    blocks
}
