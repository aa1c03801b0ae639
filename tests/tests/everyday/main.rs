//! Everyday Rust gives Rust's answers on every back end. The plain function is the oracle.

#[macro_use]
mod oracle;

mod closures;
mod derivatives;
mod fields;
mod generics;
mod inlined;
mod iterators;
mod methods;
mod narrow;
mod options;
mod panics;
