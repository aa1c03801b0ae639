//! The mean cross-entropy of a batch.

use candle_core::{DType, Result, Tensor, bail};
use kernwise::candle::{borrow, borrow_mut};
use kernwise::{Float, kernel};

use crate::nn;

/// The class of an ignored label. No row is this long, so the class below it is out of range too.
const IGNORED: u32 = u32::MAX;

/// The mean [`nn::cross_entropy()`] of a matrix of logits, with a label for each row.
///
/// The loss is f32, or f64 for such logits. A label that is no class gives NaN, even the greatest
/// integer, which candle's own loss skips. To skip a label, use [`CrossEntropy`].
#[inline]
pub fn cross_entropy(logits: &Tensor, labels: &Tensor) -> Result<Tensor> {
    CrossEntropy::default().loss(logits, labels)
}

/// [`cross_entropy`] with PyTorch's options.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
#[must_use]
pub struct CrossEntropy {
    ignored: Option<i64>,
    smoothing: f64,
}

impl CrossEntropy {
    /// Leaves the rows with this label out of the mean. If none is left, the loss is NaN and its gradients are 0.
    pub fn ignore_index(self, label: i64) -> Self {
        Self { ignored: Some(label), ..self }
    }

    /// Spreads this share of each target over all classes.
    pub fn label_smoothing(self, smoothing: f64) -> Self {
        Self { smoothing, ..self }
    }

    /// The mean loss of a matrix of logits, with a label for each row.
    #[inline]
    pub fn loss(&self, logits: &Tensor, labels: &Tensor) -> Result<Tensor> {
        let (Self { ignored, smoothing }, rows, device) =
            (*self, labels.elem_count(), labels.device());
        if logits.rank() != 2
            || labels.dims() != &logits.dims()[..1]
            || rows == 0
            || !labels.dtype().is_int()
        {
            bail!(
                "`cross_entropy` has the logits {logits:?} and labels {labels:?}; pass a matrix with rows, and an integer for each row"
            )
        } else if !(0.0..=1.0).contains(&smoothing) {
            bail!("`cross_entropy` has the smoothing {smoothing}; pass a share from 0 to 1")
        }
        let (classes, counted) =
            (Tensor::zeros(rows, DType::U32, device)?, Tensor::zeros(rows, DType::F32, device)?);
        let labels = borrow(&labels.to_dtype(DType::I64)?)?;
        class::map_into(borrow_mut(&classes)?, borrow_mut(&counted)?, labels, ignored)?;
        // With an f32 count beside 16-bit logits, `apply` returns f32.
        let wide = if logits.dtype() == DType::F64 { DType::F64 } else { DType::F32 };
        let count = counted.sum_all()?.to_dtype(wide)?;
        in_float_of!(
            logits,
            share_of_loss::apply::<F>(logits, &classes, F::from_f64(smoothing), &count)
        )?
        .sum_all()
    }
}

/// A negative or huge label becomes the class below [`IGNORED`], which gives NaN.
#[kernel]
fn class(is_counted: &mut f32, label: i64, ignored: Option<i64>) -> u32 {
    let is_ignored = ignored == Some(label);
    *is_counted = if is_ignored { 0.0 } else { 1.0 };
    if is_ignored { IGNORED } else { (label as u64).min(IGNORED as u64 - 1) as u32 }
}

#[kernel(grad)]
fn share_of_loss<F: Float>(logits: &[F], class: u32, smoothing: F, count: F) -> F {
    nn::cross_entropy(logits, class, IGNORED, smoothing) / count
}
