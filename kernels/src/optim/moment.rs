//! One parameter's moment, in each precision.

use std::pin::Pin;

use kernwise::{Buffer, Device, Max, Pending, Result, Storage, ViewMut, bf16};

use super::quantize::{BLOCK, decode_block, encode_block, lacks_code};
use super::rounding::Precision;
use super::spec::MomentKind;
use crate::math::cast;
use crate::require;

pub enum Moment {
    Exact(Buffer<f32>),
    Compact(Buffer<bf16>),
    Quantized { codes: Buffer<u8>, scales: Buffer<u8> },
}

/// Starts a copy to the CPU device.
pub fn download<S: Storage>(buffer: &Buffer<S>) -> Pending<Buffer<S>> {
    buffer.to_vec_async().and_then(|values| Device::open("cpu")?.upload(&values))
}

pub fn moved_to(buffer: Buffer<f32>, device: &Device) -> Result<Buffer<f32>> {
    if buffer.device() == device { Ok(buffer) } else { buffer.copy_to(device) }
}

impl Moment {
    pub fn zeros(device: &Device, len: usize, precision: Precision) -> Result<Self> {
        Ok(match precision {
            Precision::Exact => Self::Exact(device.zeros(len)?),
            Precision::Compact => Self::Compact(device.zeros(len)?),
            Precision::Quantized => Self::Quantized {
                codes: device.zeros(len)?,
                scales: device.zeros(len.div_ceil(BLOCK))?,
            },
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
                decode_block::launch(values.chunks_mut(BLOCK), codes.chunks(BLOCK), scales)?;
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
                require(lacks_code::reduce(Max, new, kind)?.read()? == 0, || {
                    "8 bits cannot hold a value that is not finite, or a negative square; mend those".into()
                })?;
                encode_block::launch(codes.chunks_mut(BLOCK), scales, new.chunks(BLOCK), kind)
            }
        }
    }
}
