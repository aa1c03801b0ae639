//! Turns a plan into commands. All that can fail is done before any is recorded.

use super::Wgpu;
use super::commands::{ReadyDispatch, TableBuffer};
use super::schedule::{Dispatch, Pass, Segment, too_large};
use super::source::{Launch, Program, Quirks};
use crate::backend::gpu::{self, Variant, Variants};
use crate::base::{Format, Result, lock};
use crate::device::{Allocation, Contents, Operand, Plan, Region};

/// Each window adds a case to every load, so a dispatch binds more only if one tensor needs that.
const USUAL_WINDOWS: usize = 7;
/// A caller's tensors may each have a buffer, and then dispatches cost more than cases do.
const WINDOWS_FOR_BORROWS: usize = 31;

/// The programs and tables of a [`Pass`]. A bound list keeps them from run to run.
struct PreparedPass {
    /// Its chunks' totals, if another pass is to merge them.
    scratch: Option<Allocation>,
    /// Whether it combines the totals of the pass before, instead of calling the kernel.
    merges: bool,
    /// The [`Values::common`] that it was prepared for. With others, it is prepared again.
    common: Vec<u64>,
    dispatches: Vec<PreparedDispatch>,
}

struct PreparedDispatch {
    dispatch: Dispatch,
    pipeline: wgpu::ComputePipeline,
    /// A buffer that keeps the table between runs, and the header that it now holds.
    kept: Option<(TableBuffer, Vec<u32>)>,
}

/// The start of each table in a pass, which is all that may differ between its runs.
struct Values {
    header: Launch,
    arguments: Vec<u32>,
    /// The windows that these two point into. Every dispatch of the pass binds them first.
    common: Vec<u64>,
}

struct Launcher<'a> {
    backend: &'a Wgpu,
    plan: &'a Plan<'a>,
}

pub fn run(backend: &Wgpu, plan: &Plan) -> Result<()> {
    let launcher = Launcher { backend, plan };
    // A caller's encoder runs at an unknown time, so it cannot share a table with later runs.
    let may_keep = plan.prepared.is_some() && !lock(&backend.recorder).is_recording();
    let run = |passes: &mut Vec<_>| launcher.run(passes).inspect_err(|_| passes.clear());
    may_keep.then(|| plan.with_prepared(run)).flatten().unwrap_or_else(|| run(&mut Vec::new()))
}

