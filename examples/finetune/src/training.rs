//! The training loop, with kernwise and with candle alone.

use std::collections::{BTreeMap, HashMap};
use std::fs;
use std::path::{Path, PathBuf};
use std::time::Instant;

use anyhow::{Result, ensure};
use candle_core::backprop::GradStore;
use candle_core::{DType, Tensor, Var};
use candle_nn::{Optimizer as _, ParamsAdamW};
use kernwise_kernels::candle::{Fused, accumulate, keep_freed_memory, update_average};
use kernwise_kernels::optim::{AdamW, LossScale, Optimizer};

use crate::checkpoints::Checkpoints;
use crate::model::Llama;
use crate::options::{Moments, Options};
use crate::pretrained::save_tensors;
use crate::progress::Progress;
use crate::ranks::Ranks;
use crate::text::Text;

type Weights = HashMap<String, Tensor>;

fn read_finite(loss: &Tensor, step: u64) -> Result<f32> {
    let loss: f32 = loss.to_scalar()?;
    ensure!(
        loss.is_finite(),
        "the loss of step {} is {loss}; lower `--lr`, or choose a wider `--dtype`",
        step + 1
    );
    Ok(loss)
}

pub struct Training<'a> {
    pub options: &'a Options,
    pub model: Llama,
    pub text: Text,
    pub ranks: Ranks<'a>,
}

impl Training<'_> {
    /// Goes on after `done` steps, and returns the weights to save.
    pub fn with_kernwise(&mut self, checkpoints: &Checkpoints, done: u64) -> Result<Weights> {
        let (options, ranks) = (self.options, self.ranks);
        keep_freed_memory(&options.device)?;
        let mut config = Optimizer::new(AdamW::default()).clip_norm(1.0);
        config = match options.moments {
            Moments::F32 => config,
            Moments::Compact => config.compact(0),
            Moments::Quantized => config.quantized(0),
        };
        if options.dtype == DType::F16 {
            config = config.loss_scale(LossScale::dynamic(65536.0));
        }
        let (names, vars): (Vec<_>, Vec<_>) = self.named_vars().into_iter().unzip();
        let own = names.into_iter().zip(vars.clone()).enumerate().filter(|(at, _)| ranks.owns(*at));
        let (mut optimizer, mut averages) =
            (Fused::from_named(own.map(|it| it.1), config)?, Weights::new());
        if done > 0 {
            let [weights, means, state] = self.files(&checkpoints.folder(done));
            self.model.vars.load(weights)?;
            averages = candle_core::safetensors::load(means, &options.device)?;
            optimizer.load(state)?;
        }

        let progress = ranks.is_first().then(|| Progress::new(&options.out, done..options.stop_at));
        let mut progress = progress.transpose()?;
        for step in done..options.stop_at {
            let began = Instant::now();
            let (loss, grads) = self.gradients(step, &mut optimizer, &vars)?;
            optimizer.set_learning_rate(options.schedule.at(step));
            optimizer.apply_sharded(&grads, ranks.0)?;
            vars.iter()
                .enumerate()
                .try_for_each(|(at, var)| ranks.broadcast_from_owner(var, at))?;
            if let Some(decay) = options.average {
                update_average(&mut averages, &self.model.vars, decay)?;
            }
            let loss = read_finite(&loss, step)?;
            progress.iter_mut().try_for_each(|progress| progress.record(loss, began))?;
            if (step + 1) % options.save_every == 0 || step + 1 == options.stop_at {
                self.save(checkpoints, step + 1, &optimizer, &averages)?;
            }
        }
        Ok(if averages.is_empty() { self.weights() } else { averages })
    }

    /// A step's mean loss and its gradients, over all batches and ranks.
    fn gradients(
        &self,
        step: u64,
        optimizer: &mut Fused<AdamW>,
        vars: &[Var],
    ) -> Result<(Tensor, GradStore)> {
        let (Options { batch, device, .. }, ranks) = (self.options, self.ranks);
        let batches = self.options.accumulate * ranks.count() as u64;
        let (mut total, mut sums) = (Tensor::zeros((), DType::F32, device)?, GradStore::default());
        for number in (ranks.own() as u64..batches).step_by(ranks.count()) {
            let tokens = self.text.batch(step * batches + number, *batch, device)?;
            let loss = (self.model.loss(&tokens)? / batches as f64)?;
            let grads = optimizer.scale_loss(&loss)?.backward()?;
            if batches == 1 {
                return Ok((loss.detach(), grads));
            }
            accumulate(&mut sums, &grads, vars)?;
            total = (total + loss.detach())?;
        }
        vars.iter()
            .filter_map(|var| sums.get(var))
            .chain([&total])
            .try_for_each(|it| ranks.all_reduce(it))?;
        Ok((total, sums))
    }

    /// candle's AdamW does not clip, and has no checkpoints.
    pub fn with_candle_alone(&self) -> Result<Weights> {
        let Options { out, stop_at, schedule, batch, device, .. } = self.options;
        let mut optimizer =
            candle_nn::AdamW::new(self.model.vars.all_vars(), ParamsAdamW::default())?;
        let mut progress = Progress::new(out, 0..*stop_at)?;
        for step in 0..*stop_at {
            let began = Instant::now();
            let loss = self.model.loss(&self.text.batch(step, *batch, device)?)?;
            optimizer.set_learning_rate(schedule.at(step));
            optimizer.backward_step(&loss)?;
            progress.record(read_finite(&loss, step)?, began)?;
        }
        Ok(self.weights())
    }

    fn save(
        &self,
        checkpoints: &Checkpoints,
        step: u64,
        optimizer: &Fused<AdamW>,
        averages: &Weights,
    ) -> Result<()> {
        fs::create_dir_all(checkpoints.folder(step))?;
        let [weights, means, state] = self.files(&checkpoints.folder(step));
        optimizer.save(state)?;
        self.ranks.barrier()?;
        if self.ranks.is_first() {
            save_tensors(&weights, &self.weights())?;
            save_tensors(&means, averages)?;
            checkpoints.finish(step)?;
        }
        Ok(())
    }

    fn files(&self, checkpoint: &Path) -> [PathBuf; 3] {
        let state = format!("optimizer-{}", self.ranks.own());
        ["weights", "averages", &state].map(|name| checkpoint.join(format!("{name}.safetensors")))
    }

    /// In one order on all ranks.
    fn named_vars(&self) -> BTreeMap<String, Var> {
        self.model.vars.data().lock().expect("no other thread has it").clone().into_iter().collect()
    }

    fn weights(&self) -> Weights {
        self.named_vars().into_iter().map(|(name, var)| (name, var.into_inner())).collect()
    }
}
