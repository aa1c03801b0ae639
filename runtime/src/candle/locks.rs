//! Holds candle's own locks on a launch's tensors while it uses them.
//!
//! The CPU goes through a list tensor by tensor, as candle's own in-place operations would. With
//! many write locks at once, it could deadlock with a thread that reads two of them.

use std::cell::Cell;

use candle_core::{CpuStorage, InplaceOp1, Layout, Tensor};

use super::failure;
use super::storage::{self, Extent};
use crate::memory::Loan;
use crate::plan::{Operand, Plan, role};
use crate::{Error, Result};

pub(crate) struct Lender {
    tensor: Tensor,
    /// The same for all tensors that share a lock.
    storage: usize,
    extent: Extent,
}

fn moved() -> Error {
    Error::invalid("a tensor's storage has been replaced since it was borrowed; borrow it again")
}

impl Lender {
    pub(super) fn new(tensor: &Tensor) -> Result<Self> {
        let (storage, _) = tensor.storage_and_layout();
        let (extent, _) = storage::extent(&storage).ok_or_else(moved)?;
        Ok(Self { tensor: tensor.clone(), storage: std::ptr::from_ref(&*storage).addr(), extent })
    }

    pub(super) fn address_of(&self, offset: usize, bytes: usize) -> Result<u64> {
        let (start, size) = self.extent;
        if bytes > 0 && offset.saturating_add(bytes) > size {
            return Err(Error::invalid("a tensor's shape reaches beyond its storage"));
        }
        Ok(start + offset as u64)
    }
}

/// The lenders of some of a plan's tensors, each once, with whether it is written. They are in one
/// order, so that two launches cannot deadlock.
fn lenders<'a>(
    plan: &Plan<'a>,
    tensors: std::ops::Range<usize>,
) -> Result<Vec<(&'a Lender, bool)>> {
    let mut lenders = Vec::new();
    for (index, operand) in plan.operands().iter().enumerate() {
        let Operand::Stream(regions) = operand else { continue };
        let writes = role(plan.kernel().def(), index).1.writes();
        for region in regions[tensors.clone()].iter().filter(|region| region.len() > 0) {
            if let Some(Loan::Candle(lender)) = region.loan() {
                lenders.push((lender, writes));
            }
        }
    }
    lenders.sort_unstable_by_key(|(lender, writes)| (lender.storage, !writes));
    lenders.dedup_by_key(|(lender, _)| (lender.storage, lender.extent));
    let is_torn = lenders.windows(2).any(|pair| pair[0].0.storage == pair[1].0.storage);
    if is_torn { Err(moved()) } else { Ok(lenders) }
}

/// Runs `work` with the locks for one of a plan's tensors on the CPU.
pub(crate) fn on_cpu(plan: &Plan, tensor: usize, work: &mut dyn FnMut()) -> Result<()> {
    nest(&lenders(plan, tensor..tensor + 1)?, work)
}

/// Runs `launch` with read locks, which is enough where a stream orders the work.
#[cfg(feature = "candle-cuda")]
pub(crate) fn on_cuda(plan: &Plan, launch: impl FnOnce() -> Result<()>) -> Result<()> {
    let lenders = lenders(plan, 0..plan.lens().len())?;
    let is_tracked = plan.device().cuda_stream()?.context().is_managing_stream_synchronization();
    // A launch that waits for a write lock would block another's readers, so they take turns.
    static TURNS: std::sync::Mutex<()> = std::sync::Mutex::new(());
    let _turn = is_tracked.then(|| crate::backend::lock(&TURNS));
    let written = lenders.iter().filter(|(_, writes)| *writes && is_tracked);
    let note =
        || written.clone().try_for_each(|(it, _)| it.tensor.inplace_op1(&storage::NoteWrite));
    note().map_err(failure)?;
    reading(&lenders, launch)?;
    note().map_err(failure)
}

fn reading(lenders: &[(&Lender, bool)], work: impl FnOnce() -> Result<()>) -> Result<()> {
    let guards: Vec<_> = lenders.iter().map(|(it, _)| it.tensor.storage_and_layout().0).collect();
    let uses = guards.iter().zip(lenders).map(|(storage, (lender, _))| {
        storage::extent(storage).filter(|(extent, _)| *extent == lender.extent).ok_or_else(moved)
    });
    let _uses = uses.collect::<Result<Vec<_>>>()?;
    work()
}

/// candle gives a write lock only to a callback, so the rest are taken inside that.
fn nest(lenders: &[(&Lender, bool)], work: &mut dyn FnMut()) -> Result<()> {
    let (read, rest) = lenders.split_at(lenders.iter().take_while(|(_, writes)| !writes).count());
    reading(read, || {
        let Some(((lender, _), rest)) = rest.split_first() else {
            work();
            return Ok(());
        };
        let mut outcome = Err(moved());
        let mut inside = |storage: &mut CpuStorage| {
            if storage::writable_extent(storage) == Some(lender.extent) {
                outcome = nest(rest, work);
            }
        };
        lender.tensor.inplace_op1(&Callback(Cell::new(Some(&mut inside)))).map_err(failure)?;
        outcome
    })
}

type Inside<'a> = &'a mut dyn FnMut(&mut CpuStorage);

struct Callback<'a>(Cell<Option<Inside<'a>>>);

impl InplaceOp1 for Callback<'_> {
    fn name(&self) -> &'static str {
        "kernwise"
    }

    fn cpu_fwd(&self, storage: &mut CpuStorage, _: &Layout) -> candle_core::Result<()> {
        self.0.take().into_iter().for_each(|inside| inside(storage));
        Ok(())
    }
}
