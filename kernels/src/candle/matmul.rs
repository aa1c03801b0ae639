//! candle's matrix product, for Muon.

use candle_core::{DType, Device, Tensor};
use kernwise::candle::{borrow, borrow_mut, device};
use kernwise::{Buffer, Error, ErrorKind, Result};

use crate::math::cast;
use crate::optim::{MatMul, Product};
use crate::require;

fn failure(error: candle_core::Error) -> Error {
    Error::new(ErrorKind::Driver, format!("candle failed: {error}"))
}

/// It multiplies in bf16 on CUDA, as PyTorch's Muon does, and in f32 on the CPU.
impl MatMul for Device {
    fn matmul(
        &self,
        out: &mut Buffer<f32>,
        [left, right]: [&Buffer<f32>; 2],
        product: Product,
    ) -> Result<()> {
        let Product { batch, m, n, k, transposed } = product;
        let left = to_tensor(left, [batch, m, k], transposed[0], self)?;
        let right = to_tensor(right, [batch, k, n], transposed[1], self)?;
        cast::map_into(out, borrow::<f32>(&left.matmul(&right).map_err(failure)?)?)
    }

    fn check_device(&self, other: &kernwise::Device) -> Result<()> {
        let own = device(self)?;
        require(own == *other, || {
            let (own, other) = (own.name(), other.name());
            format!(
                "the `MatMul` is on {own} but the parameters are on {other}; use the parameters' device"
            )
        })
    }
}

/// candle cannot view kernwise's memory, so this copies. A transpose stays a view.
fn to_tensor(
    stored: &Buffer<f32>,
    [batch, rows, columns]: [usize; 3],
    is_transposed: bool,
    device: &Device,
) -> Result<Tensor> {
    let shape = if is_transposed { (batch, columns, rows) } else { (batch, rows, columns) };
    let dtype = if device.is_cpu() { DType::F32 } else { DType::BF16 };
    let tensor = Tensor::zeros(shape, dtype, device).map_err(failure)?;
    cast::map_into(borrow_mut::<f32>(&tensor)?, stored)?;
    if is_transposed { tensor.t().map_err(failure) } else { Ok(tensor) }
}
