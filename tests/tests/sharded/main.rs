//! Ranks that each hold a shard must act as one process that holds all.

#[cfg(feature = "mpi")]
mod mpi;
#[cfg(feature = "nccl")]
mod nccl;
mod scenario;
mod threads;
