//! The tensors of one update launch, in the forms that its kernels take.

#![allow(missing_docs, reason = "public only for the expansion of `fuse!`")]

use kernwise::{BoundList, BoundListMut, Chunks, Device, Holds, View, ViewMut, chunks};

use super::param::{GradAccess, ParamKind};
use super::rounding::Dtype;
use super::step_params::ParamViews;

/// The tensors of the parameters of one kind. Other parameters' indices hold empty views, so that
/// each tensor lines up with its values in a `PerTensor`.
pub struct ParamList<'a> {
    pub kind: ParamKind,
    pub weights: BoundListMut<'a, f32>,
    pub grads: GradList<'a>,
    /// The low parts, or `None` where the launch does without.
    pub low: Option<BoundListMut<'a, i32>>,
    /// One for each of the rule's moments and factors.
    pub moments: Vec<MomentList<'a>>,
}

pub enum GradList<'a> {
    ReadOnly(BoundList<'a, f32>),
    Writable(BoundListMut<'a, f32>),
    Zeroed(BoundListMut<'a, f32>),
}

/// One moment of each tensor. It has no lists if it is not bound.
#[derive(Default)]
pub struct MomentList<'a> {
    pub(super) floats: Option<BoundListMut<'a, f32>>,
    pub(super) codes: Option<BoundListMut<'a, u32>>,
    pub(super) scales: Option<BoundListMut<'a, u32>>,
    /// Whether the present settings do without it, although it is bound.
    pub(super) is_idle: bool,
}

type Lent<'l, 'a, V> = Option<&'l mut BoundListMut<'a, V>>;

impl<'a> MomentList<'a> {
    /// A moment that is not quantized.
    pub fn values(&mut self) -> Lent<'_, 'a, f32> {
        self.floats.as_mut().filter(|_| !self.is_idle)
    }
}

/// A moment of a quantized parameter, whose elements a kernel takes as `V`s.
pub trait InBlocks<'a, V> {
    /// The elements and their scales.
    fn lists(&mut self) -> (Lent<'_, 'a, V>, Lent<'_, 'a, u32>);
}

impl<'a> InBlocks<'a, u32> for MomentList<'a> {
    fn lists(&mut self) -> (Lent<'_, 'a, u32>, Lent<'_, 'a, u32>) {
        self.codes.as_mut().zip(self.scales.as_mut()).filter(|_| !self.is_idle).unzip()
    }
}

impl<'a> InBlocks<'a, f32> for MomentList<'a> {
    fn lists(&mut self) -> (Lent<'_, 'a, f32>, Lent<'_, 'a, u32>) {
        (self.values(), None)
    }
}

pub fn in_chunks<T>(list: Option<T>, len: usize) -> Option<Chunks<T>> {
    list.map(|list| chunks(list, len))
}

impl<'a> GradList<'a> {
    pub fn as_input(&self) -> &BoundList<'_, f32> {
        match self {
            Self::ReadOnly(list) => list,
            Self::Writable(list) | Self::Zeroed(list) => list.as_list(),
        }
    }

    /// The list in the first place if a step leaves it as it is, and otherwise in the second.
    pub fn kept_and_zeroed(&mut self) -> (Option<&BoundList<'_, f32>>, Lent<'_, 'a, f32>) {
        match self {
            Self::Zeroed(list) => (None, Some(list)),
            kept => (Some(kept.as_input()), None),
        }
    }
}

impl<'a> ParamList<'a> {
    /// Binds the weights and gradients, with no state yet.
    pub(super) fn new(views: ParamViews<'a>) -> Self {
        let ParamViews { kind, mut weights, grads, grads_mut } = views;
        // The update kernel rounds to bf16 itself.
        if kind.dtype == Dtype::Bf16 {
            weights.iter_mut().for_each(ViewMut::truncate_bf16);
        }
        let grads = match kind.access {
            GradAccess::ReadOnly => GradList::ReadOnly(grads.into()),
            GradAccess::Writable => GradList::Writable(grads_mut.into()),
            GradAccess::Zeroed => GradList::Zeroed(grads_mut.into()),
        };
        Self { kind, weights: weights.into(), grads, low: None, moments: Vec::new() }
    }

    /// The list with only the tensors that are `kept`.
    pub(super) fn part<'p>(&'p mut self, kept: &[bool], device: &'p Device) -> ParamList<'p> {
        fn part<'p, V: Holds<V>>(
            list: &'p mut BoundListMut<V>,
            kept: &[bool],
            device: &'p Device,
        ) -> BoundListMut<'p, V> {
            let views = list.iter_mut().zip(kept);
            views
                .map(|(view, &is_kept)| if is_kept { view } else { ViewMut::empty(device) })
                .collect()
        }

        let grads = match &mut self.grads {
            GradList::Zeroed(list) => GradList::Zeroed(part(list, kept, device)),
            others => {
                let all = others.as_input();
                let view = |at| all.get(at).filter(|_| kept[at]).unwrap_or(View::empty(device));
                GradList::ReadOnly((0..kept.len()).map(view).collect())
            }
        };
        let moments = self.moments.iter_mut().map(|moment| MomentList {
            floats: moment.floats.as_mut().map(|list| part(list, kept, device)),
            codes: moment.codes.as_mut().map(|list| part(list, kept, device)),
            scales: moment.scales.as_mut().map(|list| part(list, kept, device)),
            is_idle: moment.is_idle,
        });
        ParamList {
            kind: self.kind,
            weights: part(&mut self.weights, kept, device),
            grads,
            low: self.low.as_mut().map(|list| part(list, kept, device)),
            moments: moments.collect(),
        }
    }
}
