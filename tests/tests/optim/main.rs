//! The optimizers, on every back end that is present.

mod bound;
mod checkpoints;
mod guard;
mod model;
mod precision;
mod range;
mod rules;
mod steps;
