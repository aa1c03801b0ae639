//! Matrix products for Muon, in f64 on the host.

use kernwise::{Buffer, Result};
use kernwise_kernels::optim::{MatMul, Product};

/// Multiplies matrices from any device.
pub struct HostMatMul;

impl MatMul for HostMatMul {
    fn matmul(
        &self,
        out: &mut Buffer<f32>,
        [a, b]: [&Buffer<f32>; 2],
        product: Product,
    ) -> Result<()> {
        let (Product { batch, m, n, k, transposed, .. }, a, b) =
            (product, a.to_vec()?, b.to_vec()?);
        assert_eq!([a.len(), b.len()], [batch * m * k, batch * k * n]);
        let left =
            |matrix, i, l| a[matrix * m * k + if transposed[0] { l * m + i } else { i * k + l }];
        let right =
            |matrix, l, j| b[matrix * k * n + if transposed[1] { j * k + l } else { l * n + j }];
        let values = (0..batch * m * n).map(|at| {
            let (matrix, i, j) = (at / (m * n), at / n % m, at % n);
            (0..k)
                .map(|l| f64::from(left(matrix, i, l)) * f64::from(right(matrix, l, j)))
                .sum::<f64>() as f32
        });
        out.write(&Vec::from_iter(values))
    }
}
