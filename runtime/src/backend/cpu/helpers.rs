//! Parallel work for a thread that holds locks.
//!
//! rayon's own calls wait until the pool has run their tasks, and run other tasks meanwhile. Either
//! deadlocks if a task wants one of the caller's locks. Here the caller does the work itself, and
//! the pool's threads join in if they happen to be free.

use std::any::Any;
use std::panic::{AssertUnwindSafe, catch_unwind, resume_unwind};
use std::sync::{Arc, Mutex, PoisonError, RwLock};

use crate::base::lock;

/// A busy pool is sent no more than about this many tasks from one thread, so its queue is bounded.
const MOST_QUEUED: usize = 256;

struct Job {
    /// A helper holds the read lock while it works. The caller clears it before returning.
    work: RwLock<Option<&'static (dyn Fn() + Sync)>>,
    panic: Mutex<Option<Box<dyn Any + Send>>>,
    /// Its strong count is that of the calling thread's jobs which still have a task in the pool.
    _token: Arc<()>,
}

/// Calls `work` on this thread, and on up to `helpers` of rayon's that come free during that call.
/// It waits only for the calls that have begun.
pub fn run_with_helpers(helpers: usize, work: &(dyn Fn() + Sync)) {
    thread_local!(static TOKEN: Arc<()> = Arc::default());

    let token = TOKEN.try_with(Arc::clone).unwrap_or_default();
    if helpers == 0 || Arc::strong_count(&token) > MOST_QUEUED {
        return work();
    }
    // SAFETY: a helper uses the reference only under the read lock. It is removed below under the
    // write lock, and nothing before that can unwind.
    let erased = unsafe { std::mem::transmute::<&(dyn Fn() + Sync), &(dyn Fn() + Sync)>(work) };
    let job =
        Arc::new(Job { work: RwLock::new(Some(erased)), panic: Mutex::new(None), _token: token });
    job.record_panic(|| {
        job.spawn(helpers);
        work();
    });
    *job.work.write().unwrap_or_else(PoisonError::into_inner) = None;
    if let Some(panic) = lock(&job.panic).take() {
        resume_unwind(panic);
    }
}

impl Job {
    /// Each helper spawns two more, so that no one thread pays for waking them all.
    fn spawn(self: &Arc<Self>, helpers: usize) {
        let Some(others) = helpers.checked_sub(1) else { return };
        let job = self.clone();
        rayon::spawn(move || {
            if let Ok(Some(work)) = job.work.try_read().as_deref() {
                job.spawn(others.div_ceil(2));
                job.spawn(others / 2);
                job.record_panic(work);
            }
        });
    }

    fn record_panic(&self, work: impl FnOnce()) {
        if let Err(panic) = catch_unwind(AssertUnwindSafe(work)) {
            *lock(&self.panic) = Some(panic);
        }
    }
}

#[cfg(test)]
mod tests {
    use std::sync::Barrier;

    use super::*;

    fn pool(threads: usize) -> rayon::ThreadPool {
        rayon::ThreadPoolBuilder::new().num_threads(threads).build().unwrap()
    }

    #[test]
    fn free_threads_all_help_and_their_panics_reach_the_caller() {
        let (pool, together) = (pool(6), Barrier::new(6));
        let outcome = pool.install(|| {
            let caller = std::thread::current().id();
            catch_unwind(|| {
                run_with_helpers(5, &|| {
                    together.wait();
                    assert!(std::thread::current().id() == caller, "from a helper");
                })
            })
        });
        assert_eq!(outcome.unwrap_err().downcast_ref(), Some(&"from a helper"));
    }

    #[test]
    fn a_helper_that_comes_late_does_nothing() {
        let calls = Mutex::new(0);
        pool(1).install(|| {
            (0..1000).for_each(|_| run_with_helpers(3, &|| *lock(&calls) += 1));
            let queued = std::iter::repeat_with(rayon::yield_now);
            let queued = queued.take_while(|it| *it == Some(rayon::Yield::Executed)).count();
            assert!((1..=MOST_QUEUED).contains(&queued));
        });
        assert_eq!(*lock(&calls), 1000);
    }
}
