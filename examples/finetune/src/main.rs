//! Fine-tunes a Llama on a text file, in candle with kernwise's layers and optimizer.

mod checkpoints;
mod config;
mod hub;
mod layers;
mod model;
mod options;
#[path = "../../../kernels/examples/common/output.rs"]
mod output;
mod pretrained;
mod progress;
mod ranks;
mod text;
mod training;

use std::process::ExitCode;

use anyhow::{Context, Result, ensure};
use candle_core::DType;

use crate::checkpoints::Checkpoints;
use crate::model::Llama;
use crate::options::{Moments, Options};
use crate::pretrained::Pretrained;
use crate::ranks::Ranks;
use crate::text::Text;
use crate::training::Training;

fn run(options: &Options, ranks: Ranks) -> Result<()> {
    let Options { model: name, out, device, dtype, length, accumulate, average, .. } = options;
    let is_plain = !options.resumes
        && average.is_none()
        && *dtype != DType::F16
        && options.moments == Moments::F32;
    ensure!(
        !options.is_candle_alone || (is_plain && *accumulate == 1 && ranks.count() == 1),
        "`--candle-alone` takes one batch a step on one rank, with no `--resume`, `--average`, `--moments` or f16"
    );
    let text = text::read(&options.text)?;
    let pretrained = Pretrained::open(name)?;
    let config = pretrained.config()?;
    let text = Text::new(&text, &pretrained.tokenizer()?, *length)?;

    let settings =
        format!("{}, on {} ranks, with {}", options.settings, ranks.count(), text.fingerprint());
    let checkpoints = Checkpoints::new(out, settings);
    let done = checkpoints.start(options.resumes)?;
    ensure!(done <= options.stop_at, "the run has taken {done} steps; pass a later `--stop-at`");
    let layers = if options.is_candle_alone { layers::CANDLE } else { layers::FUSED };
    let model = Llama::new(config, pretrained.weights()?, (layers, *length), (*dtype, device))?;
    if ranks.is_first() {
        let stored = if average.is_some() { DType::F32 } else { *dtype };
        checkpoints
            .create()
            .and_then(|()| pretrained.copy_to(out, stored))
            .with_context(|| format!("cannot write to {}", out.display()))?;
    }

    let mut training = Training { options, model, text, ranks };
    let weights = match options.is_candle_alone {
        true => training.with_candle_alone()?,
        false => training.with_kernwise(&checkpoints, done)?,
    };
    if ranks.is_first() {
        pretrained::save_weights(out, &weights)?;
        println!("saved the model in {}", out.display());
    }
    Ok(())
}

fn main() -> ExitCode {
    let outcome = Options::parse().and_then(|options| {
        ranks::join(&kernwise::candle::device(&options.device)?, |ranks| run(&options, ranks))
    });
    let outcome = outcome.inspect_err(|error| eprintln!("error: {error:#}"));
    if outcome.is_ok() { ExitCode::SUCCESS } else { ExitCode::FAILURE }
}
