//! Times kernwise and its peers in one run on one machine, and prints a table and JSON.

#[cfg(feature = "candle")]
mod candle;
mod chains;
mod data;
mod elementwise;
mod launches;
mod lists;
mod long_lists;
mod matrix;
mod peers;
mod plain_loops;
mod results;
mod rows;
mod steps;
mod timing;

use std::collections::HashMap;
use std::error::Error;
use std::path::PathBuf;
use std::process::ExitCode;

use kernwise::{Device, bf16, f16};

use crate::data::{Element, Workload};
use crate::peers::Peers;
use crate::results::Results;
use crate::timing::Bench;

type Result<T> = std::result::Result<T, Box<dyn Error>>;

const USAGE: &str = "\
usage: kernwise-benches [options]

  --devices A,B     of cpu, cuda and wgpu (default: the best)
  --workloads A,B   of flat, gpt2, resnet50, llama1b, lora, many, elementwise, matrix and
                    rows (default: all)
  --jobs A,B        only these of kernwise's jobs, as the table names them (default: all)
  --json FILE       write the rows there too, for benches/report.py
  --python PATH     an interpreter with PyTorch, and for a GPU Triton, CuPy and Liger
                    Kernel (default: python3)
  --cubecl PATH     the binary of benches/peers/cubecl (default: leave CubeCL out)
  --alone           leave the Python peers out

Run it from the root of the checkout.";

const WORKLOADS: &str = "flat,gpt2,resnet50,llama1b,lora,many,elementwise,matrix,rows";
/// The workloads that are not lists. Each has a peer script of its name.
const SINGLES: [&str; 3] = ["elementwise", "matrix", "rows"];

#[derive(Default)]
struct Options {
    devices: Option<String>,
    workloads: Option<String>,
    jobs: Option<String>,
    json: Option<PathBuf>,
    peers: Peers,
}

fn parse_options() -> Result<Options> {
    use lexopt::prelude::*;

    let mut options = Options::default();
    options.peers.python = Some("python3".into());
    let mut parser = lexopt::Parser::from_env();
    while let Some(argument) = parser.next()? {
        match argument {
            Long("devices") => options.devices = Some(parser.value()?.string()?),
            Long("workloads") => options.workloads = Some(parser.value()?.string()?),
            Long("jobs") => options.jobs = Some(parser.value()?.string()?),
            Long("json") => options.json = Some(parser.value()?.into()),
            Long("python") => options.peers.python = Some(parser.value()?.into()),
            Long("cubecl") => options.peers.cubecl = Some(parser.value()?.into()),
            Long("alone") => options.peers.python = None,
            Long(launches::FIRST_LAUNCH) => launches::be_the_child()?,
            _ => return Err(USAGE.into()),
        }
    }
    Ok(options)
}

fn time_lists<S: Element>(bench: &mut Bench, workload: &Workload) -> Result<()> {
    lists::time::<S>(bench, workload)?;
    steps::time::<S>(bench, workload)
}

fn run() -> Result<()> {
    let Options { devices, workloads, jobs, json, peers } = parse_options()?;
    let known: HashMap<String, Vec<usize>> =
        serde_json::from_str(include_str!("../workloads.json"))?;
    let names: Vec<_> = workloads.as_deref().unwrap_or(WORKLOADS).split(',').collect();
    let (singles, lists): (Vec<_>, Vec<_>) = names.iter().partition(|name| SINGLES.contains(name));
    let lists = lists.into_iter().map(|name| {
        let lengths = known.get(name).ok_or(format!("there is no workload `{name}`\n\n{USAGE}"))?;
        Ok(Workload::new(name, lengths))
    });
    let lists = lists.collect::<Result<Vec<_>>>()?;
    let devices = match devices {
        Some(names) => names.split(',').map(Device::open).collect::<kernwise::Result<_>>()?,
        None => vec![Device::best()?],
    };

    let mut results = Results::default();
    for device in &devices {
        let mut bench = Bench::new(device, jobs.as_deref(), &mut results);
        elementwise::time_copy(&mut bench)?;
        for workload in &lists {
            time_lists::<f32>(&mut bench, workload)?;
            plain_loops::time(&mut bench, workload)?;
            time_lists::<bf16>(&mut bench, workload)?;
            #[cfg(feature = "candle")]
            candle::time_step(&mut bench, workload)?;
        }
        if singles.contains(&"elementwise") {
            elementwise::time::<f32>(&mut bench)?;
            elementwise::time::<bf16>(&mut bench)?;
            elementwise::time::<f16>(&mut bench)?;
            chains::time(&mut bench)?;
            launches::time(&mut bench)?;
            long_lists::time(&mut bench)?;
        }
        if singles.contains(&"matrix") {
            matrix::time::<f32>(&mut bench)?;
            matrix::time::<bf16>(&mut bench)?;
            #[cfg(feature = "candle")]
            candle::time_bias_gelu(&mut bench)?;
        }
        if singles.contains(&"rows") {
            rows::time::<bf16>(&mut bench)?;
            if !bench.is("cuda") {
                rows::time::<f32>(&mut bench)?;
            }
            if bench.is("wgpu") {
                rows::time::<f16>(&mut bench)?;
            }
            #[cfg(feature = "candle")]
            candle::time_rows(&mut bench)?;
        }
    }
    let outcome = peers.run(&devices, &lists, &singles, &mut results);
    println!("{}", results.table());
    json.map(|path| std::fs::write(path, results.json())).transpose()?;
    outcome
}

fn main() -> ExitCode {
    let outcome = run().inspect_err(|error| eprintln!("error: {error}"));
    if outcome.is_ok() { ExitCode::SUCCESS } else { ExitCode::FAILURE }
}
