//! The rows that kernwise and its peers produce.

use std::fmt::Write;

use kernwise::Device;
use serde::{Deserialize, Serialize};

#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Row {
    /// `cpu` or `gpu`.
    #[serde(default)]
    pub on: String,
    pub workload: String,
    pub dtype: String,
    pub job: String,
    /// It ends in `+queued` for the mean of many calls with one wait.
    pub peer: String,
    pub ms: f64,
    /// The least that the job must move, or 0.
    #[serde(default)]
    pub bytes: usize,
}

#[derive(Default, Serialize)]
pub struct Results {
    pub hardware: Vec<String>,
    pub rows: Vec<Row>,
}

/// `cpu`, `cuda` or `wgpu`.
pub fn family(device: &Device) -> &str {
    device.name().split(':').next().unwrap_or_default()
}

pub fn processor(device: &Device) -> &'static str {
    if family(device) == "cpu" { "cpu" } else { "gpu" }
}

impl Row {
    fn bandwidth(&self) -> f64 {
        self.bytes as f64 / self.ms / 1e6
    }

    fn is_ours(&self) -> bool {
        self.peer.starts_with("kernwise")
    }

    fn competes_with(&self, other: &Self) -> bool {
        let key = |row: &Self| [&row.on, &row.workload, &row.dtype, &row.job].map(String::clone);
        key(self) == key(other) && self.peer.ends_with("+queued") == other.peer.ends_with("+queued")
    }
}

impl Results {
    /// A line for each of kernwise's rows. Copy bandwidth is the best that anyone reached.
    pub fn table(&self) -> String {
        let mut table = self.hardware.join("\n");
        table += "\n\n| back end | workload | type | job | ms | of copy | peers' ms |\n";
        table += "| --- | --- | --- | --- | --- | --- | --- |\n";
        for row in self.rows.iter().filter(|row| row.is_ours()) {
            let copies = self.rows.iter().filter(|it| it.job == "copy" && it.on == row.on);
            let share = row.bandwidth() / copies.map(Row::bandwidth).fold(0.0, f64::max);
            let share = if share > 0.0 { format!("{:.0}%", 100.0 * share) } else { String::new() };
            let peers = self.rows.iter().filter(|it| !it.is_ours() && it.competes_with(row));
            let peers =
                Vec::from_iter(peers.map(|it| format!("{} {:.4}", it.peer, it.ms))).join(", ");
            let Row { peer, workload, dtype, job, ms, .. } = row;
            let back_end = peer.trim_start_matches("kernwise-");
            let _ = writeln!(
                table,
                "| {back_end} | {workload} | {dtype} | {job} | {ms:.4} | {share} | {peers} |"
            );
        }
        table
    }

    /// A row to a line.
    pub fn json(&self) -> String {
        serde_json::json!(self).to_string().replace("},{", "},\n{") + "\n"
    }
}
