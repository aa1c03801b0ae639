//! Takes clipped AdamW steps on a model in safetensors files. See `USAGE`.

#[path = "common/output.rs"]
mod output;

use std::error::Error;
use std::path::{Path, PathBuf};
use std::process::ExitCode;
use std::time::Instant;

use bytemuck::{Pod, cast_slice, pod_collect_to_vec};
use kernwise::{Buffer, Device, Storage, View, ViewMut, bf16, f16};
use kernwise_kernels::optim::{AdamW, Optimizer, Param};
use safetensors::tensor::TensorView;
use safetensors::{Dtype, SafeTensors};

type Result<T> = std::result::Result<T, Box<dyn Error>>;

const USAGE: &str = "\
usage: step WEIGHTS GRADIENTS OUTPUT [options]

Reads two safetensors files of f32, f16 or bf16 tensors, takes clipped AdamW steps with the same
gradients each time, and writes the new weights. A weight with no gradient is copied unchanged.

  --device NAME       cpu, cuda or wgpu (default: the best there is)
  --steps N           (default: 10)
  --lr X              (default: 0.001)
  --weight-decay X    (default: 0.01)
  --max-norm X        (default: 1)";

struct Options {
    files: [PathBuf; 3],
    device: Option<String>,
    steps: usize,
    rule: AdamW,
    max_norm: f64,
}

/// Returns nothing if only help was asked for.
fn parse_options() -> Result<Option<Options>> {
    use lexopt::prelude::*;

    let (mut files, mut device, mut steps, mut max_norm) = (Vec::new(), None, 10, 1.0);
    let mut rule = AdamW::default();
    let mut parser = lexopt::Parser::from_env();
    while let Some(argument) = parser.next()? {
        match argument {
            Long("device") => device = Some(parser.value()?.string()?),
            Long("steps") => steps = parser.value()?.parse()?,
            Long("lr") => rule.lr = parser.value()?.parse()?,
            Long("weight-decay") => rule.weight_decay = parser.value()?.parse()?,
            Long("max-norm") => max_norm = parser.value()?.parse()?,
            Long("help") | Short('h') => return Ok(None),
            Value(file) => files.push(PathBuf::from(file)),
            _ => return Err(format!("{}\n\n{USAGE}", argument.unexpected()).into()),
        }
    }
    let files = files.try_into().map_err(|_| format!("three files are needed\n\n{USAGE}"))?;
    if steps == 0 {
        return Err("--steps must be at least 1".into());
    }
    Ok(Some(Options { files, device, steps, rule, max_norm }))
}

/// Converts elements between the host's byte order and safetensors' little-endian one.
fn swap_unless_little_endian<S>(bytes: &[u8]) -> Vec<u8> {
    let mut bytes = bytes.to_vec();
    if cfg!(target_endian = "big") {
        bytes.chunks_mut(size_of::<S>()).for_each(<[u8]>::reverse);
    }
    bytes
}

/// A tensor on the device, in the type that its file had.
enum Tensor {
    F32(Buffer<f32>),
    F16(Buffer<f16>),
    Bf16(Buffer<bf16>),
}

impl Tensor {
    fn upload(device: &Device, name: &str, tensor: &TensorView) -> Result<Self> {
        fn typed<S: Storage + Pod>(device: &Device, bytes: &[u8]) -> Result<Buffer<S>> {
            Ok(device.upload(&pod_collect_to_vec(&swap_unless_little_endian::<S>(bytes)))?)
        }

        match tensor.dtype() {
            Dtype::F32 => typed(device, tensor.data()).map(Self::F32),
            Dtype::F16 => typed(device, tensor.data()).map(Self::F16),
            Dtype::BF16 => typed(device, tensor.data()).map(Self::Bf16),
            other => Err(format!("`{name}` is {other}; convert it to F32, F16 or BF16").into()),
        }
    }

    fn view(&self) -> View<'_, f32> {
        match self {
            Self::F32(buffer) => buffer.view(),
            Self::F16(buffer) => buffer.view(),
            Self::Bf16(buffer) => buffer.view(),
        }
    }

    fn view_mut(&mut self) -> ViewMut<'_, f32> {
        match self {
            Self::F32(buffer) => buffer.view_mut(),
            Self::F16(buffer) => buffer.view_mut(),
            Self::Bf16(buffer) => buffer.view_mut(),
        }
    }

    fn to_bytes(&self) -> Result<Vec<u8>> {
        fn typed<S: Storage + Pod>(buffer: &Buffer<S>) -> Result<Vec<u8>> {
            Ok(swap_unless_little_endian::<S>(cast_slice(&buffer.to_vec()?)))
        }

        match self {
            Self::F32(buffer) => typed(buffer),
            Self::F16(buffer) => typed(buffer),
            Self::Bf16(buffer) => typed(buffer),
        }
    }
}

