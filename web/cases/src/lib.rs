//! Tests that run in a browser, against plain Rust and the native tests' fixtures. Each export whose name
//! starts with `case_` takes a device's name, and fails by an error or a panic.

mod host;
mod launches;
mod training;

use kernwise::Device;
use safetensors::SafeTensors;
use wasm_bindgen::prelude::*;

type Outcome = Result<(), JsError>;

async fn open(name: &str) -> Result<Device, JsError> {
    console_error_panic_hook::set_once();
    Ok(Device::open_async(name).await?)
}

#[wasm_bindgen]
pub async fn best_device() -> Result<String, JsError> {
    Ok(Device::best_async().await?.name().into())
}

/// Values in -1..1 that follow no pattern.
fn noise(len: usize, seed: usize) -> Vec<f32> {
    (0..len).map(|at| ((at * 31 + seed * 17) as f32).sin()).collect()
}

fn recorded<T: bytemuck::Pod>(file: &[u8], name: &str) -> Vec<T> {
    bytemuck::pod_collect_to_vec(
        SafeTensors::deserialize(file).unwrap().tensor(name).unwrap().data(),
    )
}

/// Compares by the L2 norm of the difference, over that of `expected`.
#[track_caller]
fn assert_near<T: Copy + Into<f64>>(found: &[f32], expected: &[T], tolerance: f64) {
    assert_eq!(found.len(), expected.len());
    let squares = found
        .iter()
        .zip(expected)
        .map(|(&a, &b)| ((f64::from(a) - b.into()).powi(2), b.into().powi(2)));
    let (error, size) =
        squares.fold((0.0, 0.0), |sums, terms| (sums.0 + terms.0, sums.1 + terms.1));
    assert!(error.sqrt() <= tolerance * size.sqrt(), "off by {:e}", (error / size).sqrt());
}
