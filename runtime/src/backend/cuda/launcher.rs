//! Turns a plan into one launch for each combination of storage types.

use std::collections::HashMap;
use std::sync::Arc;

use cudarc::driver::CudaFunction;

use super::nvrtc::{Nvrtc, Target};
use super::source;
use super::stream::Stream;
use super::tables::Tables;
use crate::backend::gpu::{self, Geometry, Variant};
use crate::backend::{Block, Contents};
use crate::plan::Plan;
use crate::stats::Counters;
use crate::{Error, ErrorKind, Result};

/// What every GPU takes as a kernel's parameters.
const PARAMETER_BYTES: usize = 4096;

pub struct Launcher {
    stream: Stream,
    nvrtc: Nvrtc,
    target: Target,
    counters: Arc<Counters>,
    compiled: HashMap<Variant, Arc<Compiled>>,
    tables: Tables,
    chunk_totals: Scratch,
    /// All zeros between reductions.
    arrivals: Scratch,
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
    blocks: usize,
    first_blocks: Vec<u64>,
    /// Each laid out as a `kw_Row`.
    rows: Vec<u64>,
}

impl Launcher {
    pub fn new(stream: Stream, nvrtc: Nvrtc, target: Target, counters: Arc<Counters>) -> Self {
        let (compiled, tables, chunk_totals, arrivals) = Default::default();
        Self { stream, nvrtc, target, counters, compiled, tables, chunk_totals, arrivals }
    }

    pub fn run(&mut self, plan: &Plan) -> Result<()> {
        let (groups, chunks) = self.groups(plan)?;
        let reduction = match plan.reduction() {
            None => [0; 4],
            Some(reduce) => [
                if reduce.each { 0 } else { chunks as u64 },
                self.chunk_totals.reserve(&self.stream, chunks * reduce.out.format().size())?,
                self.arrivals.reserve(&self.stream, reduce.out.len() * size_of::<u32>())?,
                reduce.out.address(),
            ],
        };
        let arguments = gpu::arguments(plan, |region| bytemuck::cast(region.address()));
        let mut groups = groups.into_iter().filter(|group| group.blocks > 0);
        let outcome = groups.try_for_each(|group| self.launch(group, reduction, &arguments));
        if outcome.is_err() {
            // A reduction that stopped halfway has left its count behind.
            self.arrivals = Scratch::default();
        }
        outcome
    }

    /// Compiles all that the plan needs, and returns its groups and the chunks in all of them.
    fn groups(&mut self, plan: &Plan) -> Result<(Vec<Group>, usize)> {
        let (variants, group_of) = Variant::all_of(plan);
        let (reduces, elements) = (plan.reduction().is_some(), plan.lens().iter().sum());
        let groups = variants.into_iter().map(|variant| {
            let compiled = self.compile(variant)?;
            let rounds = compiled.geometry.rounds(elements, reduces);
            Ok(Group { compiled, rounds, blocks: 0, first_blocks: Vec::new(), rows: Vec::new() })
        });
        let mut groups = groups.collect::<Result<Vec<_>>>()?;

        let streams = gpu::streams(plan);
        let mut all_chunks = 0;
        for (tensor, &len) in plan.lens().iter().enumerate() {
            let group = &mut groups[group_of[tensor]];
            let chunks = group.compiled.geometry.chunks(len, group.rounds, reduces);
            if chunks > 0 {
                group.first_blocks.push(group.blocks as u64);
                group.rows.extend([len, tensor, all_chunks].map(|field| field as u64));
                group.rows.extend(streams.iter().map(|regions| regions[tensor].address()));
                group.blocks += chunks;
                all_chunks += chunks;
            }
        }
        if all_chunks > i32::MAX as usize {
            let message = "it needs more blocks than a CUDA grid holds; launch on part of the list";
            return Err(Error::new(ErrorKind::Unsupported, message));
        }
        Ok((groups, all_chunks))
    }

    fn compile(&mut self, variant: Variant) -> Result<Arc<Compiled>> {
        if let Some(compiled) = self.compiled.get(&variant) {
            return Ok(compiled.clone());
        }
        let argument_words = source::argument_words(&variant);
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
        let code = self.nvrtc.compile(&source::program(&variant)?, self.target)?;
        let function = self.stream.load(code, &source::entry_point(&variant))?;
        self.counters.compilations.increment();
        let geometry = source::geometry(&variant);
        let compiled = Arc::new(Compiled { function, geometry, argument_words });
        self.compiled.insert(variant, compiled.clone());
        Ok(compiled)
    }

    fn launch(&mut self, group: Group, reduction: [u64; 4], arguments: &[u32]) -> Result<()> {
        let Group { compiled, rounds, blocks, first_blocks, rows } = group;
        let count = first_blocks.len();
        let table = match count {
            1 => 0,
            _ => self.tables.address(&self.stream, [&first_blocks[..], &rows].concat())?,
        };

        let header = [table, count as u64, rounds as u64];
        let mut launch = [&header[..], &reduction, &rows[..rows.len() / count]].concat();
        let fixed = launch.len();
        launch.resize(fixed + compiled.argument_words / 2, 0);
        bytemuck::cast_slice_mut(&mut launch[fixed..])[..arguments.len()]
            .copy_from_slice(arguments);

        let grid = (blocks as u32, compiled.geometry.threads as u32);
        // SAFETY: `launch` is laid out as the `kw_Launch` that this variant was compiled with. The
        // template stays within each row's `len`, which the plan has checked against every region,
        // and within the scratch reserved for it. Frees are ordered on the stream, after this.
        unsafe { self.stream.launch(&compiled.function, grid, &mut launch) }?;
        self.counters.launches.increment();
        Ok(())
    }
}

/// The 64-bit fields of `kw_Launch` before `only`, and of `kw_Row` before `address`.
const LAUNCH_FIELDS: usize = 7;
const ROW_FIELDS: usize = 3;

/// Memory that launches reuse, one after another. It starts as zeros.
#[derive(Default)]
struct Scratch(Option<(Block, usize)>);

impl Scratch {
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