struct Layer<'file> {
    name: &'file str,
    weights: Tensor,
    grads: Tensor,
    /// What a step moves: weights and both moments each way, and the gradients twice.
    traffic: usize,
}

fn upload<'f>(
    device: &Device,
    weights: &SafeTensors,
    grads: &'f SafeTensors,
) -> Result<Vec<Layer<'f>>> {
    let mut grads: Vec<_> = grads.iter().collect();
    grads.sort_by_key(|(name, _)| *name);
    if grads.is_empty() {
        return Err("the gradients' file holds no tensors".into());
    }
    let layers = grads.into_iter().map(|(name, grad)| {
        let weight = weights.tensor(name);
        let weight = weight.map_err(|_| format!("`{name}` has a gradient but no weights"))?;
        let (shape, grad_shape) = (weight.shape(), grad.shape());
        if shape != grad_shape {
            return Err(
                format!("`{name}` has shape {shape:?} but its gradient {grad_shape:?}").into()
            );
        }
        Ok(Layer {
            name,
            weights: Tensor::upload(device, name, &weight)?,
            grads: Tensor::upload(device, name, &grad)?,
            traffic: 2
                * (weight.data().len() + grad.data().len() + 8 * shape.iter().product::<usize>()),
        })
    });
    layers.collect()
}

fn train(device: &Device, layers: &mut [Layer], options: &Options) -> Result<()> {
    let mut optimizer = Optimizer::new(options.rule).clip_norm(options.max_norm);
    let mut seconds = Vec::new();
    for number in 0..options.steps {
        let start = Instant::now();
        let params =
            layers.iter_mut().map(|it| Param::new(it.name, it.weights.view_mut(), it.grads.view()));
        let step = optimizer.step(params)?;
        device.synchronize()?;
        seconds.push(start.elapsed().as_secs_f64());
        if number == 0 {
            let report = step.report()?;
            println!("gradient norm: {}", report.grad_norm.unwrap_or_default());
            if report.skipped.is_some() {
                return Err("the gradients are not finite, so no step can be taken".into());
            }
        }
    }
    // The first step compiles and allocates; the lower median leaves it out where it can.
    seconds.sort_by(f64::total_cmp);
    let median = seconds[(seconds.len() - 1) / 2];
    let traffic: usize = layers.iter().map(|layer| layer.traffic).sum();
    println!("time a step: {:.3} ms ({:.1} GB/s)", median * 1e3, traffic as f64 / median / 1e9);
    Ok(())
}

fn save(path: &Path, original: &[u8], weights: &SafeTensors, layers: &[Layer]) -> Result<()> {
    let updated = layers.iter().map(|layer| Ok((layer.name, layer.weights.to_bytes()?)));
    let updated = updated.collect::<Result<std::collections::HashMap<_, _>>>()?;
    let tensors = weights.iter().map(|(name, old)| {
        let data = updated.get(name).map_or(old.data(), Vec::as_slice);
        Ok((name, TensorView::new(old.dtype(), old.shape().to_vec(), data)?))
    });
    let metadata = SafeTensors::read_metadata(original)?.1.metadata().clone();
    let tensors = tensors.collect::<Result<Vec<_>>>()?;
    let saved = output::save_with_usual_mode(path, |path| {
        safetensors::serialize_to_file(tensors, metadata, path)
    });
    Ok(saved.map_err(|error| format!("cannot write {}: {error}", path.display()))?)
}

fn read(path: &Path) -> Result<Vec<u8>> {
    Ok(std::fs::read(path).map_err(|error| format!("cannot read {}: {error}", path.display()))?)
}

fn parse<'a>(path: &Path, bytes: &'a [u8]) -> Result<SafeTensors<'a>> {
    let parsed = SafeTensors::deserialize(bytes);
    Ok(parsed.map_err(|error| format!("{} is not a safetensors file: {error}", path.display()))?)
}

fn run() -> Result<()> {
    let Some(options) = parse_options()? else {
        println!("{USAGE}");
        return Ok(());
    };
    let [weights_path, grads_path, output_path] = &options.files;
    let device = options.device.as_deref().map_or_else(Device::best, Device::open)?;
    let (weights_file, grads_file) = (read(weights_path)?, read(grads_path)?);
    let (weights, grads) = (parse(weights_path, &weights_file)?, parse(grads_path, &grads_file)?);

    let mut layers = upload(&device, &weights, &grads)?;
    let count: usize = layers.iter().map(|layer| layer.weights.view().len()).sum();
    println!("device: {device}");
    println!("updating {count} weights in {} of {} tensors", layers.len(), weights.len());
    train(&device, &mut layers, &options)?;
    save(output_path, &weights_file, &weights, &layers)
}

fn main() -> ExitCode {
    let outcome = run().inspect_err(|error| eprintln!("error: {error}"));
    if outcome.is_ok() { ExitCode::SUCCESS } else { ExitCode::FAILURE }
}
