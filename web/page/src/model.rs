//! A network with one hidden layer.

use kernwise::kernel;

use crate::unit::unit;

#[kernel(grad)]
pub fn predict(x: f32, slopes: &[f32], shifts: &[f32], heights: &[f32]) -> f32 {
    (0..slopes.len()).map(|i| unit(x, slopes[i], shifts[i], heights[i])).sum()
}

#[kernel(grad)]
pub fn loss(x: f32, y: f32, slopes: &[f32], shifts: &[f32], heights: &[f32]) -> f32 {
    let error = predict(x, slopes, shifts, heights) - y;
    error * error
}
