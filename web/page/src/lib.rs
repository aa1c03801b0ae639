//! Fits a curve in the browser. `index.html` draws what this computes.

mod model;
mod unit;

use kernwise::{Buffer, Device, Index, Pending, Sum, Unused, kernel};
use kernwise_kernels::optim::{AdamW, Optimizer, Param};
use kernwise_kernels::random::{Key, normal};
use wasm_bindgen::prelude::*;
use wasm_bindgen_futures::future_to_promise;
use wasm_bindgen_futures::js_sys::Promise;

use crate::model::{loss, predict};

const POINTS: usize = 256;
const HIDDEN: usize = 48;
const NAMES: [&str; 3] = ["slopes", "shifts", "heights"];

#[kernel]
fn sample(x: &mut f32, y: &mut f32, index: usize, noise: Key) {
    *x = 2.0 * index as f32 / (POINTS - 1) as f32 - 1.0;
    *y = (9.0 * *x).sin() * (-1.5 * *x * *x).exp() + 0.05 * normal(noise, index);
}

#[kernel]
fn initial(index: usize, key: Key, size: f32) -> f32 {
    size * normal(key, index)
}

/// The model's kernel, as Rust and as WGSL.
#[wasm_bindgen]
pub fn sources() -> Vec<String> {
    vec![include_str!("unit.rs").into(), unit::unit::wgsl()]
}

#[wasm_bindgen]
pub struct Trainer {
    x: Buffer<f32>,
    y: Buffer<f32>,
    weights: [Buffer<f32>; 3],
    grads: [Buffer<f32>; 3],
    optimizer: Optimizer<AdamW>,
}

#[wasm_bindgen]
impl Trainer {
    /// Starts with new weights, on the best device.
    pub async fn start(seed: u32) -> Result<Trainer, JsError> {
        console_error_panic_hook::set_once();
        let device = Device::best_async().await?;
        let (mut x, mut y) = (device.zeros(POINTS)?, device.zeros(POINTS)?);
        sample::launch(&mut x, &mut y, Index, Key::new(0, 0))?;
        let layer = || {
            Ok::<_, JsError>([device.zeros(HIDDEN)?, device.zeros(HIDDEN)?, device.zeros(HIDDEN)?])
        };
        let (mut weights, grads) = (layer()?, layer()?);
        for (stream, (tensor, size)) in (1..).zip(weights.iter_mut().zip([3.0, 2.0, 0.1])) {
            initial::map_into(tensor, Index, Key::new(seed.into(), stream), size)?;
        }
        let optimizer = Optimizer::new(AdamW { lr: 0.01, weight_decay: 0.0, ..AdamW::default() })
            .clip_norm(1.0);
        Ok(Self { x, y, weights, grads, optimizer })
    }

    pub fn device(&self) -> String {
        self.x.device().to_string()
    }

    /// Queues some steps, and promises the mean loss after them.
    pub fn train(&mut self, steps: u32) -> Result<Promise, JsError> {
        self.x.device().clone().batch(|| (0..steps).try_for_each(|_| self.step()))?;
        let [slopes, shifts, heights] = &self.weights;
        let total = loss::reduce(Sum, &self.x, &self.y, slopes, shifts, heights)?;
        Ok(promise(total.read_async().and_then(|total| Ok(total / POINTS as f32))))
    }

    /// Promises the values to fit, at evenly spaced points.
    pub fn targets(&self) -> Promise {
        promise(self.y.to_vec_async())
    }

    /// Promises the model's values at those points.
    pub fn predictions(&self) -> Result<Promise, JsError> {
        let [slopes, shifts, heights] = &self.weights;
        Ok(promise(predict::map::<f32>(&self.x, slopes, shifts, heights)?.to_vec_async()))
    }

    fn step(&mut self) -> kernwise::Result<()> {
        let (Self { x, y, weights, grads, optimizer }, share) = (self, 1.0 / POINTS as f32);
        let ([slopes, shifts, heights], [d_slopes, d_shifts, d_heights]) = (&*weights, &mut *grads);
        loss::backward(
            Unused, Unused, d_slopes, d_shifts, d_heights, &*x, &*y, slopes, shifts, heights, share,
        )?;
        let params = NAMES.into_iter().zip(weights).zip(&*grads);
        optimizer.step(params.map(|((name, w), g)| Param::new(name, w, g))).map(drop)
    }
}

fn promise<T: Into<JsValue> + 'static>(pending: Pending<T>) -> Promise {
    future_to_promise(async { Ok(pending.await.map_err(JsError::from)?.into()) })
}
