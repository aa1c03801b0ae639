//! One parameter's moment, in each precision.

use std::pin::Pin;

use kernwise::{Buffer, Device, Max, Pending, Result, Storage, View, ViewMut, bf16, chunks};

use super::quantize::{BLOCK, decode_block, encode_block, lacks_code};
use super::rounding::Precision;
use super::rule::{Rule, spec_of};
use super::spec::MomentKind;
use super::store::{AnyStore, StateRequest};
use crate::math::cast;
use crate::{invalid, require};

pub enum Moment {
    Exact(Buffer<f32>),
    Compact(Buffer<bf16>),
    Quantized { codes: Buffer<u8>, scales: Buffer<u8> },
}

/// The name of the tensor with a quantized moment's scales. No moment's name can have a colon.
pub fn scales_of(moment: &str) -> String {
    format!("{moment}:scales")
}

/// Starts a copy to the CPU device.
pub fn download<S: Storage>(buffer: &Buffer<S>) -> Pending<Buffer<S>> {
    buffer.to_vec_async().and_then(|values| Device::open("cpu")?.upload(&values))
}

pub fn moved_to(buffer: Buffer<f32>, device: &Device) -> Result<Buffer<f32>> {
    if buffer.device() == device { Ok(buffer) } else { buffer.copy_to(device) }
}

impl Moment {
    pub fn of_store(
        store: &dyn AnyStore,
        request: StateRequest,
        precision: Precision,
    ) -> Result<Self> {
        Ok(match precision {
            Precision::Exact => Self::Exact(store.f32s(request)?),
            Precision::Compact => Self::Compact(store.bf16s(request)?),
            Precision::Quantized => {
                let codes = store.u8s(request)?;
                let (key, shape) = (&scales_of(request.key), &[codes.len().div_ceil(BLOCK)]);
                Self::Quantized {
                    codes,
                    scales: store.u8s(StateRequest { key, shape, ..request })?,
                }
            }
        })
    }

    pub fn copy_to(&self, device: &Device) -> Result<Self> {
        Ok(match self {
            Self::Exact(values) => Self::Exact(values.copy_to(device)?),
            Self::Compact(values) => Self::Compact(values.copy_to(device)?),
            Self::Quantized { codes, scales } => {
                Self::Quantized { codes: codes.copy_to(device)?, scales: scales.copy_to(device)? }
            }
        })
    }

    /// Starts a copy to the CPU device.
    pub fn download(&self) -> Pin<Box<dyn Future<Output = Result<Self>> + Send>> {
        match self {
            Self::Exact(values) => Box::pin(download(values).and_then(|it| Ok(Self::Exact(it)))),
            Self::Compact(values) => {
                Box::pin(download(values).and_then(|it| Ok(Self::Compact(it))))
            }
            Self::Quantized { codes, scales } => {
                let (codes, scales) = (download(codes), download(scales));
                Box::pin(async {
                    Ok(Self::Quantized { codes: codes.await?, scales: scales.await? })
                })
            }
        }
    }

    /// The views for an update kernel: the values, or else the codes and the scales.
    #[inline]
    pub fn views_mut(&mut self) -> (Option<ViewMut<'_, f32>>, [Option<ViewMut<'_, u32>>; 2]) {
        match self {
            Self::Exact(values) => (Some(values.view_mut()), [None, None]),
            Self::Compact(values) => {
                let mut view = values.view_mut();
                // The kernel rounds to bf16 itself.
                view.truncate_bf16();
                (Some(view), [None, None])
            }
            Self::Quantized { codes, scales } => {
                (None, [codes, scales].map(|it| Some(it.view_mut())))
            }
        }
    }

    /// A copy of the values, in f32.
    pub fn read(&self) -> Result<Buffer<f32>> {
        match self {
            Self::Exact(values) => cast::map::<f32, f32>(values),
            Self::Compact(values) => cast::map::<f32, f32>(values),
            Self::Quantized { codes, scales } => {
                let mut values = codes.device().zeros(codes.len())?;
                decode_moment(&mut values, codes, scales)?;
                Ok(values)
            }
        }
    }

    /// Replaces the values with the nearest to `new`, which are as many and on the same device.
    pub fn write(&mut self, new: &Buffer<f32>, kind: MomentKind) -> Result<()> {
        match self {
            Self::Exact(values) => cast::map_into(values, new),
            Self::Compact(values) => cast::map_into(values, new),
            Self::Quantized { codes, scales } => {
                encode([codes.view_mut(), scales.view_mut()], new.view(), kind)
            }
        }
    }
}

/// Writes the `values` that the `codes` and `scales` of an [8-bit](super::Optimizer::quantized) moment
/// stand for. Both are bytes, as a [`StateStore`](super::StateStore) has them.
///
/// # Errors
///
/// Unless there is a value for each code, and a scale for each block of 16.
pub fn decode_moment<'a>(
    values: impl Into<ViewMut<'a, f32>>,
    codes: impl Into<View<'a, u32>>,
    scales: impl Into<View<'a, u32>>,
) -> Result<()> {
    let (values, codes) = (values.into(), codes.into());
    check_count(values.len(), codes.len())?;
    decode_block::launch(chunks(values, BLOCK), chunks(codes, BLOCK), scales.into())
}

/// Waits for the device, and writes the `codes` and `scales` that are nearest to `values`, in the form in
/// which the rule `R` keeps its `moment`.
///
/// ```
/// use kernwise_kernels::optim::{AdamW, decode_moment, encode_moment};
///
/// let (mut codes, mut scales, mut values) = ([0_u8; 2], [0_u8; 1], [3.0_f32, -1.0]);
/// encode_moment::<AdamW>("exp_avg", &mut codes, &mut scales, &values)?;
/// decode_moment(&mut values, &codes, &scales)?;
/// assert!((values[0] - 3.0).abs() < 0.1 && (values[1] + 1.0).abs() < 0.04);
/// # Ok::<(), kernwise::Error>(())
/// ```
///
/// # Errors
///
/// As for [`decode_moment`], if the rule has no such moment in 8 bits, or if a value is not finite or is a
/// negative square.
pub fn encode_moment<'a, R: Rule>(
    moment: &str,
    codes: impl Into<ViewMut<'a, u32>>,
    scales: impl Into<ViewMut<'a, u32>>,
    values: impl Into<View<'a, f32>>,
) -> Result<()> {
    let mut moments = spec_of::<R>().tensors();
    let found = moments.find(|&(key, kind)| key == moment && kind != MomentKind::Exact);
    let (_, kind) = found.ok_or_else(|| {
        invalid(format!("{} keeps no `{moment}` in 8 bits; name a moment that it does", R::NAME))
    })?;
    encode([codes.into(), scales.into()], values.into(), kind)
}

fn encode([codes, scales]: [ViewMut<u32>; 2], values: View<f32>, kind: MomentKind) -> Result<()> {
    check_count(values.len(), codes.len())?;
    require(lacks_code::reduce(Max, &values, kind)?.read()? == 0, || {
        "8 bits cannot hold a value that is not finite, or a negative square; mend those".into()
    })?;
    encode_block::launch(chunks(codes, BLOCK), scales, chunks(values, BLOCK), kind)
}

fn check_count(values: usize, codes: usize) -> Result<()> {
    require(values == codes, || {
        format!("there are {values} values and {codes} codes; pass as many")
    })
}
