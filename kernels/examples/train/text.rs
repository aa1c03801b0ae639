//! The text to learn, with a tenth of it held out.

use std::fs;
use std::path::Path;

use crate::Result;
use crate::model::CONTEXT;

const BATCH: usize = 16;
const PIECE: usize = CONTEXT + 1;
/// The text is dealt out in runs of this length, so that both parts come from all over it.
const RUN: usize = 8 * PIECE;

pub struct Text {
    training: Vec<u8>,
    held_out: Vec<u8>,
}

impl Text {
    /// Reads a file, or all the Markdown files in a folder.
    pub fn read(path: &Path) -> Result<Self> {
        let bytes =
            read_all(path).map_err(|error| format!("cannot read {}: {error}", path.display()))?;
        if bytes.len() < 10 * RUN {
            return Err(
                format!("{} is too short; it needs {} bytes", path.display(), 10 * RUN).into()
            );
        }
        let (mut training, mut held_out) = (Vec::new(), Vec::new());
        for (number, run) in bytes.chunks(RUN).enumerate() {
            if number % 10 == 9 { &mut held_out } else { &mut training }.extend(run);
        }
        Ok(Self { training, held_out })
    }

    /// It depends only on the step, so a resumed run sees the same text.
    pub fn batch(&self, step: u64) -> Vec<&[u8]> {
        let mut random = fastrand::Rng::with_seed(step);
        let start = |_| random.usize(..self.training.len() - PIECE);
        (0..BATCH).map(start).map(|start| &self.training[start..][..PIECE]).collect()
    }

    pub fn held_out(&self) -> Vec<&[u8]> {
        self.held_out.chunks_exact(PIECE).take(128).collect()
    }
}

fn read_all(path: &Path) -> std::io::Result<Vec<u8>> {
    if !path.is_dir() {
        return fs::read(path);
    }
    let mut files =
        fs::read_dir(path)?.map(|entry| Ok(entry?.path())).collect::<std::io::Result<Vec<_>>>()?;
    files.retain(|file| file.extension().is_some_and(|extension| extension == "md"));
    files.sort();
    Ok(files.iter().map(fs::read).collect::<Result<Vec<_>, _>>()?.concat())
}
