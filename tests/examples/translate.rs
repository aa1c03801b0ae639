//! Translates each WGSL program in a folder for Metal and for DirectX, as wgpu would, and leaves the
//! results beside it. `KERNWISE_DUMP` fills such a folder.

use std::error::Error;
use std::path::Path;
use std::process::ExitCode;
use std::{env, fs};

use naga::back::{hlsl, msl};
use naga::valid::{Capabilities, ValidationFlags, Validator};
use rayon::prelude::*;

fn translate(file: &Path) -> Result<(), Box<dyn Error>> {
    let module = naga::front::wgsl::parse_str(&fs::read_to_string(file)?)?;
    let info = Validator::new(ValidationFlags::all(), Capabilities::default()).validate(&module)?;

    let options =
        msl::Options { lang_version: (2, 1), fake_missing_bindings: true, ..Default::default() };
    let (metal, written) = msl::write_string(&module, &info, &options, &Default::default())?;
    written.entry_point_names.into_iter().try_for_each(|name| name.map(drop))?;
    fs::write(file.with_extension("metal"), metal)?;

    // This shader model is the one that DirectX's older compiler takes.
    let options = hlsl::Options {
        shader_model: hlsl::ShaderModel::V5_1,
        fake_missing_bindings: true,
        ..Default::default()
    };
    let mut direct = String::new();
    let written = hlsl::Writer::new(&mut direct, &options, &Default::default())
        .write(&module, &info, None)?;
    written.entry_point_names.into_iter().try_for_each(|name| name.map(drop))?;
    Ok(fs::write(file.with_extension("hlsl"), direct)?)
}

fn main() -> Result<ExitCode, Box<dyn Error>> {
    let folder = env::args_os().nth(1).ok_or("usage: translate FOLDER")?;
    let mut files = fs::read_dir(folder)?
        .map(|entry| Ok(entry?.path()))
        .collect::<std::io::Result<Vec<_>>>()?;
    files.retain(|file| file.extension().is_some_and(|extension| extension == "wgsl"));
    let fault = |file: &&Path| {
        translate(file).inspect_err(|error| eprintln!("{}: {error}", file.display())).is_err()
    };
    let faults = files.par_iter().map(|file| file.as_path()).filter(fault).count();
    println!(
        "naga translates {} of {} programs to MSL and HLSL",
        files.len() - faults,
        files.len()
    );
    Ok(if faults == 0 && !files.is_empty() { ExitCode::SUCCESS } else { ExitCode::FAILURE })
}
