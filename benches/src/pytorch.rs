//! Runs `peers/pytorch.py`, which is built in so that the benchmark is one file to carry.

use std::process::{Command, Stdio};

use kernwise::Device;
use serde_json::{Value, json};

use crate::Result;

pub struct PyTorch {
    python: String,
    device: &'static str,
    runs: usize,
}

impl PyTorch {
    pub fn new(python: String, beside: &Device, runs: usize) -> Self {
        Self { python, device: if beside.name() == "cpu" { "cpu" } else { "cuda" }, runs }
    }

    /// The device's copy bandwidth in GB/s, and PyTorch's version.
    pub fn copy_bandwidth(&self) -> Result<(f64, String)> {
        let answer = self.time(&[])?;
        let fields = answer["copy"].as_f64().zip(answer["version"].as_str().map(String::from));
        Ok(fields.ok_or("PyTorch gave no copy bandwidth")?)
    }

    /// Milliseconds, by job and then by mode.
    pub fn time(&self, lengths: &[usize]) -> Result<Value> {
        let advice = "pass --python with an interpreter that has PyTorch, or --alone";
        let mut child = Command::new(&self.python)
            .args(["-c", include_str!("../peers/pytorch.py")])
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .spawn()
            .map_err(|error| format!("cannot run {}: {error}; {advice}", self.python))?;
        let request = json!({ "device": self.device, "lengths": lengths, "runs": self.runs });
        let sent = child.stdin.take().map(|input| serde_json::to_writer(input, &request));
        let output = child.wait_with_output()?;
        if !output.status.success() {
            return Err(format!("PyTorch's side failed; {advice}").into());
        }
        sent.transpose()?;
        Ok(serde_json::from_slice(&output.stdout)?)
    }
}
