//! Per-sample synthesis, filtering and coding.

use std::f32::consts::{FRAC_PI_4, TAU};

use kernwise::kernel;

#[kernel]
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Biquad {
    pub b: [f32; 3],
    /// Feedback coefficients, normalised so that `a0` is 1.
    pub a: [f32; 2],
}

#[kernel]
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct BiquadState {
    pub z1: f32,
    pub z2: f32,
}

#[kernel]
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Waveform {
    Sine,
    Triangle,
    Saw,
    Pulse { width: f32 },
}

#[kernel]
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Compressor {
    pub threshold_db: f32,
    pub ratio: f32,
    pub knee_db: f32,
}

#[kernel]
impl Compressor {
    fn gain_db(&self, level_db: f32) -> f32 {
        let slope = self.ratio.recip() - 1.0;
        let half_knee = self.knee_db / 2.0;
        match level_db - self.threshold_db {
            over if over <= -half_knee => 0.0,
            over if over >= half_knee => slope * over,
            over => slope * (over + half_knee).powi(2) / (2.0 * self.knee_db),
        }
    }
}

trait Decibels {
    fn to_db(self) -> Self;
    fn to_gain(self) -> Self;
}

#[kernel]
impl Decibels for f32 {
    fn to_db(self) -> f32 {
        20.0 * self.abs().max(1e-6).log10()
    }

    fn to_gain(self) -> f32 {
        10f32.powf(self / 20.0)
    }
}

#[kernel]
fn poly_blep(t: f32, dt: f32) -> f32 {
    if t < dt {
        -(t / dt - 1.0).powi(2)
    } else if t > 1.0 - dt {
        ((t - 1.0) / dt + 1.0).powi(2)
    } else {
        0.0
    }
}

/// One step of a transposed direct form II filter.
#[kernel]
pub fn biquad_step(filter: &Biquad, state: &mut BiquadState, x: f32) -> f32 {
    let Biquad { b: [b0, b1, b2], a: [a1, a2] } = *filter;
    let y = b0.mul_add(x, state.z1);
    state.z1 = b1 * x - a1 * y + state.z2;
    state.z2 = b2 * x - a2 * y;
    y
}

/// Returns the sample at `phase` (in cycles) and advances it.
#[kernel]
pub fn oscillator_tick(phase: &mut f32, waveform: Waveform, note: u8, sample_rate: u32) -> f32 {
    debug_assert!(note < 128, "not a MIDI note: {note}");
    let frequency = 440.0 * ((f32::from(note) - 69.0) / 12.0).exp2();
    let dt = frequency / sample_rate as f32;
    let t = *phase;
    *phase = (t + dt).fract();
    match waveform {
        Waveform::Sine => (TAU * t).sin(),
        Waveform::Triangle => 1.0 - 4.0 * (t - 0.5).abs(),
        Waveform::Saw => 2.0 * t - 1.0 - poly_blep(t, dt),
        Waveform::Pulse { width } => {
            let naive = if t < width { 1.0 } else { -1.0 };
            naive + poly_blep(t, dt) - poly_blep((t + 1.0 - width).fract(), dt)
        }
    }
}

/// Compresses all channels by the gain that the loudest one calls for.
#[kernel]
pub fn compress_frame(frame: &mut [f32; 2], compressor: &Compressor, makeup_db: Option<f32>) {
    let peak = frame.iter().map(|s| s.abs()).fold(0.0, f32::max);
    let gain = (compressor.gain_db(peak.to_db()) + makeup_db.unwrap_or_default()).to_gain();
    for sample in frame {
        *sample *= gain;
    }
}

#[kernel]
pub fn mu_law_encode(sample: i16) -> u8 {
    const BIAS: u16 = 0x84;
    const CLIP: u16 = 32_635;

    let sign = if sample.is_negative() { 0x80 } else { 0 };
    let magnitude = sample.unsigned_abs().min(CLIP) + BIAS;
    let exponent = magnitude.ilog2() as u8 - 7;
    let mantissa = (magnitude >> (exponent + 3)) as u8 & 0x0f;
    !(sign | (exponent << 4) | mantissa)
}

/// Adds a mono sample to a stereo bus with constant-power panning.
#[kernel]
pub fn pan_and_mix(bus: (i16, i16), sample: i16, pan: f32) -> (i16, i16) {
    assert!((-1.0..=1.0).contains(&pan), "pan must be between -1 and 1");
    let (right, left) = ((pan + 1.0) * FRAC_PI_4).sin_cos();
    let scaled = |gain: f32| (f32::from(sample) * gain).round() as i16;
    (bus.0.saturating_add(scaled(left)), bus.1.saturating_add(scaled(right)))
}

#[test]
fn launches_agree_with_calls() {
    agrees!(
        biquad_step(&filter, &mut state, x),
        [
            (Biquad { b: [0.2, 0.4, 0.2], a: [-0.37, 0.2] }, BiquadState::default(), 1.0),
            (
                Biquad { b: [0.9, -1.8, 0.9], a: [-1.8, 0.82] },
                BiquadState { z1: 0.1, z2: 0.2 },
                0.5
            ),
            (
                Biquad { b: [0.1, 0.0, -0.1], a: [-1.6, 0.8] },
                BiquadState { z1: -0.3, z2: 0.1 },
                -0.7
            ),
        ]
    );
    agrees!(
        oscillator_tick(&mut phase, waveform, note, sample_rate),
        [
            (0.125, Waveform::Sine, 69, 48_000),
            (0.6, Waveform::Triangle, 60, 44_100),
            (0.998, Waveform::Saw, 81, 48_000),
            (0.251, Waveform::Pulse { width: 0.25 }, 57, 44_100),
        ]
    );
    agrees!(compress_frame(&mut frame, &compressor, makeup_db) -> (), [
        ([0.9, -0.6], Compressor { threshold_db: -18.0, ratio: 4.0, knee_db: 6.0 }, Some(3.0)),
        ([0.1, -0.13], Compressor { threshold_db: -18.0, ratio: 4.0, knee_db: 6.0 }, None),
        ([0.01, 0.0], Compressor { threshold_db: -12.0, ratio: 2.0, knee_db: 0.0 }, Some(6.0)),
    ]);
    agrees!(mu_law_encode(sample), [0, 1_000, -12_345, i16::MIN,]);
    agrees!(
        pan_and_mix(bus, sample, pan),
        [((0, 0), 10_000, 0.0), ((1_200, -800), -5_000, -0.5), ((30_000, 30_000), 20_000, 0.8),]
    );
}
