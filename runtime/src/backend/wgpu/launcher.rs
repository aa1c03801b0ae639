//! Turns a plan into commands. All that can fail is done before any is recorded.

use super::commands::ReadyDispatch;
use super::schedule::{Pass, Segment, too_large};
use super::source::{Launch, Quirks};
use super::{Resources, Wgpu};
use crate::backend::gpu::{self, Variant, Variants};
use crate::base::{Format, Result, lock};
use crate::device::{Allocation, Contents, Operand, Plan, Region};

/// Each window adds a case to every load, so a dispatch binds more only if one tensor needs that.
const USUAL_WINDOWS: usize = 7;
/// A caller's tensors may each have a buffer, and then dispatches cost more than cases do.
const WINDOWS_FOR_BORROWS: usize = 31;

struct Launcher<'a> {
    backend: &'a Wgpu,
    plan: &'a Plan<'a>,
    commands: Vec<ReadyDispatch>,
    /// Totals on their way to the next pass. They must stay allocated until all is recorded.
    scratch: Vec<Allocation>,
}

pub fn run(backend: &Wgpu, plan: &Plan) -> Result<()> {
    let mut launcher = Launcher { backend, plan, commands: Vec::new(), scratch: Vec::new() };
    let (variants, lists) = (Variants::of_plan(plan), plan.lists().collect());
    launcher.pass(&Pass { variants, lists, lens: plan.lens })?;
    let mut recorder = lock(&backend.recorder);
    launcher.commands.into_iter().try_for_each(|command| recorder.dispatch(command))
}

impl Launcher<'_> {
    /// Prepares a pass, and then the passes that combine its chunks' totals.
    fn pass(&mut self, pass: &Pass) -> Result<()> {
        let segments = pass.segments(self.backend.limits)?;
        let Some(reduce) = self.plan.reduction() else {
            return self.prepare(pass, &segments, None);
        };

        let mut counts = vec![0; reduce.out.len()];
        for segment in &segments {
            counts[if reduce.each { segment.tensor } else { 0 }] += segment.chunks;
        }
        if counts.iter().all(|&count| count == 1) {
            return self.prepare(pass, &segments, Some(reduce.out));
        }
        let (device, format) = (self.plan.device, reduce.out.format());
        let totals = Allocation::new(device, format, counts.iter().sum(), Contents::Any)?;
        self.prepare(pass, &segments, Some(totals.region()))?;

        let lists = counts.iter().scan(0, |start, &count| {
            *start += count;
            Some(totals.region().part(*start - count, count))
        });
        let lists: Vec<_> = lists.collect();
        self.pass(&Pass {
            variants: Variants::only(pass.variants.all[0].merger()),
            lists: vec![&lists],
            lens: &counts,
        })?;
        self.scratch.push(totals);
        Ok(())
    }

    fn prepare(&mut self, pass: &Pass, segments: &[Segment], totals: Option<Region>) -> Result<()> {
        let limits = self.backend.limits;
        let per_tensor = self.plan.operands.iter().filter_map(|operand| match operand {
            Operand::PerTensor(values) => Some(*values),
            _ => None,
        });
        if per_tensor.chain(totals).any(|region| limits.within_window(region) < region.len()) {
            return Err(too_large("the list is"));
        }

        let mut common = Vec::new();
        let mut locate = |address| limits.place(address, &mut common);
        let limit_flag = self.backend.loop_limit_flag.as_ref().map(|flag| flag.address);
        let header = Launch {
            totals: totals.map_or([0; 2], |totals| locate(totals.address())),
            limit_flag: limit_flag.map_or([0; 2], &mut locate),
            ..Launch::default()
        };
        let mut arguments = Vec::new();
        if !pass.variants.all[0].merges() {
            gpu::arguments(self.plan, &mut arguments, |region| locate(region.address()));
        }
        let usual = if self.plan.summary.has_borrows { WINDOWS_FOR_BORROWS } else { USUAL_WINDOWS };
        let dispatches = pass.dispatches(segments, &common, arguments.len(), limits, usual)?;
        let mut lists = pass.variants.all.iter().flat_map(Variant::lists);
        let has_f16 = lists.any(|list| list.format == Format::F16);
        let quirks = Quirks {
            is_software: limits.is_software,
            workgroup_bytes: limits.workgroup_bytes,
            limits_loops: limit_flag.is_some(),
            converts_f16: has_f16 && self.backend.converts_f16(),
        };

        let Resources { heap, pipelines } = &mut *lock(&self.backend.resources);
        for dispatch in dispatches {
            self.commands.push(ReadyDispatch {
                pipeline: pipelines.pipeline(dispatch.program(pass, common.len(), quirks))?,
                bindings: pipelines.bind_group(&dispatch.windows, heap)?,
                table: dispatch.table(header, &arguments),
                workgroups: dispatch.workgroups as u32,
            });
        }
        Ok(())
    }
}
