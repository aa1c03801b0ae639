//! When the machine lets a run down, it gets an error, and keeps what it had.

#![cfg(target_os = "linux")]

mod libraries;
mod lost_device;
mod memory;
mod saving;
