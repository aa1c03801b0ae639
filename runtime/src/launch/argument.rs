//! What a launch takes for each parameter.

use super::BoundRegions;
use crate::base::{Holds, Layout, Value, words_of};
use crate::device::Region;

/// An argument for a parameter that a kernel takes by value, as a `V`.
///
/// | argument | each element sees |
/// | --- | --- |
/// | `&buffer`, a view, or a list of them (see [`Tensors`](crate::Tensors)) | its own value |
/// | a [`Shaped`](crate::Shaped) view | its own value, broadcast |
/// | a `V`, such as `2.0` | that value |
/// | `&`[`Scalar`](crate::Scalar) | that value, which stays on the device |
/// | `&`[`PerTensor`](crate::PerTensor) | its tensor's value |
/// | [`Index`] | its position in its tensor |
/// | [`Unused`], or the `None` of an `Option` of these | zero |
///
/// A `&[V]` parameter takes a row: a tensor's last axis, or one of its [`chunks`](crate::chunks).
#[diagnostic::on_unimplemented(
    message = "`{Self}` cannot be passed to a kernel's `{V}` parameter",
    label = "not an input of `{V}`",
    note = "pass a `{V}`, or a `&Buffer`, view, list, `&Scalar` or `&PerTensor` that holds `{V}`s"
)]
pub trait Input<V> {
    #[doc(hidden)]
    fn input(&self) -> Argument<'_>;
}

/// An argument for a parameter that a kernel takes as `&mut V`, or for the results of `map_into`.
///
/// That is `&mut buffer`, a mutable view or a list of them (see [`TensorsMut`](crate::TensorsMut)),
/// or a [`ShapedMut`](crate::ShapedMut).
/// In a launch without tensors it is a `&mut` [`PerTensor`](crate::PerTensor), and in one without
/// those either, a `&mut` [`Scalar`](crate::Scalar). It may also be [`Unused`], or an `Option`.
#[diagnostic::on_unimplemented(
    message = "`{Self}` cannot be passed to a kernel's `&mut {V}` parameter",
    label = "not an output of `{V}`",
    note = "pass a `&mut Buffer`, mutable view, list, `&mut Scalar` or `&mut PerTensor` that holds `{V}`s"
)]
pub trait Output<V> {
    #[doc(hidden)]
    fn output(&mut self) -> Argument<'_>;
}

/// Gives a `u32`, `u64` or `usize` parameter each element's position in its tensor or view, from 0.
/// With shapes, it counts the positions of the whole launch in row-major order.
#[derive(Clone, Copy, Debug)]
pub struct Index;

/// Gives a `u32` parameter the low 32 bits of the [`Index`], however long the tensor is. That suits
/// a hash, and is faster than a 64-bit index.
#[derive(Clone, Copy, Debug)]
pub struct WrappingIndex;

/// Stands in for a tensor that a launch does without: it reads as zero, and what the kernel writes
/// to it is dropped. It costs no memory traffic. `None` does the same, for a choice at run time.
///
/// For a short slice that a kernel writes and then reads, it is scratch that lasts for one row.
#[derive(Clone, Copy, Debug)]
pub struct Unused;

/// An argument with its type erased.
pub struct Argument<'a> {
    pub(crate) kind: ArgumentKind<'a>,
    /// Whether a launch may write to it. Only those made by an [`Output`] are.
    pub(crate) is_exclusive: bool,
}

/// A list's tensors. A single one needs no allocation, and a slice of views no copy.
pub(crate) enum Regions<'a> {
    One(Region<'a>),
    Many(Vec<Region<'a>>),
    Slice(&'a [Region<'a>]),
    Bound(&'a BoundRegions<'a>),
}

impl<'a> Argument<'a> {
    pub(crate) fn new(kind: ArgumentKind<'a>) -> Self {
        Self { kind, is_exclusive: false }
    }

    /// Allows writes. The caller owns the memory, borrows it mutably, or holds its [`Borrow`](crate::device::Borrow).
    pub(crate) fn exclusive(self) -> Self {
        Self { is_exclusive: true, ..self }
    }

