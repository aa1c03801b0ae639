//! The matrix products that Muon needs from the host.

use kernwise::{Buffer, Device, Result};

/// Multiplies matrices for [`Muon`](super::Muon), since kernwise has no matrix product.
///
/// With the feature `candle`, a candle `Device` is one. Give yours to
/// [`Optimizer::matmul`](super::Optimizer::matmul).
///
/// ```
/// use kernwise::{Buffer, Device, Result};
/// use kernwise_kernels::optim::{MatMul, Muon, Optimizer, Param, Product};
///
/// struct OnHost;
///
/// impl MatMul for OnHost {
///     fn matmul(&self, out: &mut Buffer<f32>, [a, b]: [&Buffer<f32>; 2], product: Product) -> Result<()> {
///         let (Product { batch, m, n, k, transposed: [a_t, b_t], .. }, a, b) = (product, a.to_vec()?, b.to_vec()?);
///         let values = (0..batch * m * n).map(|at| {
///             let (a, b, i, j) = (&a[at / (m * n) * m * k..], &b[at / (m * n) * k * n..], at / n % m, at % n);
///             (0..k).map(|l| a[if a_t { l * m + i } else { i * k + l }] * b[if b_t { j * k + l } else { l * n + j }]).sum()
///         });
///         out.write(&Vec::from_iter(values))
///     }
/// }
///
/// let device = Device::best()?;
/// let (mut w, dw) = (device.zeros::<f32>(4)?, device.upload(&[3.0_f32, 0.0, 0.0, 0.5])?);
/// let mut optimizer = Optimizer::new(Muon { lr: 1.0, ..Muon::default() }).matmul(OnHost);
/// optimizer.step([Param::new("w", &mut w, &dw).shaped(&[2, 2])])?;
/// // Both directions take a step of about the same length.
/// assert!(w.to_vec()?.iter().step_by(3).all(|w| (w + 1.0).abs() < 0.4));
/// # Ok::<(), kernwise::Error>(())
/// ```
pub trait MatMul: Send + Sync {
    /// Sets each matrix of `out` to the product of those of the two `factors`, for which bf16's precision
    /// is enough. Each buffer has its matrices one after another, in row-major order.
    ///
    /// The work must come after the launches that are queued on the buffers' device, and before later ones.
    /// On CUDA, use its stream. On wgpu, `synchronize` the device first, since a step submits only at its end.
    fn matmul(
        &self,
        out: &mut Buffer<f32>,
        factors: [&Buffer<f32>; 2],
        product: Product,
    ) -> Result<()>;

    /// Refuses a device whose buffers it cannot multiply, before a step has changed anything.
    fn check_device(&self, _device: &Device) -> Result<()> {
        Ok(())
    }
}

/// The sizes in a [`MatMul`], none of which is 0.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Product {
    /// The number of matrices in each buffer.
    pub batch: usize,
    /// The rows of a result, and of its first factor.
    pub m: usize,
    /// The columns of a result, and of its second factor.
    pub n: usize,
    /// The columns of a first factor, and the rows of a second.
    pub k: usize,
    /// For each factor, whether its buffer holds the transposes: `k` by `m` for the first, and `n` by `k`.
    pub transposed: [bool; 2],
}
