//! Lists that cannot change, so that a launch on them is checked and prepared only once.

use std::collections::VecDeque;
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, Mutex};

use super::ArgumentKind;
use super::check::NamedArgument;
use crate::backend;
use crate::base::lock;
use crate::device::{IndexSpace, Prepared, Region, Rows, Summary};
use crate::kernel::Entry;

/// The launches that one list remembers. Each may hold a table on the device.
const MOST_LAUNCHES: usize = 16;

/// A `BoundList` or `BoundListMut` with its type erased.
pub(crate) struct BoundRegions<'a> {
    pub regions: Vec<Region<'a>>,
    pub(super) lens: Vec<usize>,
    pub(super) summary: Summary<'a>,
    /// No other list has it, even after this one is dropped. Newer lists have greater ones.
    id: u64,
    /// The most recently used comes first.
    launches: Mutex<VecDeque<CheckedLaunch>>,
}

struct CheckedLaunch {
    kernel: Entry,
    arguments: Vec<ArgumentKey>,
    known: Arc<KnownLaunch>,
}

/// What the first run of a launch worked out.
pub(super) struct KnownLaunch {
    pub prepared: Prepared,
    /// For a launch in chunks, its space, its slices, and the number of rows in each tensor.
    pub chunks: Option<(IndexSpace, Rows, Arc<[usize]>)>,
}

/// All that the checks of the lists, or a back end's program and tables, depend on in an argument.
#[derive(Clone, Copy, PartialEq, Eq)]
enum ArgumentKey {
    List { id: u64, chunk_len: Option<usize> },
    PerTensor,
    Scalar,
    Host,
    Index { may_wrap: bool },
    Unused,
}

fn key(arg: &NamedArgument) -> Option<ArgumentKey> {
    Some(match *arg.kind {
        ArgumentKind::Tensors(_) | ArgumentKind::Shaped(..) | ArgumentKind::Chunks(..) => {
            ArgumentKey::List { id: arg.kind.bound()?.id, chunk_len: arg.kind.chunk_len() }
        }
        ArgumentKind::PerTensor(_) => ArgumentKey::PerTensor,
        ArgumentKind::Scalar(value) if value.device() != backend::host() => ArgumentKey::Scalar,
        ArgumentKind::Scalar(_) | ArgumentKind::Host(_) => ArgumentKey::Host,
        ArgumentKind::Index { may_wrap } => ArgumentKey::Index { may_wrap },
        ArgumentKind::Unused => ArgumentKey::Unused,
    })
}

impl<'a> BoundRegions<'a> {
    pub fn new(regions: Vec<Region<'a>>) -> Self {
        static NEXT_ID: AtomicU64 = AtomicU64::new(0);

        let mut lens = vec![0; regions.len()];
        let summary = Summary::visiting(&regions, |index, region| lens[index] = region.len());
        let id = NEXT_ID.fetch_add(1, Ordering::Relaxed);
        Self { regions, lens, summary, id, launches: Mutex::default() }
    }

    /// The list that remembers launches on these arguments, if all their tensors are in bound
    /// lists. It is the newest, which is usually the first to be dropped.
    pub(super) fn newest(args: &[NamedArgument<'a>]) -> Option<&'a Self> {
        let newest = args.iter().filter_map(|arg| arg.kind.bound()).max_by_key(|list| list.id)?;
        // A single tensor has no table, and checking it costs less than remembering it would.
        (newest.lens.len() > 1 && args.iter().all(|arg| key(arg).is_some())).then_some(newest)
    }

    /// The launch's state, if it has passed its checks before.
    pub(super) fn find(&self, kernel: Entry, args: &[NamedArgument]) -> Option<Arc<KnownLaunch>> {
        let mut launches = lock(&self.launches);
        // The keys' number counts too: `map_into` has one more than the same kernel's `reduce`.
        let keys = args.iter().filter_map(key);
        let index = launches.iter().position(|launch| {
            launch.kernel == kernel && launch.arguments.iter().copied().eq(keys.clone())
        })?;
        let launch = launches.remove(index)?;
        let known = launch.known.clone();
        launches.push_front(launch);
        Some(known)
    }

    /// Records that a launch has passed its checks.
    pub(super) fn insert(
        &self,
        kernel: Entry,
        args: &[NamedArgument],
        known: KnownLaunch,
    ) -> Arc<KnownLaunch> {
        let (arguments, known) = (args.iter().filter_map(key).collect(), Arc::new(known));
        let mut launches = lock(&self.launches);
        launches.push_front(CheckedLaunch { kernel, arguments, known: known.clone() });
        launches.truncate(MOST_LAUNCHES);
        known
    }
}
