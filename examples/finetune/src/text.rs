//! The text to learn, as batches of tokens.

use std::fs;
use std::path::Path;

use anyhow::{Context, Result, anyhow, ensure};
use candle_core::{Device, Tensor};
use tokenizers::Tokenizer;

/// A prime above any number of sequences. Steps of it go through them all before any comes again.
const STRIDE: u128 = (1 << 61) - 1;

pub fn read(path: &Path) -> Result<String> {
    let text = fs::read_to_string(path)
        .with_context(|| format!("cannot read {} as UTF-8 text", path.display()))?;
    Ok(text.trim_start_matches('\u{feff}').replace("\r\n", "\n"))
}

pub struct Text {
    tokens: Vec<u32>,
    len: usize,
}

impl Text {
    /// A text to be cut into sequences of `len` tokens.
    pub fn new(text: &str, tokenizer: &Tokenizer, len: usize) -> Result<Self> {
        let tokens =
            tokenizer.encode_fast(text, false).map_err(|error| anyhow!(error))?.get_ids().to_vec();
        ensure!(
            tokens.len() > len,
            "the text has {} tokens; give a longer one, or a `--length` below that",
            tokens.len()
        );
        Ok(Self { tokens, len })
    }

    /// Tells this text from another, for a run that resumes.
    pub fn fingerprint(&self) -> String {
        let sum: u64 = self.tokens.iter().copied().map(u64::from).sum();
        format!("{} tokens whose ids add up to {sum}", self.tokens.len())
    }

    /// Sequences, each with the token after it. They depend only on `number`, so a resumed run sees the same.
    pub fn batch(&self, number: u64, size: usize, device: &Device) -> Result<Tensor> {
        let (count, first) =
            ((self.tokens.len() - 1) / self.len, u128::from(number) * size as u128);
        let starts = (first..first + size as u128)
            .map(|at| (at * STRIDE % count as u128) as usize * self.len);
        let tokens = starts.flat_map(|start| &self.tokens[start..=start + self.len]).copied();
        Ok(Tensor::from_vec(tokens.collect(), (size, self.len + 1), device)?)
    }
}
