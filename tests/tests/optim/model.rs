//! A model with a tensor of each storage type.

use kernwise::{Buffer, Device, Result, bf16, f16};
use kernwise_kernels::optim::{Optimizer, Param, Rule, Step};
use kernwise_tests::noise;

pub struct Model {
    pub names: [&'static str; 3],
    single: Buffer<f32>,
    half: Buffer<f16>,
    brain: Buffer<bf16>,
}

impl Model {
    pub fn new(device: &Device, len: usize) -> Result<Self> {
        Self::from_weights(device, &noise(3 * len, 1))
    }

    pub fn from_weights(device: &Device, weights: &[f32]) -> Result<Self> {
        let part = |at| weights.chunks(weights.len() / 3).nth(at).unwrap().iter().copied();
        Ok(Self {
            names: ["single", "layer.half", "layer.brain"],
            single: device.upload(&Vec::from_iter(part(0)))?,
            half: device.upload(&Vec::from_iter(part(1).map(f16::from_f32)))?,
            brain: device.upload(&Vec::from_iter(part(2).map(bf16::from_f32)))?,
        })
    }

    pub fn weights(&self) -> Result<Vec<f32>> {
        let mut weights = self.single.to_vec()?;
        weights.extend(self.half.to_vec()?.into_iter().map(f32::from));
        weights.extend(self.brain.to_vec()?.into_iter().map(f32::from));
        Ok(weights)
    }

    /// Takes step number `step` with seeded gradients, times the loss scale. At some steps a
    /// gradient is missing, and the order changes.
    pub fn step(&mut self, optimizer: &mut Optimizer<impl Rule>, step: u64) -> Result<Step> {
        let device = self.single.device().clone();
        let scale = optimizer.current_scale(&device)?.read()?;
        let grads = noise(self.single.len(), step).into_iter().map(|g| g * scale);
        let (single, brain): (Vec<_>, Vec<_>) = grads.map(|g| (g, bf16::from_f32(-g))).unzip();
        let (single, brain) = (device.upload(&single)?, device.upload(&brain)?);
        let mut params = vec![
            Param::new(self.names[0], &mut self.single, &brain),
            Param::new(self.names[1], &mut self.half, &single),
            Param::new(self.names[2], &mut self.brain, &brain),
        ];
        params.rotate_left(step as usize % 3);
        params.truncate(if step % 4 == 2 { 2 } else { 3 });
        optimizer.step(params)
    }

    pub fn train(
        &mut self,
        optimizer: &mut Optimizer<impl Rule>,
        steps: std::ops::Range<u64>,
    ) -> Result<Vec<f32>> {
        steps.into_iter().try_for_each(|step| self.step(optimizer, step).map(drop))?;
        self.weights()
    }
}

pub fn widened(values: &[f32]) -> Vec<f64> {
    values.iter().copied().map(f64::from).collect()
}
