//! Holds candle's own locks on a launch's tensors, for as long as the launch takes.
//!
//! That makes a borrowed tensor as safe to use from other threads as any of candle's. candle gives
//! a write lock only to a callback, so the callbacks for a list are nested.

use std::thread;

use candle_core::{CpuStorage, InplaceOp1, Layout, Tensor};

use super::storage::{self, Extent};
use crate::backend::lock;
use crate::memory::Loan;
use crate::plan::{Operand, Plan, role};
use crate::{Device, Error, ErrorKind, Result};

/// Deeper nesting gets a thread with a stack to match.
const SHALLOW: usize = 32;
/// Well above what one callback takes in a debug build.
const FRAME_BYTES: usize = 32 << 10;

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

pub(crate) fn run_locked(plan: &Plan) -> Result<()> {
    // The GPU's work is ordered by its stream, so there a read lock is enough.
    let is_cpu = plan.device() == Device::cpu();
    let mut lenders = Vec::new();
    for (index, operand) in plan.operands().iter().enumerate() {
        let Operand::Stream(regions) = operand else { continue };
        let writes = is_cpu && role(plan.kernel().def(), index).1.writes();
        for region in regions.iter().filter(|region| region.len() > 0) {
            if let Some(Loan::Candle(lender)) = region.loan() {
                lenders.push((lender, writes));
            }
        }
    }
    // Each storage is locked once, and in one order, so that two launches cannot deadlock.
    lenders.sort_unstable_by_key(|(lender, writes)| (lender.storage, !writes));
    lenders.dedup_by_key(|(lender, _)| (lender.storage, lender.extent));
    if lenders.windows(2).any(|pair| pair[0].0.storage == pair[1].0.storage) {
        return Err(moved());
    }

    let depth = lenders.iter().filter(|(_, writes)| *writes).count();
    if depth <= SHALLOW {
        return nest(&lenders, plan);
    }
    thread::scope(|scope| {
        let thread = thread::Builder::new().stack_size((depth + 64) * FRAME_BYTES);
        let thread = thread.spawn_scoped(scope, || nest(&lenders, plan)).map_err(|error| {
            Error::new(
                ErrorKind::OutOfMemory,
                format!("no thread to lock {depth} tensors: {error}"),
            )
        })?;
        thread.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic))
    })
}

/// Takes the read locks up to the next write lock, and goes on inside that.
fn nest(lenders: &[(&Lender, bool)], plan: &Plan) -> Result<()> {
    let (read, rest) = lenders.split_at(lenders.iter().take_while(|(_, writes)| !writes).count());
    let guards: Vec<_> = read.iter().map(|(it, _)| it.tensor.storage_and_layout().0).collect();
    let uses = guards.iter().zip(read).map(|(storage, (lender, _))| {
        storage::extent(storage).filter(|(extent, _)| *extent == lender.extent).ok_or_else(moved)
    });
    let _uses = uses.collect::<Result<Vec<_>>>()?;
    let Some(((lender, _), rest)) = rest.split_first() else {
        return plan.device().backend().run(plan);
    };
    let inside = Inside { extent: lender.extent, rest, plan, outcome: Ok(()).into() };
    lender.tensor.inplace_op1(&inside).map_err(super::failure)?;
    lock(&inside.outcome).clone()
}

struct Inside<'a> {
    extent: Extent,
    rest: &'a [(&'a Lender, bool)],
    plan: &'a Plan<'a>,
    outcome: std::sync::Mutex<Result<()>>,
}

impl InplaceOp1 for Inside<'_> {
    fn name(&self) -> &'static str {
        "kernwise"
    }

    fn cpu_fwd(&self, storage: &mut CpuStorage, _: &Layout) -> candle_core::Result<()> {
        let is_in_place = storage::writable_extent(storage) == Some(self.extent);
        let outcome = if is_in_place { nest(self.rest, self.plan) } else { Err(moved()) };
        *lock(&self.outcome) = outcome;
        Ok(())
    }
}
