//! Borrowed tensors with a shape and strides.

use std::fmt;
use std::marker::PhantomData;
use std::ops::RangeBounds;

use super::{Buffer, View, ViewMut};
use crate::base::{Error, Holds, Layout, Result};
use crate::device::{Region, within};
use crate::launch::{Argument, ArgumentKind, Input, Output};

/// A [`View`] with a shape and strides, which a kernel reads in place.
///
/// In a launch that has one, all tensors broadcast by NumPy's rules, and a flat one has one axis.
///
/// ```
/// use kernwise::{Device, Sum, kernel};
///
/// #[kernel]
/// fn add(x: f32, y: f32) -> f32 {
///     x + y
/// }
///
/// let device = Device::best()?;
/// let (x, bias) = (device.upload(&[1.0_f32, 2.0, 3.0, 4.0])?, device.upload(&[10.0_f32, 20.0])?);
/// let transposed = x.shaped(&[2, 2])?.permute(&[1, 0])?;
/// assert_eq!(add::map::<f32>(&transposed, &bias)?.to_vec()?, [11.0, 23.0, 12.0, 24.0]);
/// assert_eq!(add::reduce_axes::<f32>(Sum, &[1], &transposed, 0.0)?.to_vec()?, [4.0, 6.0]);
/// # Ok::<(), kernwise::Error>(())
/// ```
pub struct Shaped<'a, V> {
    region: Region<'a>,
    layout: Layout,
    value: PhantomData<V>,
}

/// Like [`Shaped`], but exclusive, so that a kernel can write to it. No two of its elements meet.
pub struct ShapedMut<'a, V> {
    region: Region<'a>,
    layout: Layout,
    value: PhantomData<V>,
}

macro_rules! shared_methods {
    ($($shaped:ident of $view:ident, is_written: $is_written:literal;)*) => {$(
        impl<'a, V> $view<'a, V> {
            /// All the elements, in row-major order in this shape.
            pub fn shaped(self, shape: &[usize]) -> Result<$shaped<'a, V>> {
                let (layout, len) = (Layout::row_major(shape)?, self.len());
                if layout.span() != len {
                    return Err(Error::invalid(format!(
                        "the shape {shape:?} has {} elements but the tensor has {len}; pass its \
                         own shape, or slice it first",
                        layout.span()
                    )));
                }
                Ok($shaped { region: self.region, layout, value: PhantomData })
            }

            /// The elements at these strides, which count elements. The lowest is the view's first,
            /// so an axis with a negative stride ends there.
            ///
            /// # Errors
            ///
            /// If they reach beyond the view, or for writing if they may reach an element twice.
            pub fn strided(self, shape: &[usize], strides: &[isize]) -> Result<$shaped<'a, V>> {
                let layout = Layout::new(shape, strides)?;
                let region = fitted(self.region, &layout, $is_written)?;
                Ok($shaped { region, layout, value: PhantomData })
            }
        }

        impl<V> $shaped<'_, V> {
            /// The length of each axis.
            pub fn shape(&self) -> &[usize] {
                &self.layout.shape
            }

            /// The distance between neighbours along each axis, in elements.
            pub fn strides(&self) -> &[isize] {
                &self.layout.strides
            }

            /// Puts the axes in this order. `[1, 0]` transposes a matrix.
            pub fn permute(self, axes: &[usize]) -> Result<Self> {
                Ok(Self { layout: self.layout.permuted(axes)?, ..self })
            }

            /// Keeps a range of one axis.
            pub fn narrow(mut self, axis: usize, range: impl RangeBounds<usize>) -> Result<Self> {
                let range = within(range, self.layout.len_of(axis)?).map_err(|error| {
                    error.during(format_args!("narrow axis {axis} of {:?}", self.shape()))
                })?;
                let start = self.layout.restrict(axis, range, 1);
                Ok(Self { region: self.region.part(start, self.layout.span()), ..self })
            }

            /// Keeps every `step`th position of one axis. A negative one goes back from its end.
            pub fn step(mut self, axis: usize, step: isize) -> Result<Self> {
                if step == 0 {
                    return Err(Error::invalid("cannot step by 0; pass 1 to keep every position"));
                }
                let start = self.layout.restrict(axis, 0..self.layout.len_of(axis)?, step);
                Ok(Self { region: self.region.part(start, self.layout.span()), ..self })
            }

            fn argument(&self) -> Argument<'_> {
                Argument::new(ArgumentKind::Shaped(self.region, &self.layout))
            }
        }

        impl<V> fmt::Debug for $shaped<'_, V> {
            fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                f.debug_struct(stringify!($shaped))
                    .field("device", &self.region.device().name())
                    .field("storage", &self.region.format())
                    .field("shape", &self.shape())
                    .field("strides", &self.strides())
                    .finish()
            }
        }
    )*};
}

shared_methods! {
    Shaped of View, is_written: false;
    ShapedMut of ViewMut, is_written: true;
}

/// The part of `region` that `layout` covers.
fn fitted<'a>(region: Region<'a>, layout: &Layout, is_written: bool) -> Result<Region<'a>> {
    let (Layout { shape, strides }, span, len) = (layout, layout.span(), region.len());
    let fault = if span > len {
        format!("reaches {span} elements, and the tensor has {len}; count strides in elements")
    } else if is_written && layout.may_overlap_itself() {
        "may overlap itself, so it cannot be written; give each element its own place".into()
    } else {
        return Ok(region.part(0, span));
    };
    Err(Error::invalid(format!("the shape {shape:?} with the strides {strides:?} {fault}")))
}

impl<V> Clone for Shaped<'_, V> {
    fn clone(&self) -> Self {
        Self { layout: self.layout.clone(), ..*self }
    }
}

impl<V> ShapedMut<'_, V> {
    /// Borrows it again, so that a part can be cut from it and the whole kept.
    pub fn view_mut(&mut self) -> ShapedMut<'_, V> {
        ShapedMut { layout: self.layout.clone(), ..*self }
    }
}

impl<S> Buffer<S> {
    /// Borrows all the elements, in row-major order in this shape.
    pub fn shaped<V>(&self, shape: &[usize]) -> Result<Shaped<'_, V>>
    where
        S: Holds<V>,
    {
        self.view().shaped(shape)
    }

    /// The same, for writing.
    pub fn shaped_mut<V>(&mut self, shape: &[usize]) -> Result<ShapedMut<'_, V>>
    where
        S: Holds<V>,
    {
        self.view_mut().shaped(shape)
    }
}

macro_rules! arguments {
    (inputs: $($input:ty),*; outputs: $($output:ty),*) => {
        $(#[diagnostic::do_not_recommend]
        impl<V> Input<V> for $input {
            fn input(&self) -> Argument<'_> {
                self.argument()
            }
        })*

        $(#[diagnostic::do_not_recommend]
        impl<V> Output<V> for $output {
            fn output(&mut self) -> Argument<'_> {
                self.argument().exclusive()
            }
        })*
    };
}

arguments! {
    inputs: Shaped<'_, V>, &Shaped<'_, V>, ShapedMut<'_, V>, &ShapedMut<'_, V>;
    outputs: ShapedMut<'_, V>, &mut ShapedMut<'_, V>
}
