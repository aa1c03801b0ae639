//! When the machine lets a run down, it gets an error, and keeps what it had.

#![cfg(target_os = "linux")]

mod fast_maths;
mod libraries;
mod lost_device;
mod memory;
mod saving;
