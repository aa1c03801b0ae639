//! The progress bar, and `log.csv`.

use std::fs::{self, File};
use std::io::Write;
use std::ops::Range;
use std::path::Path;
use std::time::Instant;

use anyhow::Result;
use indicatif::{ProgressBar, ProgressStyle};

pub struct Progress {
    bar: ProgressBar,
    log: File,
}

impl Progress {
    pub fn new(out: &Path, steps: Range<u64>) -> Result<Self> {
        let path = out.join("log.csv");
        // A run that was interrupted has logged steps beyond its checkpoint.
        let earlier = fs::read_to_string(&path).unwrap_or_default();
        let mut log = File::create(path)?;
        let kept = earlier.lines().skip(1).take(steps.start as usize);
        ["step,loss,ms"].into_iter().chain(kept).try_for_each(|line| writeln!(log, "{line}"))?;
        let style = ProgressStyle::with_template("{bar:40} {pos}/{len} {msg}, {eta} left")?;
        Ok(Self {
            bar: ProgressBar::new(steps.end).with_style(style).with_position(steps.start),
            log,
        })
    }

    /// Records a step that has just ended.
    pub fn record(&mut self, loss: f32, began: Instant) -> Result<()> {
        let (step, ms) = (self.bar.position() + 1, began.elapsed().as_secs_f64() * 1e3);
        writeln!(self.log, "{step},{loss},{ms:.3}")?;
        self.bar.set_message(format!("loss {loss:.3}"));
        self.bar.inc(1);
        if self.bar.is_hidden() {
            println!("step {step}: loss {loss:.4}");
        }
        Ok(())
    }
}