impl Launcher<'_> {
    fn run(&self, passes: &mut Vec<PreparedPass>) -> Result<()> {
        let values_of = |passes: &[PreparedPass]| {
            let values = passes.iter().map(|pass| self.values(pass.scratch.as_ref(), pass.merges));
            values.collect::<Result<Vec<_>>>()
        };
        let mut values = values_of(passes)?;
        let is_repeat =
            !passes.is_empty() && passes.iter().zip(&values).all(|(a, b)| a.common == b.common);
        if !is_repeat {
            *passes = self.prepare(&Pass::of_plan(self.plan, self.backend.limits.quirks))?;
            values = values_of(passes)?;
        }

        let mut commands = Vec::new();
        for (pass, values) in passes.iter_mut().zip(&values) {
            for dispatch in &mut pass.dispatches {
                commands.push(self.command(dispatch, values, is_repeat)?);
            }
        }
        let mut recorder = lock(&self.backend.recorder);
        let launches = &self.plan.device.counters().launches;
        commands.into_iter().try_for_each(|it| recorder.dispatch(it).map(|()| launches.increment()))
    }

    /// Prepares a pass, and then the passes that combine its chunks' totals.
    fn prepare(&self, pass: &Pass) -> Result<Vec<PreparedPass>> {
        let segments = pass.segments(self.backend.limits)?;
        let last = || Ok(vec![self.prepare_one(pass, &segments, None)?]);
        let Some(reduce) = self.plan.reduction() else { return last() };

        let mut counts = vec![0; reduce.out.len()];
        for segment in &segments {
            counts[if reduce.each { segment.tensor } else { 0 }] += segment.chunks;
        }
        if counts.iter().all(|&count| count == 1) {
            return last();
        }
        let (device, format) = (self.plan.device, reduce.out.format());
        let totals = Allocation::new(device, format, counts.iter().sum(), Contents::Any)?;
        let lists = Vec::from_iter(counts.iter().scan(0, |start, &count| {
            *start += count;
            Some(totals.region().part(*start - count, count))
        }));
        let variants = Variants::only(pass.variants.all[0].merger());
        let merge = Pass {
            variants,
            lists: vec![&lists],
            lens: &counts,
            chunked: Vec::new(),
            rows_in_group: None,
        };
        let mut passes = self.prepare(&merge)?;
        passes.insert(0, self.prepare_one(pass, &segments, Some(totals))?);
        Ok(passes)
    }

    fn prepare_one(
        &self,
        pass: &Pass,
        segments: &[Segment],
        scratch: Option<Allocation>,
    ) -> Result<PreparedPass> {
        let (limits, merges) = (self.backend.limits, pass.variants.all[0].merges());
        let Values { arguments, common, .. } = self.values(scratch.as_ref(), merges)?;
        let usual = if self.plan.summary.has_borrows { WINDOWS_FOR_BORROWS } else { USUAL_WINDOWS };
        let dispatches = pass.dispatches(segments, &common, arguments.len(), limits, usual)?;
        let mut lists = pass.variants.all.iter().flat_map(Variant::all_lists);
        let has_f16 = lists.any(|list| list.format == Format::F16);
        let converts_f16 = has_f16 && self.backend.converts_f16();
        let quirks = Quirks { converts_f16, ..limits.quirks };
        let dispatches = dispatches.into_iter().map(|dispatch| {
            let pipeline = self.compile(dispatch.program(pass, common.len(), quirks))?;
            Ok(PreparedDispatch { dispatch, pipeline, kept: None })
        });
        let dispatches = dispatches.collect::<Result<_>>()?;
        Ok(PreparedPass { scratch, merges, common, dispatches })
    }

    fn compile(&self, program: Program) -> Result<wgpu::ComputePipeline> {
        let (driver, mut pipelines) = (&self.backend.driver, lock(&self.backend.pipelines));
        if let Some(pipeline) = pipelines.get(&program) {
            return Ok(pipeline.clone());
        }
        let (table, windows) = (driver.layout(1, true)?, driver.layout(program.windows, false)?);
        let name = program.variant.def().name;
        let pipeline = driver.pipeline(name, program.source()?, &[Some(&table), Some(&windows)])?;
        self.plan.device.counters().compilations.increment();
        Ok(pipelines.entry(program).or_insert(pipeline).clone())
    }

    /// The values of a pass that puts its totals in `scratch`, or else in the reduction's output.
    fn values(&self, scratch: Option<&Allocation>, merges: bool) -> Result<Values> {
        let (limits, out) = (self.backend.limits, self.plan.reduction().map(|it| it.out));
        let totals = scratch.map(Allocation::region).or(out);
        let per_tensor = self.plan.operands.iter().filter_map(|operand| match operand {
            Operand::PerTensor(values) => Some(*values),
            _ => None,
        });
        if per_tensor.chain(totals).any(|region| limits.within_window(region) < region.len()) {
            return Err(too_large("the list is"));
        }

        let (mut arguments, mut common) = (Vec::new(), Vec::new());
        let mut locate = |address| limits.place(address, &mut common);
        let limit_flag = self.backend.loop_limit_flag.as_ref();
        let header = Launch {
            totals: totals.as_ref().map(Region::address).map_or([0; 2], &mut locate),
            limit_flag: limit_flag.map_or([0; 2], |flag| locate(flag.address)),
            ..Launch::default()
        };
        if !merges {
            gpu::arguments(self.plan, &mut arguments, |region| locate(region.address()));
        }
        Ok(Values { header, arguments, common })
    }

    /// A first run stages its table with the other commands, since it may be the only one. The
    /// second gives the table a buffer, and later ones upload only a header that has changed.
    fn command(
        &self,
        PreparedDispatch { dispatch, pipeline, kept }: &mut PreparedDispatch,
        values: &Values,
        is_repeat: bool,
    ) -> Result<ReadyDispatch> {
        let header = dispatch.header(values.header, &values.arguments);
        let table = match kept {
            Some((_, held)) if *held == header => Vec::new(),
            Some(_) => header.clone(),
            None => dispatch.table(&header),
        };
        let driver = &self.backend.driver;
        let buffer = match kept.take() {
            None if is_repeat => Some(TableBuffer::new(driver, 0, 4 * table.len() as u64)?),
            kept => kept.map(|(buffer, _)| buffer),
        };
        *kept = buffer.clone().map(|buffer| (buffer, header));

        let bindings = self.backend.bind_group(&dispatch.windows)?;
        let (pipeline, workgroups) = (pipeline.clone(), dispatch.workgroups as u32);
        Ok(ReadyDispatch {
            pipeline,
            bindings,
            table,
            buffer,
            workgroups,
            kernel: self.plan.kernel.def().name,
        })
    }
}
