//! The const data that describes a *row kernel*, which is one that takes slices.

use std::fmt;

use super::{Access, Def, TypeLayout};

#[derive(Clone, Copy)]
pub struct RowDef {
    /// One for each parameter.
    pub slices: &'static [Option<SliceDef>],
    /// The loops that the runtime writes. The kernel's text calls each as `kw_loop` and its index.
    pub parallel: &'static [LoopDef],
    /// Likewise the type that each `kw_broadcast` passes from a group's first thread to the others.
    pub broadcasts: &'static [TypeLayout],
    pub loops: &'static [Loop],
    /// Takes a length for each parameter. Returns 0, or one more than an index into `faults`.
    pub check: fn(&[u32]) -> u32,
    pub faults: &'static [LengthFault],
}

pub struct SliceDef {
    /// A slice whose access is `Write` is overwritten in full only if none of these is shorter.
    pub filled_by: &'static [usize],
    /// Whether it is read after it may have been written.
    pub is_read_back: bool,
    /// Whether it is used other than as one of a loop's `items`.
    pub is_indexed: bool,
    /// Whether rows may share it, to sum what each would have left there. It is then either written
    /// by one loop's `items` on every path, or only added to.
    pub is_summable: bool,
}

/// A parallel loop. The kernel's text has a `kw_turn` and a `kw_merge` with its index.
#[derive(Clone, Copy)]
pub struct LoopDef {
    /// The slices whose least length is its count, if it is that. Such a loop is a *sweep*.
    pub bounds: &'static [usize],
    /// The slices whose item at the turn's own position `kw_turn` takes, and how it uses that.
    pub items: &'static [(usize, Access)],
    /// Whether a turn writes to a slice in any other way.
    pub stores: bool,
    pub captures: TypeLayout,
    pub totals: TypeLayout,
    pub has_totals: bool,
    /// The products in a turn of a derivative, in which zero times anything is zero. `kw_turn` can leave
    /// out the guards for that, and then gives either the same values or a NaN.
    pub guards: usize,
}

impl LoopDef {
    /// The slices whose items or lengths it takes.
    pub(crate) fn slices(&self) -> impl Iterator<Item = usize> {
        self.items.iter().map(|(slice, _)| *slice).chain(self.bounds.iter().copied())
    }
}

/// A check of lengths that the kernel would fail in every row.
pub struct LengthFault {
    /// The slice that a loop would run beyond. `None` for an assertion or a range.
    pub short_slice: Option<usize>,
    pub place: SourceLine,
}

#[derive(Clone, Copy, Debug)]
pub struct SourceLine {
    pub file: &'static str,
    pub line: u32,
}

impl fmt::Display for SourceLine {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}:{}", self.file, self.line)
    }
}

/// One of a kernel's loops over slices, as its `loops()` lists them. An iterator chain is a loop too.
///
/// ```
/// #[kernwise::kernel]
/// fn running_share(y: &mut [f32], x: &[f32]) {
///     let (total, mut so_far) = (x.iter().sum::<f32>(), 0.0);
///     for (y, x) in y.iter_mut().zip(x) {
///         so_far += x;
///         *y = so_far / total;
///     }
/// }
///
/// let [sum, scan] = running_share::loops() else { unreachable!() };
/// assert!(sum.is_parallel() && !scan.is_parallel());
/// assert!(scan.to_string().contains("`so_far` carries"));
/// ```
#[derive(Clone, Copy, Debug)]
pub struct Loop {
    place: SourceLine,
    reason: Option<&'static str>,
}

impl Loop {
    #[doc(hidden)]
    pub const fn __new(place: SourceLine, reason: Option<&'static str>) -> Self {
        Self { place, reason }
    }

    /// Whether a GPU shares its turns among threads, and the CPU among vector lanes.
    pub fn is_parallel(&self) -> bool {
        self.reason.is_none()
    }
}

/// Where the loop is, whether it is parallel, and why not.
impl fmt::Display for Loop {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.reason {
            None => write!(f, "the loop at {} is parallel", self.place),
            Some(reason) => write!(f, "the loop at {} is serial, since {reason}", self.place),
        }
    }
}

/// A generic kernel's instances all have the same loops.
pub fn loops(instances: &[&'static Def]) -> &'static [Loop] {
    instances[0].rows.map_or(&[], |rows| rows.loops)
}
