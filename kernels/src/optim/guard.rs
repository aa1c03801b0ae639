//! The decision, made on the device, of whether to take a step and how far to clip it.

use kernwise::kernel;

use crate::clip::clip_factor;
use crate::norm::{Squares, root};

#[kernel]
#[derive(Clone, Copy, Default)]
pub struct Verdict {
    pub norm: f32,
    /// What each gradient is multiplied by.
    pub factor: f32,
    pub skip: bool,
}

/// With no guard, `squares` is zero and `max_norm` infinite, which lets every step through.
#[kernel]
pub(super) fn judge(squares: Squares, max_norm: f32) -> Verdict {
    let norm = root(squares);
    Verdict { norm, factor: clip_factor(norm, max_norm), skip: !norm.is_finite() }
}
