//! The command line.

use std::num::{NonZeroU64, NonZeroUsize};
use std::path::PathBuf;

use anyhow::{Context, Result, bail, ensure};
use candle_core::{DType, Device};
use kernwise_kernels::optim::Schedule;

const USAGE: &str = "\
usage: finetune TEXT [options]

  TEXT             a file of UTF-8 text to learn
  --model NAME     a Llama on the Hugging Face hub, or its folder
                   (default: HuggingFaceTB/SmolLM2-135M-Instruct)
  --out FOLDER     where the model, its checkpoints and log.csv go (default: finetuned)
  --resume         go on from the checkpoint there, with the same options as before
  --device NAME    cpu or cuda (default: cuda if it is built in)
  --dtype TYPE     f32, bf16, or f16 with a dynamic loss scale (default: bf16 on CUDA, else f32)
  --steps N        the length of the run (default: 200)
  --stop-at N      stop early, after this step
  --save-every N   the steps between checkpoints (default: 50)
  --length N       the tokens in a sequence (default: 512 on CUDA, else 128)
  --batch N        the sequences in a batch (default: 8 on CUDA, else 2)
  --accumulate N   the batches in a step, on each rank (default: 1)
  --lr X           the peak learning rate (default: 1e-4)
  --schedule NAME  cosine (default), linear or constant
  --warm-up N      the steps in which the rate rises (default: a twentieth of them)
  --moments TYPE   how the optimizer stores its moments: f32 (default), bf16 or 8bit
  --average DECAY  save a moving average of the weights as the model, such as with 0.99
  --candle-alone   use candle's own layers and AdamW, to compare";

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Moments {
    F32,
    Compact,
    Quantized,
}

pub struct Options {
    pub text: PathBuf,
    pub model: String,
    pub out: PathBuf,
    pub resumes: bool,
    pub device: Device,
    pub dtype: DType,
    pub stop_at: u64,
    pub save_every: u64,
    pub length: usize,
    pub batch: usize,
    pub accumulate: u64,
    pub schedule: Schedule,
    pub moments: Moments,
    pub average: Option<f64>,
    pub is_candle_alone: bool,
    /// The options that a resumed run must repeat, as they would be typed.
    pub settings: String,
}

impl Options {
    pub fn parse() -> Result<Self> {
        use lexopt::prelude::*;

        let (mut text, mut model, mut out) = (None, None, None);
        let (mut device, mut dtype, mut schedule, mut moments) = (None, None, None, None);
        let [mut steps, mut stop_at, mut save_every, mut accumulate] = [None::<NonZeroU64>; 4];
        let [mut length, mut batch] = [None::<NonZeroUsize>; 2];
        let (mut lr, mut warm_up, mut average) = (1e-4_f64, None, None);
        let (mut resumes, mut is_candle_alone) = (false, false);
        let mut parser = lexopt::Parser::from_env();
        while let Some(argument) = parser.next()? {
            match argument {
                Value(path) if text.is_none() => text = Some(path.into()),
                Long("model") => model = Some(parser.value()?.string()?),
                Long("out") => out = Some(parser.value()?.into()),
                Long("resume") => resumes = true,
                Long("device") => device = Some(parser.value()?.string()?),
                Long("dtype") => dtype = Some(parser.value()?.string()?),
                Long("steps") => steps = Some(parser.value()?.parse()?),
                Long("stop-at") => stop_at = Some(parser.value()?.parse()?),
                Long("save-every") => save_every = Some(parser.value()?.parse()?),
                Long("length") => length = Some(parser.value()?.parse()?),
                Long("batch") => batch = Some(parser.value()?.parse()?),
                Long("accumulate") => accumulate = Some(parser.value()?.parse()?),
                Long("lr") => lr = parser.value()?.parse()?,
                Long("schedule") => schedule = Some(parser.value()?.string()?),
                Long("warm-up") => warm_up = Some(parser.value()?.parse()?),
                Long("moments") => moments = Some(parser.value()?.string()?),
                Long("average") => average = Some(parser.value()?.parse()?),
                Long("candle-alone") => is_candle_alone = true,
                Long("help") | Short('h') => {
                    println!("{USAGE}");
                    std::process::exit(0);
                }
                other => bail!("{}\n\n{USAGE}", other.unexpected()),
            }
        }

        let device = match device.as_deref() {
            None => Device::cuda_if_available(0)?,
            Some("cpu") => Device::Cpu,
            Some("cuda") if cfg!(feature = "candle-cuda") => Device::new_cuda(0)?,
            Some("cuda") => bail!("for CUDA, build with `--features candle-cuda`"),
            Some(other) => bail!("there is no device `{other}`; choose cpu or cuda"),
        };
        let dtype = match (dtype.as_deref(), device.is_cpu()) {
            (Some("f32"), _) | (None, true) => DType::F32,
            (Some("f16"), _) => DType::F16,
            (Some("bf16") | None, false) => DType::BF16,
            (Some("bf16"), true) => {
                bail!("candle has no bf16 matrix product on the CPU; use f32, or CUDA")
            }
            (Some(other), _) => bail!("there is no dtype `{other}`; choose f32, bf16 or f16"),
        };
        let moments = match moments.as_deref() {
            None | Some("f32") => Moments::F32,
            Some("bf16") => Moments::Compact,
            Some("8bit") => Moments::Quantized,
            Some(other) => bail!("there are no moments of `{other}`; choose f32, bf16 or 8bit"),
        };
        let steps = steps.map_or(200, u64::from);
        let (decay, warm_up) =
            (schedule.as_deref().unwrap_or("cosine"), warm_up.unwrap_or(steps / 20));
        let schedule = match decay {
            "cosine" => Schedule::cosine(lr, steps),
            "linear" => Schedule::linear(lr, steps),
            "constant" => Schedule::constant(lr),
            other => {
                bail!("there is no schedule `{other}`; choose cosine, linear or constant")
            }
        };
        ensure!(lr.is_finite() && lr >= 0.0, "`--lr` is {lr}; pass a number that is 0 or more");
        ensure!(
            average.is_none_or(|decay| (0.0..1.0).contains(&decay)),
            "`--average` must be at least 0 and below 1"
        );
        let model = model.unwrap_or("HuggingFaceTB/SmolLM2-135M-Instruct".into());
        let length = length.map_or(if device.is_cpu() { 128 } else { 512 }, usize::from);
        let batch = batch.map_or(if device.is_cpu() { 2 } else { 8 }, usize::from);
        let accumulate = accumulate.map_or(1, u64::from);
        let settings = format!(
            "--model {model} --dtype {} --steps {steps} --length {length} --batch {batch} --accumulate \
             {accumulate} --lr {lr} --schedule {decay} --warm-up {warm_up}{}{}",
            dtype.as_str(),
            ["", " --moments bf16", " --moments 8bit"][moments as usize],
            average.map_or(String::new(), |decay| format!(" --average {decay}"))
        );
        Ok(Self {
            text: text.with_context(|| format!("name a text file\n\n{USAGE}"))?,
            model,
            out: out.unwrap_or("finetuned".into()),
            stop_at: stop_at.map_or(steps, |step| steps.min(step.get())),
            save_every: save_every.map_or(50, u64::from),
            length,
            batch,
            accumulate,
            schedule: schedule.warm_up(warm_up),
            resumes,
            device,
            dtype,
            moments,
            average,
            is_candle_alone,
            settings,
        })
    }
}
