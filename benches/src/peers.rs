//! Runs the programs in `peers`, which print their rows as JSON lines.

use std::path::PathBuf;
use std::process::{Command, Stdio};

use kernwise::Device;

use crate::Result;
use crate::data::Workload;
use crate::results::{Results, Row, family, processor};

#[derive(Default)]
pub struct Peers {
    pub python: Option<PathBuf>,
    pub cubecl: Option<PathBuf>,
}

impl Peers {
    pub fn run(
        &self,
        devices: &[Device],
        lists: &[Workload],
        singles: &[&str],
        results: &mut Results,
    ) -> Result<()> {
        let names = Vec::from_iter(lists.iter().map(|workload| workload.name.as_str())).join(",");
        for (on, torch_device) in [("gpu", "cuda"), ("cpu", "cpu")] {
            let Some(python) = &self.python else { break };
            if devices.iter().any(|device| processor(device) == on) {
                let script = |name: &str| {
                    let mut command = Command::new(python);
                    command.args([&format!("benches/peers/{name}.py"), torch_device]);
                    command
                };
                collect(script("lists").arg(&names), on, results)?;
                if on == "gpu" && !lists.is_empty() {
                    collect(script("low_memory").arg(&names), on, results)?;
                }
                for name in singles {
                    collect(&mut script(name), on, results)?;
                }
            }
        }
        for device in devices.iter().filter(|device| processor(device) == "gpu") {
            let Some(cubecl) = &self.cubecl else { break };
            let mut command = Command::new(cubecl);
            collect(command.args([family(device), "benches/workloads.json"]), "gpu", results)?;
        }
        Ok(())
    }
}

/// A line that is not a row describes the peer.
fn collect(command: &mut Command, on: &str, results: &mut Results) -> Result<()> {
    let output = command.stderr(Stdio::inherit()).output();
    let output = output.map_err(|error| format!("cannot run {command:?}: {error}"))?;
    for line in String::from_utf8(output.stdout)?.lines() {
        match serde_json::from_str(line) {
            Ok(row) => results.rows.push(Row { on: on.into(), ..row }),
            Err(_) => results.hardware.push(line.into()),
        }
    }
    if output.status.success() { Ok(()) } else { Err(format!("{command:?} failed").into()) }
}
