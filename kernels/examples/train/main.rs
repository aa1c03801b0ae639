//! Trains a small GPT in candle on a text file, with kernwise's optimizers or with candle's AdamW.

mod model;
mod options;
#[path = "../common/output.rs"]
mod output;
mod text;

use std::f64::consts::PI;
use std::fs::{self, File};
use std::io::Write;
use std::path::{Path, PathBuf};
use std::process::ExitCode;
use std::time::Instant;

use candle_core::DType;
use candle_nn::{ParamsAdamW, VarMap};
use indicatif::{ProgressBar, ProgressStyle};
use kernwise_kernels::candle::Fused;
use kernwise_kernels::optim::{self, LearningRate, LossScale, Optimizer, Rule};

use crate::model::Gpt;
use crate::options::{Options, USAGE};
use crate::text::Text;

type Result<T, E = Box<dyn std::error::Error>> = std::result::Result<T, E>;

/// The steps between held-out losses, and between checkpoints.
const INTERVAL: u64 = 50;
const WARM_UP: f64 = 20.0;

struct Run {
    options: Options,
    text: Text,
    vars: VarMap,
    model: Gpt,
}

impl Run {
    fn with_rule<R: Rule + LearningRate>(mut self, rule: R) -> Result<()> {
        let mut optimizer = Optimizer::new(rule);
        if let Some(max_norm) = self.options.clip {
            optimizer = optimizer.clip_norm(max_norm);
        }
        if self.options.dtype == DType::F16 {
            optimizer = optimizer.loss_scale(LossScale::dynamic(65536.0));
        }
        if self.options.is_compact {
            optimizer = optimizer.compact(0);
        }

        let (folder, mut done) = (self.options.resume.clone(), 0);
        if let Some(folder) = &folder {
            fs::create_dir_all(folder)?;
            done = latest_checkpoint(folder)?;
            if done > 0 {
                self.vars.load(file(folder, "weights", done))?;
                optimizer.load(file(folder, "optimizer", done))?;
            }
        }
        self.train(Fused::from_varmap(&self.vars, optimizer)?, done, |fused, step| {
            let Some(folder) = &folder else { return Ok(()) };
            // The optimizer's file appears last and all at once, so it marks a whole checkpoint.
            output::save_with_usual_mode(&file(folder, "weights", step), |path| {
                self.vars.save(path)
            })?;
            Ok(fused.save(file(folder, "optimizer", step))?)
        })
    }

    fn with_candles_adamw(self) -> Result<()> {
        let Options { resume, clip, is_compact, dtype, .. } = &self.options;
        if resume.is_some() || clip.is_some() || *is_compact || *dtype == DType::F16 {
            return Err(
                "candle's AdamW has no checkpoints, clipping, compact mode or loss scale".into()
            );
        }
        let optimizer: candle_nn::AdamW =
            candle_nn::Optimizer::new(self.vars.all_vars(), ParamsAdamW::default())?;
        self.train(optimizer, 0, |_, _| Ok(()))
    }

    fn train<O: candle_nn::Optimizer>(
        &self,
        mut optimizer: O,
        done: u64,
        save: impl Fn(&O, u64) -> Result<()>,
    ) -> Result<()> {
        let Self { options, text, model, .. } = self;
        if let (Some(path), 0) = (&options.log, done) {
            fs::write(path, "step,loss,held_out,ms\n")?;
        }
        let append = |path| File::options().create(true).append(true).open(path);
        let mut log = options.log.as_ref().map(append).transpose()?;
        let style = ProgressStyle::with_template("{bar:40} {pos}/{len} {msg}, {eta} left")?;
        let progress = ProgressBar::new(options.stop_at).with_style(style).with_position(done);

        let peak = options.lr.unwrap_or(optimizer.learning_rate());
        for step in done + 1..=options.stop_at {
            let start = Instant::now();
            let cosine = 0.55 + 0.45 * (PI * step as f64 / options.steps as f64).cos();
            optimizer.set_learning_rate(peak * cosine * f64::min(step as f64 / WARM_UP, 1.0));
            let loss = model.loss(&text.batch(step))?;
            optimizer.backward_step(&loss)?;
            let loss: f32 = loss.to_scalar()?;
            let ms = start.elapsed().as_secs_f64() * 1e3;

            let mut held_out = String::new();
            if step % INTERVAL == 0 || step == options.stop_at {
                held_out = format!("{:.5}", model.loss(&text.held_out())?.to_scalar::<f32>()?);
                progress.suspend(|| println!("step {step}: loss {loss:.5}, held out {held_out}"));
                save(&optimizer, step)?;
            }
            log.iter_mut().try_for_each(|log| writeln!(log, "{step},{loss},{held_out},{ms:.3}"))?;
            progress.set_message(format!("loss {loss:.3}"));
            progress.inc(1);
        }
        progress.finish_and_clear();
        Ok(())
    }
}

fn file(folder: &Path, part: &str, step: u64) -> PathBuf {
    folder.join(format!("{part}-{step}.safetensors"))
}

/// The step of the latest checkpoint, or 0.
fn latest_checkpoint(folder: &Path) -> Result<u64> {
    let steps = fs::read_dir(folder)?.filter_map(|entry| {
        let name = entry.ok()?.file_name().into_string().ok()?;
        name.strip_prefix("optimizer-")?.strip_suffix(".safetensors")?.parse().ok()
    });
    Ok(steps.max().unwrap_or(0))
}

fn run() -> Result<()> {
    let (options, vars) = (Options::parse()?, VarMap::new());
    let (text, model) =
        (Text::read(&options.text)?, Gpt::new(&vars, &options.device, options.dtype)?);
    let run = Run { options, text, vars, model };
    match run.options.optimizer.as_str() {
        "adagrad" => run.with_rule(optim::Adagrad::default()),
        "adam" => run.with_rule(optim::Adam::default()),
        "adamw" => run.with_rule(optim::AdamW::default()),
        "lamb" => run.with_rule(optim::Lamb::default()),
        "lars" => run.with_rule(optim::Lars::default()),
        "lion" => run.with_rule(optim::Lion::default()),
        "rmsprop" => run.with_rule(optim::RmsProp::default()),
        "sgd" => run.with_rule(optim::Sgd { momentum: 0.9, ..Default::default() }),
        "candle-adamw" => run.with_candles_adamw(),
        other => Err(format!("there is no optimizer `{other}`\n\n{USAGE}").into()),
    }
}

fn main() -> ExitCode {
    let outcome = run().inspect_err(|error| eprintln!("error: {error}"));
    if outcome.is_ok() { ExitCode::SUCCESS } else { ExitCode::FAILURE }
}
