//! The files from which a run resumes. Each checkpoint is a folder, named by its step.

use std::fs;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};

use crate::pretrained::WEIGHTS;

/// It holds the run's settings. It is moved in last, so it marks a checkpoint that is whole.
const SETTINGS: &str = "settings.txt";

pub struct Checkpoints {
    out: PathBuf,
    root: PathBuf,
    /// What must not change when a run resumes.
    settings: String,
}

impl Checkpoints {
    pub fn new(out: &Path, settings: String) -> Self {
        Self { out: out.into(), root: out.join("checkpoints"), settings }
    }

    pub fn create(&self) -> Result<()> {
        Ok(fs::create_dir_all(&self.root)?)
    }

    pub fn folder(&self, step: u64) -> PathBuf {
        self.root.join(step.to_string())
    }

    fn steps(&self) -> impl Iterator<Item = u64> {
        let entries = fs::read_dir(&self.root).into_iter().flatten().flatten();
        entries
            .filter(|it| it.path().join(SETTINGS).exists())
            .filter_map(|it| it.file_name().to_str()?.parse().ok())
    }

    /// The steps that have been taken, which is 0 unless the run `resumes`.
    pub fn start(&self, resumes: bool) -> Result<u64> {
        let (root, latest) = (self.root.display(), self.steps().max());
        if !resumes {
            ensure!(
                latest.is_none(),
                "{root} holds an earlier run; pass `--resume`, or choose another `--out`"
            );
            // A run that ended before its first checkpoint has left nothing that is worth keeping.
            let is_unfinished = || self.root.exists() && !self.out.join(WEIGHTS).exists();
            let is_empty = fs::read_dir(&self.out).into_iter().flatten().next().is_none();
            ensure!(
                is_empty || is_unfinished(),
                "{} holds other files; choose a new `--out`",
                self.out.display()
            );
            return Ok(0);
        }
        let step =
            latest.with_context(|| format!("{root} has no checkpoint; leave out `--resume`"))?;
        let earlier = fs::read_to_string(self.folder(step).join(SETTINGS))?;
        ensure!(
            earlier == self.settings,
            "the run in {root} had\n  {earlier}\nand this one has\n  {}",
            self.settings
        );
        Ok(step)
    }

    /// Marks a step's checkpoint as whole, and removes those before it.
    pub fn finish(&self, step: u64) -> Result<()> {
        let draft = self.root.join(SETTINGS);
        fs::write(&draft, &self.settings)?;
        fs::rename(draft, self.folder(step).join(SETTINGS))?;
        let earlier = Vec::from_iter(self.steps().filter(|&other| other < step));
        Ok(earlier.into_iter().try_for_each(|step| fs::remove_dir_all(self.folder(step)))?)
    }
}
