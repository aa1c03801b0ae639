//! A model's `config.json`.

use anyhow::{Context, Result, ensure};
use serde_json::{Value, json};

pub struct Config {
    pub vocabulary: usize,
    pub width: usize,
    pub hidden: usize,
    pub layers: usize,
    pub heads: usize,
    /// The heads of the keys and of the values. Several heads of queries may share each.
    pub key_heads: usize,
    pub head_size: usize,
    pub eps: f32,
    pub rope_theta: f64,
    pub ties_embeddings: bool,
    /// The token that pads a sequence.
    pub padding: Option<u32>,
}

impl Config {
    pub fn new(json: &Value) -> Result<Self> {
        ensure!(
            json["model_type"] == "llama",
            "its `model_type` is {}; choose a Llama",
            json["model_type"]
        );
        let only = [
            ("/hidden_act", json!("silu")),
            ("/attention_bias", json!(false)),
            ("/mlp_bias", json!(false)),
            ("/attention_dropout", json!(0.0)),
            ("/rope_scaling", json!(null)),
            ("/rope_parameters/rope_type", json!("default")),
        ];
        for (key, known) in only {
            let found = json.pointer(key).unwrap_or(&known);
            let is_known =
                *found == known || (found.is_number() && found.as_f64() == known.as_f64());
            ensure!(is_known, "its `{}` is {found}; choose a model that has {known}", &key[1..]);
        }

        let size = |key: &str| {
            let size = json[key].as_u64().filter(|&size| size > 0);
            size.map(|size| size as usize).with_context(|| format!("it needs a positive `{key}`"))
        };
        let (width, heads) = (size("hidden_size")?, size("num_attention_heads")?);
        let theta = json["rope_parameters"]["rope_theta"].as_f64().or(json["rope_theta"].as_f64());
        Ok(Self {
            vocabulary: size("vocab_size")?,
            width,
            hidden: size("intermediate_size")?,
            layers: size("num_hidden_layers")?,
            heads,
            key_heads: size("num_key_value_heads").unwrap_or(heads),
            head_size: size("head_dim").unwrap_or(width / heads),
            eps: json["rms_norm_eps"].as_f64().unwrap_or(1e-6) as f32,
            rope_theta: theta.unwrap_or(10_000.0),
            ties_embeddings: json["tie_word_embeddings"] == true,
            padding: json["pad_token_id"].as_u64().map(|token| token as u32),
        })
    }
}
