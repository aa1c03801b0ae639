//! What a back end keeps between the runs of a launch on bound lists.

use std::any::Any;
use std::sync::Mutex;

use super::Plan;
use crate::base::lock;
use crate::kernel::Combiner;

/// The states of one kernel on the same lists. Its other operands keep their kinds from run to run,
/// but their values and addresses may change.
#[derive(Default)]
pub(crate) struct Prepared(Mutex<Vec<(ReductionKey, Box<dyn Any + Send>)>>);

/// A reduction's combiner, and whether it has a result for each tensor.
type ReductionKey = Option<(Combiner, bool)>;

impl Plan<'_> {
    /// Calls `work` with the state that it left after the last run of this launch, which is the
    /// default on the first run. Returns `None` if the launch is not on bound lists.
    pub fn with_prepared<T: Any + Default + Send, R>(
        &self,
        work: impl FnOnce(&mut T) -> R,
    ) -> Option<R> {
        let mut states = lock(&self.prepared?.0);
        let key = self.reduction().map(|it| (it.combiner.clone(), it.each));
        let index = states.iter().position(|(known, _)| *known == key).unwrap_or_else(|| {
            states.push((key, Box::<T>::default()));
            states.len() - 1
        });
        states[index].1.downcast_mut().map(work)
    }
}
