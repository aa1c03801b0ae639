//! A model's files, from the hub or a folder, and the folder of a fine-tuned one.

use std::collections::HashMap;
use std::fs;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, anyhow};
use candle_core::{DType, Device, Tensor};
use hf_hub::api::sync::{ApiBuilder, ApiError, ApiRepo};
use serde_json::Value;
use tokenizers::Tokenizer;

use crate::output::save_with_usual_mode;

pub const WEIGHTS: &str = "model.safetensors";
/// What `transformers` reads beside the weights. A model need not have them all.
const COMPANIONS: [&str; 5] = [
    "tokenizer.json",
    "tokenizer_config.json",
    "special_tokens_map.json",
    "chat_template.jinja",
    "generation_config.json",
];

pub struct Pretrained {
    name: String,
    /// `None` if the name is a folder's.
    hub: Option<ApiRepo>,
}

impl Pretrained {
    pub fn open(name: &str) -> Result<Self> {
        let hub = if Path::new(name).is_dir() {
            None
        } else {
            Some(ApiBuilder::from_env().build()?.model(name.into()))
        };
        Ok(Self { name: name.into(), hub })
    }

    /// `None` if the model has no such file.
    fn path(&self, file: &str) -> Result<Option<PathBuf>> {
        let Some(hub) = &self.hub else {
            return Ok(Some(Path::new(&self.name).join(file)).filter(|it| it.exists()));
        };
        match hub.get(file) {
            Err(ApiError::RequestError(error)) if matches!(*error, ureq::Error::Status(404, _)) => {
                Ok(None)
            }
            other => other.map(Some).with_context(|| {
                format!("`{}` is no folder, and the hub does not give its `{file}`", self.name)
            }),
        }
    }

    fn read<T>(&self, file: &str, read: impl FnOnce(&Path) -> Result<T>) -> Result<T> {
        let name = &self.name;
        let path = self
            .path(file)?
            .with_context(|| format!("`{name}` has no `{file}`; choose a model that has one"))?;
        read(&path).with_context(|| format!("cannot read `{file}` of `{name}`"))
    }

    pub fn config(&self) -> Result<Value> {
        self.read("config.json", |path| {
            Ok(fs::read_to_string(path)?.trim_start_matches('\u{feff}').parse()?)
        })
    }

    pub fn tokenizer(&self) -> Result<Tokenizer> {
        self.read("tokenizer.json", |path| {
            let mut tokenizer = Tokenizer::from_file(path).map_err(|error| anyhow!(error))?;
            tokenizer.with_padding(None).with_truncation(None).map_err(|error| anyhow!(error))?;
            Ok(tokenizer)
        })
    }

    pub fn weights(&self) -> Result<HashMap<String, Tensor>> {
        self.read(WEIGHTS, |path| Ok(candle_core::safetensors::load(path, &Device::Cpu)?))
    }

    /// Makes `folder` a copy of this model but for its weights, which will be stored as `dtype`.
    pub fn copy_to(&self, folder: &Path, dtype: DType) -> Result<()> {
        let mut config = self.config()?;
        let dtype = match dtype {
            DType::F16 => "float16",
            DType::BF16 => "bfloat16",
            _ => "float32",
        };
        for key in ["dtype", "torch_dtype"] {
            config[key] = dtype.into();
        }
        fs::write(folder.join("config.json"), format!("{config:#}\n"))?;
        for file in COMPANIONS {
            if let Some(path) = self.path(file)? {
                fs::write(folder.join(file), fs::read(path)?)?;
            }
        }
        Ok(())
    }
}

/// Completes the folder that [`Pretrained::copy_to`] began.
pub fn save_weights(folder: &Path, weights: &HashMap<String, Tensor>) -> Result<()> {
    save_tensors(&folder.join(WEIGHTS), weights)
}

pub fn save_tensors(path: &Path, tensors: &HashMap<String, Tensor>) -> Result<()> {
    let metadata = HashMap::from([("format".into(), "pt".into())]);
    save_with_usual_mode(path, |path| safetensors::serialize_to_file(tensors, Some(metadata), path))
        .map_err(|error| anyhow!("cannot write {}: {error}", path.display()))
}