    pub(crate) fn of_tensors(mut regions: impl Iterator<Item = Region<'a>>) -> Self {
        let only = (regions.size_hint() == (1, Some(1))).then(|| regions.next()).flatten();
        Self::new(ArgumentKind::Tensors(
            only.map_or_else(|| Regions::Many(regions.collect()), Regions::One),
        ))
    }

    /// Cuts its tensors into rows of `len`.
    pub(crate) fn in_chunks(self, len: usize) -> Self {
        match self.kind {
            ArgumentKind::Tensors(regions) => {
                Self { kind: ArgumentKind::Chunks(regions, len), ..self }
            }
            _ => self,
        }
    }

    pub(crate) fn of_bound(list: &'a BoundRegions<'a>) -> Self {
        Self::new(ArgumentKind::Tensors(Regions::Bound(list)))
    }

    pub(crate) fn of_list(regions: &'a [Region<'a>]) -> Self {
        Self::new(ArgumentKind::Tensors(Regions::Slice(regions)))
    }
}

pub(crate) enum ArgumentKind<'a> {
    /// A single tensor is a list of one.
    Tensors(Regions<'a>),
    Shaped(Region<'a>, &'a Layout),
    /// Tensors that are cut into rows of this length.
    Chunks(Regions<'a>, usize),
    PerTensor(Region<'a>),
    Scalar(Region<'a>),
    Host(Vec<u32>),
    Index {
        may_wrap: bool,
    },
    Unused,
}

impl ArgumentKind<'_> {
    pub fn regions(&self) -> &[Region<'_>] {
        match self {
            Self::Tensors(list) | Self::Chunks(list, _) => match list {
                Regions::One(region) => std::slice::from_ref(region),
                Regions::Many(regions) => regions,
                Regions::Slice(regions) => regions,
                Regions::Bound(list) => &list.regions,
            },
            Self::Shaped(region, _) | Self::PerTensor(region) | Self::Scalar(region) => {
                std::slice::from_ref(region)
            }
            Self::Host(_) | Self::Index { .. } | Self::Unused => &[],
        }
    }

    pub fn bound(&self) -> Option<&BoundRegions<'_>> {
        match self {
            Self::Tensors(Regions::Bound(list)) | Self::Chunks(Regions::Bound(list), _) => {
                Some(list)
            }
            _ => None,
        }
    }

    pub fn chunk_len(&self) -> Option<usize> {
        if let Self::Chunks(_, len) = self { Some(*len) } else { None }
    }

    pub fn is_shaped(&self) -> bool {
        matches!(self, Self::Shaped(..))
    }
}

#[diagnostic::do_not_recommend]
impl<V: Value> Input<V> for V {
    fn input(&self) -> Argument<'_> {
        Argument::new(ArgumentKind::Host(words_of(*self)))
    }
}

#[diagnostic::do_not_recommend]
impl<V: Holds<V>> Input<V> for Unused {
    fn input(&self) -> Argument<'_> {
        Argument::new(ArgumentKind::Unused)
    }
}

#[diagnostic::do_not_recommend]
impl<V: Holds<V>> Output<V> for Unused {
    fn output(&mut self) -> Argument<'_> {
        Argument::new(ArgumentKind::Unused)
    }
}

#[diagnostic::do_not_recommend]
impl<V: Holds<V>, T: Input<V>> Input<V> for Option<T> {
    fn input(&self) -> Argument<'_> {
        self.as_ref().map_or(Argument::new(ArgumentKind::Unused), T::input)
    }
}

#[diagnostic::do_not_recommend]
impl<V: Holds<V>, T: Output<V>> Output<V> for Option<T> {
    fn output(&mut self) -> Argument<'_> {
        self.as_mut().map_or(Argument::new(ArgumentKind::Unused), T::output)
    }
}

macro_rules! indices {
    ($($ty:ty)*) => {$(
        #[diagnostic::do_not_recommend]
        impl Input<$ty> for Index {
            fn input(&self) -> Argument<'_> {
                Argument::new(ArgumentKind::Index { may_wrap: false })
            }
        }
    )*};
}

indices!(u32 u64 usize);

#[diagnostic::do_not_recommend]
impl Input<u32> for WrappingIndex {
    fn input(&self) -> Argument<'_> {
        Argument::new(ArgumentKind::Index { may_wrap: true })
    }
}
