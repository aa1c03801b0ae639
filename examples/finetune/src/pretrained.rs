//! A model's files, from the hub or a folder, and the folder of a fine-tuned one.

use std::collections::HashMap;
use std::fs;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, anyhow, ensure};
use candle_core::{DType, Device, Tensor};
use serde_json::Value;
use tokenizers::Tokenizer;

use crate::config::Config;
use crate::hub;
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
    folder: PathBuf,
}

impl Pretrained {
    /// `name` is a folder's, or else a model's on the hub.
    pub fn open(name: &str) -> Result<Self> {
        let in_folder = |folder: &Path| Self { name: name.into(), folder: folder.into() };
        if Path::new(name).is_dir() {
            return Ok(in_folder(name.as_ref()));
        }
        let folder = hub::folder(name)?;
        if !folder.exists() {
            let draft = tempfile::tempdir_in(folder.with_file_name(""))?;
            // A model that cannot be trained is refused before its weights are fetched.
            hub::download(name, "config.json", draft.path())?;
            in_folder(draft.path()).config()?;
            for file in [WEIGHTS].into_iter().chain(COMPANIONS) {
                hub::download(name, file, draft.path())?;
            }
            // An incomplete model is not kept, so that the hub is asked again.
            [WEIGHTS, "tokenizer.json"]
                .iter()
                .try_for_each(|file| in_folder(draft.path()).read(file, |_| Ok(())))?;
            // Another rank may have been quicker.
            fs::rename(&draft, &folder)
                .or_else(|error| if folder.exists() { Ok(()) } else { Err(error) })?;
        }
        Ok(in_folder(&folder))
    }

    fn read<T>(&self, file: &str, read: impl FnOnce(&Path) -> Result<T>) -> Result<T> {
        let (name, path) = (&self.name, self.folder.join(file));
        ensure!(
            path.exists(),
            "`{name}` has no `{file}`; name a folder or a model on the hub that has one"
        );
        read(&path).with_context(|| format!("cannot read `{file}` of `{name}`"))
    }

    pub fn config(&self) -> Result<Config> {
        Config::new(&self.config_json()?).with_context(|| format!("cannot train `{}`", self.name))
    }

    fn config_json(&self) -> Result<Value> {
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
        let mut config = self.config_json()?;
        let dtype = match dtype {
            DType::F16 => "float16",
            DType::BF16 => "bfloat16",
            _ => "float32",
        };
        for key in ["dtype", "torch_dtype"] {
            config[key] = dtype.into();
        }
        fs::write(folder.join("config.json"), format!("{config:#}\n"))?;
        for file in COMPANIONS.into_iter().filter(|file| self.folder.join(file).exists()) {
            fs::write(folder.join(file), fs::read(self.folder.join(file))?)?;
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
