//! Turns a plan into commands. All that can fail is done before any is recorded.

use super::schedule::{Pass, Piece, too_large};
use super::script::Command;
use super::source::Quirks;
use super::{Resources, Wgpu};
use crate::Result;
use crate::backend::gpu::{self, Variant, Variants};
use crate::backend::{Contents, lock};
use crate::memory::{Allocation, Region};
use crate::plan::{Operand, Plan};
use crate::storage::Format;

/// Each window is another case in every load, so a dispatch takes more only if one tensor must.
const USUAL_WINDOWS: usize = 7;
/// A caller's tensors may each have a buffer, and then dispatches cost more than cases do.
const WINDOWS_FOR_LOANS: usize = 31;

struct Launcher<'a> {
    backend: &'a Wgpu,
    plan: &'a Plan<'a>,
    commands: Vec<Command>,
    /// Totals on their way to the next pass. They must stay allocated until all is recorded.
    scratch: Vec<Allocation>,
}

pub fn run(backend: &Wgpu, plan: &Plan) -> Result<()> {
    let mut launcher = Launcher { backend, plan, commands: Vec::new(), scratch: Vec::new() };
    let (variants, streams) = (Variants::of_plan(plan), plan.streams().collect());
    launcher.pass(&Pass { variants, streams, lens: plan.lens() })?;
    let mut recorder = lock(&backend.recorder);
    launcher.commands.into_iter().try_for_each(|command| recorder.dispatch(command))
}

impl Launcher<'_> {
    /// Prepares a pass, and then the passes that combine its chunks' totals.
    fn pass(&mut self, pass: &Pass) -> Result<()> {
        let pieces = pass.pieces(self.backend.limits)?;
        let Some(reduce) = self.plan.reduction() else { return self.prepare(pass, &pieces, None) };

        let mut counts = vec![0; reduce.out.len()];
        for piece in &pieces {
            counts[if reduce.each { piece.tensor } else { 0 }] += piece.chunks;
        }
        if counts.iter().all(|&count| count == 1) {
            return self.prepare(pass, &pieces, Some(reduce.out));
        }
        let (device, format) = (self.plan.device(), reduce.out.format());
        let totals = Allocation::new(device, format, counts.iter().sum(), Contents::Any)?;
        self.prepare(pass, &pieces, Some(totals.region()))?;

        let lists = counts.iter().scan(0, |start, &count| {
            *start += count;
            Some(totals.region().part(*start - count, count))
        });
        let lists: Vec<_> = lists.collect();
        self.pass(&Pass {
            variants: Variants::only(pass.variants.all[0].merger()),
            streams: vec![&lists],
            lens: &counts,
        })?;
        self.scratch.push(totals);
        Ok(())
    }

    fn prepare(&mut self, pass: &Pass, pieces: &[Piece], totals: Option<Region>) -> Result<()> {
        let limits = self.backend.limits;
        let per_tensor = self.plan.operands().iter().filter_map(|operand| match operand {
            Operand::PerTensor(values) => Some(*values),
            _ => None,
        });
        if per_tensor.chain(totals).any(|region| limits.within_window(region) < region.len()) {
            return Err(too_large("the list is"));
        }

        let mut common = Vec::new();
        let mut locate = |address| limits.place(address, &mut common);
        let alarm = self.backend.loop_alarm.as_ref().map(|alarm| alarm.address);
        let places =
            [totals.map(|totals| totals.address()), alarm].map(|at| at.map_or([0; 2], &mut locate));
        let mut arguments = Vec::new();
        if !pass.variants.all[0].merges {
            gpu::arguments(self.plan, &mut arguments, |region| locate(region.address()));
        }
        let usual = if self.plan.has_loans() { WINDOWS_FOR_LOANS } else { USUAL_WINDOWS };
        let dispatches = pass.dispatches(pieces, &common, arguments.len(), limits, usual)?;
        let mut streams = pass.variants.all.iter().flat_map(Variant::streams);
        let has_f16 = streams.any(|stream| stream.format == Format::F16);
        let quirks = Quirks {
            is_software: limits.is_software,
            workgroup_bytes: limits.workgroup_bytes,
            rations_loops: alarm.is_some(),
            converts_f16: has_f16 && self.backend.converts_f16(),
        };

        let Resources { heap, pipelines } = &mut *lock(&self.backend.resources);
        for dispatch in dispatches {
            self.commands.push(Command {
                pipeline: pipelines.pipeline(dispatch.program(pass, common.len(), quirks))?,
                bindings: pipelines.bind_group(&dispatch.windows, heap)?,
                table: dispatch.table(places, &arguments),
                workgroups: dispatch.workgroups as u32,
            });
        }
        Ok(())
    }
}
