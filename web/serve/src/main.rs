//! Builds one of this workspace's crates for the browser, and serves it on this machine.

use std::path::Path;
use std::process::Command;
use std::{env, fs};

use anyhow::{Context, Result, anyhow, bail, ensure};
use tiny_http::{Header, Response, Server};
use wasm_bindgen_cli_support::Bindgen;

const USAGE: &str = "usage: serve [page | cases] [--port N] [--debug]";
const TARGET: &str = "wasm32-unknown-unknown";

/// A file's path on the server, its type and its contents.
type File = (&'static str, &'static str, Vec<u8>);

fn build(name: &str, is_debug: bool) -> Result<[File; 3]> {
    let workspace = Path::new(env!("CARGO_MANIFEST_DIR")).join("..");
    let built = workspace.join("target");
    let (profile, folder) = if is_debug { ("dev", "debug") } else { ("release", "release") };
    let status = Command::new(env::var_os("CARGO").unwrap_or("cargo".into()))
        .args(["build", "--package", name, "--target", TARGET, "--profile", profile])
        .args(["--target-dir".as_ref(), built.as_os_str()])
        .current_dir(&workspace)
        .status()
        .context("cannot run cargo")?;
    ensure!(
        status.success(),
        "the build failed; if Rust lacks the target, run `rustup target add {TARGET}`"
    );

    let (module, out) =
        (built.join(TARGET).join(folder).join(format!("{name}.wasm")), built.join(name));
    Bindgen::new()
        .input_path(module)
        .out_name("kernwise")
        .web(true)?
        .omit_default_module_path(false)
        .remove_name_section(!is_debug)
        .generate(&out)?;
    Ok([
        ("/", "text/html; charset=utf-8", fs::read(workspace.join(name).join("index.html"))?),
        ("/kernwise.js", "text/javascript", fs::read(out.join("kernwise.js"))?),
        ("/kernwise_bg.wasm", "application/wasm", fs::read(out.join("kernwise_bg.wasm"))?),
    ])
}

fn main() -> Result<()> {
    use lexopt::prelude::*;

    let (mut name, mut port, mut is_debug) = (String::from("page"), 8080_u16, false);
    let mut parser = lexopt::Parser::from_env();
    while let Some(argument) = parser.next()? {
        match argument {
            Value(value) if value == "page" || value == "cases" => name = value.string()?,
            Long("port") => port = parser.value()?.parse()?,
            Long("debug") => is_debug = true,
            other => bail!("{}\n\n{USAGE}", other.unexpected()),
        }
    }
    let server = Server::http(("127.0.0.1", port)).map_err(|error| {
        anyhow!("cannot listen on port {port}: {error}; choose another with `--port`")
    })?;
    let files = build(&name, is_debug)?;
    let kilobytes = files.iter().map(|(_, _, bytes)| bytes.len()).sum::<usize>() / 1000;
    println!("serving {kilobytes} kB at http://{}/", server.server_addr());

    for request in server.incoming_requests() {
        let path = request.url().split('?').next();
        let response = match files.iter().find(|file| Some(file.0) == path) {
            Some((_, kind, bytes)) => {
                let header = Header::from_bytes("Content-Type", *kind).expect("it is ASCII");
                Response::from_data(bytes.clone()).with_header(header)
            }
            None => Response::from_data([]).with_status_code(404),
        };
        // A browser may hang up at any time.
        let _ = request.respond(response);
    }
    Ok(())
}
