//! A small GPT over bytes.

use candle_core::{D, DType, Device, Result, Tensor, Var};
use candle_nn::VarMap;
use candle_nn::ops::softmax;
use kernwise::kernel;
use kernwise_kernels::math::gelu_tanh;

pub const CONTEXT: usize = 64;
const WIDTH: usize = 128;
const HEADS: usize = 4;
const LAYERS: usize = 4;

/// Makes the variables from a seed, which candle's own initialisers do not take on the CPU.
struct Maker<'a> {
    vars: &'a VarMap,
    device: &'a Device,
    dtype: DType,
    random: fastrand::Rng,
}

impl Maker<'_> {
    /// Values within `spread` of `mean`.
    fn var(&mut self, name: String, shape: &[usize], mean: f32, spread: f32) -> Result<Tensor> {
        let values =
            (0..shape.iter().product()).map(|_| mean + spread * (2.0 * self.random.f32() - 1.0));
        let values = Tensor::from_vec(values.collect(), shape, self.device)?;
        let var = Var::from_tensor(&values.to_dtype(self.dtype)?)?;
        self.vars.data().lock().expect("no other thread has it").insert(name, var.clone());
        Ok(var.into_inner())
    }

    fn linear(&mut self, name: String, inputs: usize, outputs: usize) -> Result<Linear> {
        Ok(Linear {
            weight: self.var(format!("{name}.weight"), &[inputs, outputs], 0.0, 0.035)?,
            bias: self.var(format!("{name}.bias"), &[outputs], 0.0, 0.0)?,
        })
    }

    fn gain(&mut self, name: String) -> Result<Tensor> {
        self.var(name, &[WIDTH], 1.0, 0.0)
    }
}

struct Linear {
    weight: Tensor,
    bias: Tensor,
}

impl Linear {
    fn apply(&self, x: &Tensor) -> Result<Tensor> {
        x.matmul(&self.weight)?.broadcast_add(&self.bias)
    }
}

/// RMS normalisation, in f32 since squares underflow in f16.
fn normalize(x: &Tensor, gain: &Tensor) -> Result<Tensor> {
    let wide = x.to_dtype(DType::F32)?;
    let size = (wide.sqr()?.mean_keepdim(D::Minus1)? + 1e-5)?.sqrt()?;
    wide.broadcast_div(&size)?.to_dtype(x.dtype())?.broadcast_mul(gain)
}

#[kernel(grad)]
fn bias_gelu(x: f32, bias: f32) -> f32 {
    gelu_tanh(x + bias)
}

struct Block {
    gains: [Tensor; 2],
    attend: Linear,
    project: Linear,
    expand: Linear,
    contract: Linear,
}

impl Block {
    /// `x` has a row for each position of each sequence.
    fn apply(&self, x: &Tensor, mask: &Tensor) -> Result<Tensor> {
        let all = self.attend.apply(&normalize(x, &self.gains[0])?)?;
        let all = all.reshape(((), CONTEXT, 3, HEADS, WIDTH / HEADS))?.permute((2, 0, 3, 1, 4))?;
        let [query, key, value] = [0, 1, 2].map(|part| all.get(part)?.contiguous());
        let scores = query?.matmul(&key?.t()?)?.to_dtype(DType::F32)?;
        let scores = (scores / ((WIDTH / HEADS) as f64).sqrt())?.broadcast_add(mask)?;
        let mixed = softmax(&scores, D::Minus1)?.to_dtype(x.dtype())?.matmul(&value?)?;
        let x = (x + self.project.apply(&mixed.transpose(1, 2)?.reshape(x.shape())?)?)?;

        let hidden = normalize(&x, &self.gains[1])?.matmul(&self.expand.weight)?;
        let hidden = bias_gelu::apply(&hidden, &self.expand.bias)?;
        x + self.contract.apply(&hidden)?
    }
}

pub struct Gpt {
    /// It also scores the next byte.
    tokens: Tensor,
    positions: Tensor,
    blocks: Vec<Block>,
    gain: Tensor,
    mask: Tensor,
}

impl Gpt {
    pub fn new(vars: &VarMap, device: &Device, dtype: DType) -> Result<Self> {
        let mut make = Maker { vars, device, dtype, random: fastrand::Rng::with_seed(0) };
        let blocks = (0..LAYERS).map(|layer| {
            let name = |part| format!("blocks.{layer}.{part}");
            Ok(Block {
                gains: [make.gain(name("attention_gain"))?, make.gain(name("hidden_gain"))?],
                attend: make.linear(name("attend"), WIDTH, 3 * WIDTH)?,
                project: make.linear(name("project"), WIDTH, WIDTH)?,
                expand: make.linear(name("expand"), WIDTH, 4 * WIDTH)?,
                contract: make.linear(name("contract"), 4 * WIDTH, WIDTH)?,
            })
        });
        Ok(Self {
            blocks: blocks.collect::<Result<_>>()?,
            tokens: make.var("tokens".into(), &[256, WIDTH], 0.0, 0.035)?,
            positions: make.var("positions".into(), &[CONTEXT, WIDTH], 0.0, 0.035)?,
            gain: make.gain("gain".into())?,
            mask: Tensor::tril2(CONTEXT, DType::F32, device)?.log()?,
        })
    }

    /// The mean loss in nats over some pieces of text, each one byte longer than the context.
    pub fn loss(&self, pieces: &[&[u8]]) -> Result<Tensor> {
        let bytes = pieces.concat().into_iter().map(u32::from).collect();
        let bytes = Tensor::from_vec(bytes, (pieces.len(), CONTEXT + 1), self.mask.device())?;
        let [inputs, targets] = [0, 1].map(|start| bytes.narrow(1, start, CONTEXT)?.flatten_all());

        let x = self.tokens.embedding(&inputs?)?.reshape(((), CONTEXT, WIDTH))?;
        let x = x.broadcast_add(&self.positions)?.flatten_to(1)?;
        let x = self.blocks.iter().try_fold(x, |x, block| block.apply(&x, &self.mask))?;
        let scores = normalize(&x, &self.gain)?.matmul(&self.tokens.t()?)?;
        candle_nn::loss::cross_entropy(&scores.to_dtype(DType::F32)?, &targets?)
    }
}
