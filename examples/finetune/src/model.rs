//! A Llama, with the weights' names and layout that `transformers` has.

use std::collections::HashMap;

use anyhow::{Context, ensure};
use candle_core::{DType, Device, Result, Tensor, Var};
use candle_nn::VarMap;

use crate::config::Config;
use crate::layers::{Causal, Layers};

struct Block {
    attention_norm: Tensor,
    query: Tensor,
    key: Tensor,
    value: Tensor,
    output: Tensor,
    hidden_norm: Tensor,
    gate: Tensor,
    up: Tensor,
    down: Tensor,
}

pub struct Llama {
    pub vars: VarMap,
    config: Config,
    layers: Layers,
    embeddings: Tensor,
    blocks: Vec<Block>,
    norm: Tensor,
    head: Tensor,
    cos: Tensor,
    sin: Tensor,
    causal: Causal,
}

fn linear(x: &Tensor, weight: &Tensor) -> Result<Tensor> {
    x.matmul(&weight.t()?)
}

impl Llama {
    /// A model for sequences of `len` tokens.
    pub fn new(
        config: Config,
        mut weights: HashMap<String, Tensor>,
        (layers, len): (Layers, usize),
        (dtype, device): (DType, &Device),
    ) -> anyhow::Result<Self> {
        let Config { vocabulary, width, hidden, heads, key_heads, head_size, .. } = config;
        let mut vars = HashMap::new();
        let mut take = |name: &str, shape: &[usize]| -> anyhow::Result<Tensor> {
            let name = format!("{name}.weight");
            let weight =
                weights.remove(&name).with_context(|| format!("the weights lack `{name}`"))?;
            ensure!(
                weight.dims() == shape,
                "`{name}` is {:?}, but `config.json` makes it {shape:?}",
                weight.dims()
            );
            let var = Var::from_tensor(&weight.to_dtype(dtype)?.to_device(device)?)?;
            vars.insert(name, var.clone());
            Ok(var.into_inner())
        };
        let blocks = (0..config.layers).map(|layer| {
            let mut take =
                |part: &str, shape: &[usize]| take(&format!("model.layers.{layer}.{part}"), shape);
            Ok(Block {
                attention_norm: take("input_layernorm", &[width])?,
                query: take("self_attn.q_proj", &[heads * head_size, width])?,
                key: take("self_attn.k_proj", &[key_heads * head_size, width])?,
                value: take("self_attn.v_proj", &[key_heads * head_size, width])?,
                output: take("self_attn.o_proj", &[width, heads * head_size])?,
                hidden_norm: take("post_attention_layernorm", &[width])?,
                gate: take("mlp.gate_proj", &[hidden, width])?,
                up: take("mlp.up_proj", &[hidden, width])?,
                down: take("mlp.down_proj", &[width, hidden])?,
            })
        });
        let blocks = blocks.collect::<anyhow::Result<_>>()?;
        let (embeddings, norm) =
            (take("model.embed_tokens", &[vocabulary, width])?, take("model.norm", &[width])?);
        let head = if config.ties_embeddings {
            embeddings.clone()
        } else {
            take("lm_head", &[vocabulary, width])?
        };

        let frequency = |pair: usize| config.rope_theta.powf(-2.0 * pair as f64 / head_size as f64);
        let angles =
            (0..len).flat_map(|at| (0..head_size / 2).map(move |pair| at as f64 * frequency(pair)));
        let angles = Tensor::from_vec(angles.collect(), (len, head_size / 2), &Device::Cpu)?;
        let [cos, sin] =
            [angles.cos()?, angles.sin()?].map(|it| it.to_dtype(dtype)?.to_device(device));
        // The heads of queries that share their keys are stacked, so the keys need no copies.
        let causal = Causal {
            positions: Tensor::arange(0, len as u32, device)?.repeat(heads / key_heads)?,
            mask: Tensor::tril2(len, dtype, device)?.log()?.repeat((heads / key_heads, 1))?,
        };
        let map = VarMap::new();
        *map.data().lock().expect("no other thread has it") = vars;
        Ok(Self {
            vars: map,
            config,
            layers,
            embeddings,
            blocks,
            norm,
            head,
            cos: cos?,
            sin: sin?,
            causal,
        })
    }

    /// The mean loss in nats. Each row of `tokens` is a sequence and the one token after it.
    pub fn loss(&self, tokens: &Tensor) -> Result<Tensor> {
        let (batch, len) = (tokens.dim(0)?, tokens.dim(1)? - 1);
        let [inputs, labels] = [0, 1].map(|start| tokens.narrow(1, start, len)?.flatten_all());
        let normalized = |x: &Tensor, weight| (self.layers.rms_norm)(x, weight, self.config.eps);

        let mut x = self.embed(&inputs?)?;
        for block in &self.blocks {
            x = (self.attend(block, &normalized(&x, &block.attention_norm)?, (batch, len))? + x)?;
            let input = normalized(&x, &block.hidden_norm)?;
            let hidden =
                (self.layers.swiglu)(&linear(&input, &block.gate)?, &linear(&input, &block.up)?)?;
            x = (linear(&hidden, &block.down)? + x)?;
        }
        (self.layers.cross_entropy)(&linear(&normalized(&x, &self.norm)?, &self.head)?, &labels?)
    }

    /// As in `transformers`, looking up the padding token gives its row no gradient.
    fn embed(&self, tokens: &Tensor) -> Result<Tensor> {
        let rows = self.embeddings.embedding(tokens)?;
        let Some(padding) = self.config.padding else { return Ok(rows) };
        tokens
            .eq(padding)?
            .unsqueeze(1)?
            .broadcast_as(rows.shape())?
            .where_cond(&rows.detach(), &rows)
    }

    /// `x` has a row for each position of each sequence.
    fn attend(&self, block: &Block, x: &Tensor, (batch, len): (usize, usize)) -> Result<Tensor> {
        let Config { key_heads, head_size, .. } = self.config;
        let by_head =
            |weight| linear(x, weight)?.reshape((batch, len, (), head_size))?.transpose(1, 2);
        let rotated = |weight| (self.layers.rope)(&by_head(weight)?, &self.cos, &self.sin);

        let queries = rotated(&block.query)?.reshape((batch, key_heads, (), head_size))?;
        let scores = queries.matmul(&rotated(&block.key)?.contiguous()?.t()?)?;
        let attention =
            (self.layers.causal_softmax)(&scores, &self.causal, (head_size as f32).sqrt().recip())?;
        let mixed = attention.matmul(&by_head(&block.value)?.contiguous()?)?.reshape((
            batch,
            (),
            len,
            head_size,
        ))?;
        linear(&mixed.transpose(1, 2)?.reshape((batch * len, ()))?, &block.output)
    }
}
