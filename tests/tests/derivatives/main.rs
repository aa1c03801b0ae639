//! `#[kernel(grad)]`, on every back end that is present.

mod language;
mod range;
mod table;
