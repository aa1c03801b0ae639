//! The command line.

use std::path::PathBuf;

use candle_core::{DType, Device};

use crate::Result;

pub const USAGE: &str = "\
usage: train [TEXT] [options]

  TEXT              a file, or a folder of Markdown (default: kernwise's docs)
  --optimizer NAME  adamw (default), adam, adagrad, lamb, lars, lion, rmsprop, sgd, or candle-adamw
  --dtype TYPE      f32 (default), bf16, bf16-compact, or f16 with a dynamic loss scale
  --device NAME     cpu or cuda (default: cuda if it is built in)
  --resume FOLDER   save checkpoints there, and go on from the latest
  --steps N         the length of the learning rate's schedule (default: 300)
  --stop-at N       stop early, after this step
  --lr X            the peak learning rate (default: the rule's own)
  --clip X          the largest gradient norm (default: none)
  --log FILE        write each step's losses and milliseconds as CSV";

pub struct Options {
    pub text: PathBuf,
    pub optimizer: String,
    pub dtype: DType,
    pub is_compact: bool,
    pub device: Device,
    pub resume: Option<PathBuf>,
    pub steps: u64,
    pub stop_at: u64,
    pub lr: Option<f64>,
    pub clip: Option<f64>,
    pub log: Option<PathBuf>,
}

impl Options {
    pub fn parse() -> Result<Self> {
        use lexopt::prelude::*;

        let (mut text, mut device, mut dtype, mut optimizer) = (None, None, None, None);
        let (mut resume, mut lr, mut clip, mut log) = (None, None, None, None);
        let (mut steps, mut stop_at) = (300, u64::MAX);
        let mut parser = lexopt::Parser::from_env();
        while let Some(argument) = parser.next()? {
            match argument {
                Value(path) if text.is_none() => text = Some(path.into()),
                Long("optimizer") => optimizer = Some(parser.value()?.string()?),
                Long("dtype") => dtype = Some(parser.value()?.string()?),
                Long("device") => device = Some(parser.value()?.string()?),
                Long("resume") => resume = Some(parser.value()?.into()),
                Long("steps") => steps = parser.value()?.parse()?,
                Long("stop-at") => stop_at = parser.value()?.parse()?,
                Long("lr") => lr = Some(parser.value()?.parse()?),
                Long("clip") => clip = Some(parser.value()?.parse()?),
                Long("log") => log = Some(parser.value()?.into()),
                Long("help") | Short('h') => {
                    println!("{USAGE}");
                    std::process::exit(0);
                }
                other => return Err(format!("{}\n\n{USAGE}", other.unexpected()).into()),
            }
        }
        let (dtype, is_compact) = match dtype.as_deref() {
            None | Some("f32") => (DType::F32, false),
            Some("f16") => (DType::F16, false),
            Some("bf16") => (DType::BF16, false),
            Some("bf16-compact") => (DType::BF16, true),
            Some(other) => return Err(format!("there is no dtype `{other}`\n\n{USAGE}").into()),
        };
        let device = match device.as_deref() {
            None => Device::cuda_if_available(0)?,
            Some("cpu") => Device::Cpu,
            Some("cuda") if cfg!(feature = "candle-cuda") => Device::new_cuda(0)?,
            Some("cuda") => return Err("for CUDA, build with `--features candle-cuda`".into()),
            Some(other) => return Err(format!("there is no device `{other}`\n\n{USAGE}").into()),
        };
        if device.is_cpu() && dtype == DType::BF16 {
            return Err("candle has no bf16 matrix product on the CPU; use f16, or CUDA".into());
        }
        Ok(Self {
            text: text.unwrap_or(concat!(env!("CARGO_MANIFEST_DIR"), "/../docs").into()),
            optimizer: optimizer.unwrap_or("adamw".into()),
            stop_at: stop_at.min(steps),
            dtype,
            is_compact,
            device,
            resume,
            steps,
            lr,
            clip,
            log,
        })
    }
}
