//! Thirty functions that were written with no GPU in mind, and then given `#[kernel]`.

mod audio;
mod colour;
mod finance;
mod geometry;
mod hashing;
mod quantization;
mod statistics;
