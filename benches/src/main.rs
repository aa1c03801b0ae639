//! Times kernwise beside PyTorch, in one run on one machine, and prints a Markdown table.

mod jobs;
mod pytorch;

use std::collections::HashMap;
use std::error::Error;
use std::process::ExitCode;

use kernwise::Device;

use crate::jobs::JOBS;
use crate::pytorch::PyTorch;

type Result<T> = std::result::Result<T, Box<dyn Error>>;

const USAGE: &str = "\
usage: kernwise-benches [options]

  --device NAME      cpu, cuda or wgpu; PyTorch uses CUDA for either GPU (default: the best)
  --workloads A,B    of flat, gpt2, resnet50, llama1b, lora and many (default: gpt2,resnet50,many)
  --runs N           timed calls of each job (default: 30)
  --python PATH      an interpreter that has PyTorch (default: python3)
  --alone            leave PyTorch out";

struct Options {
    device: Option<String>,
    workloads: String,
    runs: usize,
    python: Option<String>,
}

fn parse_options() -> Result<Options> {
    use lexopt::prelude::*;

    let (workloads, python) = ("gpt2,resnet50,many".into(), Some("python3".into()));
    let mut options = Options { device: None, workloads, runs: 30, python };
    let mut parser = lexopt::Parser::from_env();
    while let Some(argument) = parser.next()? {
        match argument {
            Long("device") => options.device = Some(parser.value()?.string()?),
            Long("workloads") => options.workloads = parser.value()?.string()?,
            Long("runs") => options.runs = parser.value()?.parse::<std::num::NonZeroUsize>()?.get(),
            Long("python") => options.python = Some(parser.value()?.string()?),
            Long("alone") => options.python = None,
            _ => return Err(USAGE.into()),
        }
    }
    Ok(options)
}

fn run() -> Result<()> {
    let Options { device, workloads, runs, python } = parse_options()?;
    let known: HashMap<String, Vec<usize>> =
        serde_json::from_str(include_str!("../workloads.json"))?;
    let workloads = workloads.split(',').map(|name| match known.get(name) {
        Some(lengths) => Ok((name, lengths)),
        None => Err(format!("there is no workload `{name}`\n\n{USAGE}")),
    });
    let workloads = workloads.collect::<std::result::Result<Vec<_>, _>>()?;
    let device = device.as_deref().map_or_else(Device::best, Device::open)?;
    let pytorch = python.map(|python| PyTorch::new(python, &device, runs));

    println!("{device}");
    let copy = pytorch.as_ref().map(PyTorch::copy_bandwidth).transpose()?;
    if let Some((bandwidth, version)) = &copy {
        println!("PyTorch {version} copies at {bandwidth:.0} GB/s");
    }
    println!("\n| workload | job | ms | GB/s | of copy | PyTorch ms | as a graph ms |");
    println!("| --- | --- | --- | --- | --- | --- | --- |");
    for (name, lengths) in workloads {
        let theirs = pytorch.as_ref().map(|pytorch| pytorch.time(lengths)).transpose()?;
        for job in JOBS {
            let ms = job.time(&device, lengths, runs)?;
            let bandwidth = (job.bytes * lengths.iter().sum::<usize>()) as f64 / ms / 1e6;
            let of_copy =
                copy.as_ref().map(|(copy, _)| format!("{:.0}%", 100.0 * bandwidth / copy));
            let [eager, graph] = ["eager", "graph"].map(|mode| {
                let peer = theirs.as_ref().and_then(|times| times[job.name][mode].as_f64());
                peer.map(|peer| format!("{peer:.3} ({:.2}×)", peer / ms)).unwrap_or_default()
            });
            let (job, of_copy) = (job.name, of_copy.unwrap_or_default());
            println!(
                "| {name} | {job} | {ms:.3} | {bandwidth:.0} | {of_copy} | {eager} | {graph} |"
            );
        }
    }
    Ok(())
}

fn main() -> ExitCode {
    let outcome = run().inspect_err(|error| eprintln!("error: {error}"));
    if outcome.is_ok() { ExitCode::SUCCESS } else { ExitCode::FAILURE }
}
