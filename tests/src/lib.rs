//! What the tests share: the devices to run on, and kernels that live in another crate.

mod child;
mod compare;
mod devices;
pub mod library;
mod matmul;
pub mod meter;
pub mod placement;

pub use child::{child, output_of};
pub use compare::{Same, assert_close, assert_fails, assert_refused, assert_same, relative_error};
pub use devices::{
    SMALL_BINDING, capture, each_device, each_real_device, is_software, is_wgpu, on_device,
};
pub use matmul::HostMatMul;

/// Seeded values in -1..1.
pub fn noise(len: usize, seed: u64) -> Vec<f32> {
    let mut random = fastrand::Rng::with_seed(seed);
    (0..len).map(|_| 2.0 * random.f32() - 1.0).collect()
}

/// Compiles and runs the examples in the README and the manual.
#[cfg(doctest)]
mod manual {
    #[doc = include_str!("../../README.md")]
    struct Readme;
    #[doc = include_str!("../../docs/launching.md")]
    struct Launching;
    #[doc = include_str!("../../docs/language.md")]
    struct Language;
    #[doc = include_str!("../../docs/rows.md")]
    struct Rows;
    #[doc = include_str!("../../docs/layers.md")]
    struct Layers;
    #[doc = include_str!("../../docs/optimizers.md")]
    struct Optimizers;
    #[doc = include_str!("../../docs/norms.md")]
    struct Norms;
    #[doc = include_str!("../../docs/checkpoints.md")]
    struct Checkpoints;
    #[doc = include_str!("../../docs/borrowing.md")]
    struct Borrowing;
    #[doc = include_str!("../../docs/host.md")]
    struct Host;
    #[doc = include_str!("../../docs/sharding.md")]
    struct Sharding;
    #[doc = include_str!("../../docs/shapes.md")]
    struct Shapes;
    #[doc = include_str!("../../docs/derivatives.md")]
    struct Derivatives;
    #[cfg(feature = "candle")]
    #[doc = include_str!("../../docs/candle.md")]
    struct Candle;
    #[cfg(feature = "candle")]
    #[doc = include_str!("../../docs/training.md")]
    struct Training;
}
