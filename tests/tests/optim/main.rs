//! The optimizers, on every back end that is present.

mod bound;
mod checkpoints;
mod guard;
mod model;
mod own_rules;
mod precision;
mod quantized;
mod range;
mod rules;
mod shaped;
mod steps;
mod store;
