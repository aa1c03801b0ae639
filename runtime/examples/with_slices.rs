//! Runs a kernel on a program's own `Vec`s, between two steps of plain Rust.

use kernwise::{Max, Result, f16, kernel};

#[kernel]
fn mix(track: &mut f32, voice: f32, gain: f32) -> f32 {
    *track += gain * voice;
    track.abs()
}

fn main() -> Result<()> {
    let mut track: Vec<f32> = (0..8).map(|at| at as f32).collect();
    let voice = [f16::ONE; 4];

    let peak = mix::reduce(Max, &mut track[2..6], &voice, 5.0)?.read()?;

    track.retain(|&sample| sample > 5.0);
    println!("peak {peak}, loud samples {track:?}");
    assert_eq!((peak, track.len()), (10.0, 6));
    Ok(())
}
