//! What a back end keeps between the runs of a launch on bound lists.

use std::any::Any;
use std::sync::Mutex;

use super::{Device, Plan};
use crate::base::lock;
use crate::kernel::Combiner;

/// A back end's programs and tables for one kernel on the same lists, apart for each reduction. The
/// other operands keep their kinds from run to run, but their values and addresses may change.
pub(crate) struct Prepared {
    states: Mutex<Vec<(ReductionKey, Box<dyn Any + Send>)>>,
    /// Declared last, so that the states free their memory while it is still open.
    _device: Device,
}

/// A combiner's identity is part of its key, so a caller can make any number of them.
const MOST_STATES: usize = 8;

impl Prepared {
    pub fn new(device: &Device) -> Self {
        Self { states: Mutex::default(), _device: device.clone() }
    }
}

/// A reduction's combiner, and whether it has a result for each tensor.
type ReductionKey = Option<(Combiner, bool)>;

impl Plan<'_> {
    /// Calls `work` with the state that it left after the last run of this launch, which is the
    /// default on the first run. Returns `None` if the launch is not on bound lists.
    pub fn with_prepared<T: Any + Default + Send, R>(
        &self,
        work: impl FnOnce(&mut T) -> R,
    ) -> Option<R> {
        let mut states = lock(&self.prepared?.states);
        let key = self.reduction().map(|it| (it.combiner.clone(), it.each));
        let index = states.iter().position(|(known, _)| *known == key).unwrap_or_else(|| {
            states.truncate(MOST_STATES - 1);
            states.push((key, Box::<T>::default()));
            states.len() - 1
        });
        states[index].1.downcast_mut().map(work)
    }
}
