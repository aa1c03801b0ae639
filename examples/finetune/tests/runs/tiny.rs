//! A Llama of a few thousand weights in a folder, and runs of the example on it.

use std::collections::HashMap;
use std::fs;
use std::path::PathBuf;
use std::process::Command;

use candle_core::{Device, Tensor};
use serde_json::{Map, json};
use tempfile::TempDir;

pub const VOCABULARY: usize = 12;
pub const WEIGHTS: &str = "model.safetensors";

pub struct Tiny(TempDir);

/// Weights near `mean` that are the same on every run.
fn scattered(shape: &[usize], seed: usize, mean: f32) -> Tensor {
    let value = |at: usize| mean + 0.1 * ((at * at + 131 * seed) as f32).sin();
    let values = Vec::from_iter((0..shape.iter().product()).map(value));
    Tensor::from_vec(values, shape, &Device::Cpu).unwrap()
}

fn weights() -> HashMap<String, Tensor> {
    let block: [(_, &[usize]); 9] = [
        ("input_layernorm", &[16]),
        ("self_attn.q_proj", &[16, 16]),
        ("self_attn.k_proj", &[8, 16]),
        ("self_attn.v_proj", &[8, 16]),
        ("self_attn.o_proj", &[16, 16]),
        ("post_attention_layernorm", &[16]),
        ("mlp.gate_proj", &[24, 16]),
        ("mlp.up_proj", &[24, 16]),
        ("mlp.down_proj", &[16, 24]),
    ];
    let blocks = (0..2)
        .flat_map(|layer| block.map(|(part, shape)| (format!("layers.{layer}.{part}"), shape)));
    let ends = [("embed_tokens".into(), &[VOCABULARY, 16][..]), ("norm".into(), &[16])];
    let all = blocks.chain(ends).enumerate().map(|(seed, (name, shape))| {
        (format!("model.{name}.weight"), scattered(shape, seed, f32::from(shape.len() == 1)))
    });
    all.collect()
}

impl Tiny {
    /// Its text counts up to the last token, again and again, in lines.
    pub fn new() -> Self {
        let tiny = Self(TempDir::new().unwrap());
        fs::create_dir(tiny.path("model")).unwrap();
        candle_core::safetensors::save(&weights(), tiny.path("model").join(WEIGHTS)).unwrap();
        let config = json!({
            "model_type": "llama", "vocab_size": VOCABULARY, "hidden_size": 16, "intermediate_size": 24,
            "num_hidden_layers": 2, "num_attention_heads": 4, "num_key_value_heads": 2,
            "tie_word_embeddings": true,
        });
        tiny.write("model/config.json", config.to_string());
        let words = Map::from_iter((0..VOCABULARY).map(|it| (it.to_string(), it.into())));
        let tokenizer = json!({
            "model": { "type": "WordLevel", "vocab": words, "unk_token": "0" },
            "pre_tokenizer": { "type": "Split", "pattern": { "Regex": "[ \n]" }, "behavior": "Removed", "invert": false },
        });
        tiny.write("model/tokenizer.json", tokenizer.to_string());
        let line = Vec::from_iter((0..VOCABULARY).map(|it| it.to_string())).join(" ") + "\n";
        tiny.write("text.txt", line.repeat(20));
        tiny
    }

    pub fn path(&self, file: &str) -> PathBuf {
        self.0.path().join(file)
    }

    pub fn read(&self, file: &str) -> String {
        fs::read_to_string(self.path(file)).unwrap()
    }

    pub fn write(&self, file: &str, contents: impl AsRef<[u8]>) {
        fs::write(self.path(file), contents).unwrap();
    }

    /// Runs the example, behind the words of `launcher` if there are any. An error is what it printed.
    pub fn launch(&self, launcher: &str, out: &str, flags: &str) -> Result<(), String> {
        let mut words = launcher.split_whitespace().chain([env!("CARGO_BIN_EXE_finetune")]);
        let mut command = Command::new(words.next().unwrap());
        command.args(words).current_dir(&self.0).args(["text.txt", "--out", out]);
        let usual = "--model model --device cpu --length 7 --batch 2 --steps 6 --lr 0.01";
        let output =
            command.args(usual.split(' ')).args(flags.split_whitespace()).output().unwrap();
        if output.status.success() {
            Ok(())
        } else {
            Err(String::from_utf8(output.stderr).unwrap())
        }
    }

    /// Runs the example, and gives the losses that it has logged.
    pub fn train(&self, out: &str, flags: &str) -> Vec<f32> {
        self.launch("", out, flags).unwrap();
        self.losses(out)
    }

    pub fn losses(&self, out: &str) -> Vec<f32> {
        let log = self.read(&format!("{out}/log.csv"));
        log.lines().skip(1).map(|line| line.split(',').nth(1).unwrap().parse().unwrap()).collect()
    }

    pub fn saved(&self, out: &str) -> Vec<u8> {
        fs::read(self.path(out).join(WEIGHTS)).unwrap()
    }
}
