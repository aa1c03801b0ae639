//! Counter-based random numbers: a draw is a pure function of a key and an index.
//!
//! So threads share no state, and every device draws the same bits.
//!
//! ```
//! use kernwise::{Device, Index, kernel};
//! use kernwise_kernels::random::{Key, uniform};
//!
//! #[kernel]
//! fn dropout(x: &mut f32, key: Key, index: usize, rate: f32) {
//!     *x = if uniform(key, index) < rate { 0.0 } else { *x / (1.0 - rate) };
//! }
//!
//! let mut x = Device::best()?.upload(&[1.0_f32; 1000])?;
//! dropout::launch(&mut x, Key::new(42, 0), Index, 0.5)?;
//! let dropped = x.to_vec()?.iter().filter(|&&x| x == 0.0).count();
//! assert!((450..550).contains(&dropped));
//! # Ok::<(), kernwise::Error>(())
//! ```

use std::f32::consts::TAU;

use kernwise::kernel;

/// Picks one sequence of draws.
///
/// `Index` restarts in each tensor, so give each tensor of a list its own stream, in a `PerTensor`.
#[kernel]
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Key {
    seed: [u32; 2],
    stream: [u32; 2],
}

impl Key {
    /// The streams of a seed are independent: use one for each step, layer or tensor.
    pub const fn new(seed: u64, stream: u64) -> Self {
        Self {
            seed: [seed as u32, (seed >> 32) as u32],
            stream: [stream as u32, (stream >> 32) as u32],
        }
    }
}

/// The first stream of a seed that is on the device.
#[cfg(feature = "candle")]
#[kernel]
pub(crate) fn key_of(seed: [u32; 2]) -> Key {
    Key { seed, stream: [0; 2] }
}

#[kernel]
impl Key {
    fn bits(self, index: usize) -> [u32; 4] {
        let [low, high] = self.stream;
        philox([index as u32, index.unbounded_shr(32) as u32, low, high], self.seed)
    }
}

/// Philox 4×32 with 10 rounds (Salmon, Moraes, Dror and Shaw, 2011): 128 random bits a counter.
#[kernel]
pub fn philox(mut counter: [u32; 4], mut key: [u32; 2]) -> [u32; 4] {
    for _ in 0..10 {
        let (first_low, first_high) = counter[0].carrying_mul(0xd251_1f53, 0);
        let (second_low, second_high) = counter[2].carrying_mul(0xcd9e_8d57, 0);
        counter = [
            second_high ^ counter[1] ^ key[0],
            second_low,
            first_high ^ counter[3] ^ key[1],
            first_low,
        ];
        key = [key[0].wrapping_add(0x9e37_79b9), key[1].wrapping_add(0xbb67_ae85)];
    }
    counter
}

/// Uniform in `0.0..1.0`, in steps of 2⁻²⁴.
///
/// Storing a draw as f16 or bf16 rounds it to the nearest value, which may be 1. To stay below 1,
/// first round down to steps that the type holds: 2,048 of them for f16, and 256 for bf16.
///
/// ```
/// use kernwise::{Device, Index, bf16, kernel};
/// use kernwise_kernels::random::{Key, uniform};
///
/// #[kernel]
/// fn coarse_uniform(key: Key, index: usize, steps: f32) -> f32 {
///     (uniform(key, index) * steps).floor() / steps
/// }
///
/// let mut draws = Device::best()?.zeros::<bf16>(10_000)?;
/// uniform::map_into(&mut draws, Key::new(1, 0), Index)?;
/// assert!(draws.to_vec()?.contains(&bf16::ONE));
/// coarse_uniform::map_into(&mut draws, Key::new(1, 0), Index, 256.0)?;
/// assert!(draws.to_vec()?.iter().all(|&draw| draw < bf16::ONE));
/// # Ok::<(), kernwise::Error>(())
/// ```
#[kernel]
pub fn uniform(key: Key, index: usize) -> f32 {
    fraction(key.bits(index)[0])
}

/// Standard normal, by the Box–Muller transform. It never goes beyond about ±5.77.
#[kernel]
pub fn normal(key: Key, index: usize) -> f32 {
    let [_, _, radius, angle] = key.bits(index);
    (-2.0 * (1.0 - fraction(radius)).ln()).sqrt() * (TAU * fraction(angle)).cos()
}

#[kernel]
fn fraction(bits: u32) -> f32 {
    (bits >> 8) as f32 * (1.0 / 16_777_216.0)
}
