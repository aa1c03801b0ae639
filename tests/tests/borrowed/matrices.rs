//! A launch of each kind that takes shapes, to be captured or recorded and then run on new inputs.

use kernwise::{Buffer, Device, Result, Sum, kernel};
use kernwise_tests::{noise, relative_error};

/// So many that a column's sum takes several passes, with scratch between them.
const ROWS: usize = 1500;
const COLUMNS: usize = 40;

#[kernel(grad)]
fn scaled(x: f32, gain: f32) -> f32 {
    x * gain
}

#[kernel(grad)]
fn dot(x: &[f32], gains: &[f32]) -> f32 {
    x.iter().zip(gains).map(|(x, gain)| x * gain).sum()
}

pub struct Matrices {
    x: Buffer<f32>,
    gains: Buffer<f32>,
    transposed: Buffer<f32>,
    row_sums: Buffer<f32>,
    gain_gradients: Buffer<f32>,
    /// The last two again, from a row kernel.
    by_rows: [Buffer<f32>; 2],
}

impl Matrices {
    pub fn new(device: &Device) -> Result<Self> {
        Ok(Self {
            x: device.upload(&noise(ROWS * COLUMNS, 0))?,
            gains: device.upload(&noise(COLUMNS, 1))?,
            transposed: device.zeros(ROWS * COLUMNS)?,
            row_sums: device.zeros(ROWS)?,
            gain_gradients: device.zeros(COLUMNS)?,
            by_rows: [device.zeros(ROWS)?, device.zeros(COLUMNS)?],
        })
    }

    pub fn refill(&mut self, seed: u64) -> Result<()> {
        self.x.write(&noise(ROWS * COLUMNS, seed))
    }

    pub fn launch(&mut self) -> Result<()> {
        let (x, gains) = (self.x.shaped(&[ROWS, COLUMNS])?, &self.gains);
        scaled::map_into(
            self.transposed.shaped_mut(&[COLUMNS, ROWS])?.permute(&[1, 0])?,
            &x,
            gains,
        )?;
        scaled::reduce_into(self.row_sums.shaped_mut(&[ROWS, 1])?, Sum, &x, gains)?;
        dot::map_into(&mut self.by_rows[0], &x, gains)?;
        dot::backward(kernwise::Unused, &mut self.by_rows[1], &x, gains, 1.0)?;
        scaled::backward(kernwise::Unused, &mut self.gain_gradients, &x, gains, 1.0)
    }

    /// Compares the results with those of the inputs as they are now.
    pub fn check(&self) -> Result<()> {
        let (x, gains) = (self.x.to_vec()?, self.gains.to_vec()?);
        let at = |row: usize, column: usize| f64::from(x[row * COLUMNS + column]);
        let product = |row, column| at(row, column) * f64::from(gains[column]);
        let transposed = (0..ROWS * COLUMNS).map(|place| product(place % ROWS, place / ROWS));
        let row_sums = (0..ROWS).map(|row| (0..COLUMNS).map(|column| product(row, column)).sum());
        let gradients = (0..COLUMNS).map(|column| (0..ROWS).map(|row| at(row, column)).sum());
        for (found, expected) in [
            (&self.transposed, Vec::from_iter(transposed)),
            (&self.by_rows[0], row_sums.clone().collect()),
            (&self.by_rows[1], gradients.clone().collect()),
            (&self.row_sums, row_sums.collect()),
            (&self.gain_gradients, gradients.collect()),
        ] {
            assert!(relative_error(&found.to_vec()?, &expected) < 1e-6);
        }
        Ok(())
    }
}
