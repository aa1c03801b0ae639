//! Downloads from the Hugging Face hub.

use std::env;
use std::fs::{self, File};
use std::io;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use indicatif::ProgressBar;

/// Where a model of the hub is kept once it has been fetched.
pub fn folder(model: &str) -> Result<PathBuf> {
    let home = env::home_dir()
        .context("there is no home folder for models; pass a folder as `--model`")?;
    let models = home.join(".cache/kernwise/models");
    fs::create_dir_all(&models)?;
    Ok(models.join(model.replace('/', "--")))
}

/// Saves one of a model's files in `folder`, unless the hub says that there is no such file.
pub fn download(model: &str, file: &str, folder: &Path) -> Result<()> {
    let hub = env::var("HF_ENDPOINT").unwrap_or("https://huggingface.co".into());
    let mut request = ureq::get(&format!("{hub}/{model}/resolve/main/{file}"));
    if let Ok(token) = env::var("HF_TOKEN") {
        request = request.set("Authorization", &format!("Bearer {token}"));
    }
    let response = match request.call() {
        Err(ureq::Error::Status(404, _)) => return Ok(()),
        other => other.with_context(|| {
            format!("`{model}` is no folder, and the hub does not give its `{file}`")
        })?,
    };
    let bytes = response.header("Content-Length").and_then(|it| it.parse().ok());
    let bar = bytes.map_or_else(ProgressBar::new_spinner, ProgressBar::new);
    io::copy(&mut bar.wrap_read(response.into_reader()), &mut File::create(folder.join(file))?)
        .with_context(|| format!("cannot download `{file}` of `{model}`"))?;
    bar.finish_and_clear();
    Ok(())
}
