//! The optimizers over all of f32's range.

mod bounded;
mod cases;
mod formulas;
mod sweep;
