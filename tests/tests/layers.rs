//! The runtime's imports point one way, and only `interop` knows of candle.

use std::fs;
use std::path::{Path, PathBuf};

/// Each may use those before it.
const LAYERS: [&str; 7] = ["base", "kernel", "device", "backend", "launch", "tensor", "interop"];

fn runtime() -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("../runtime/src")
}

fn rust_files(folder: &Path) -> Vec<PathBuf> {
    let paths = fs::read_dir(folder).unwrap().map(|entry| entry.unwrap().path());
    let files = paths.flat_map(|path| if path.is_dir() { rust_files(&path) } else { vec![path] });
    files.filter(|path| path.extension().is_some_and(|it| it == "rs")).collect()
}

/// The lines of a file, `depth` modules below the crate's root, that use more than `allowed`.
fn faults<'a>(source: &'a str, depth: usize, allowed: &[&str]) -> Vec<&'a str> {
    let to_root = "super::".repeat(depth);
    let is_fault = |line: &&str| {
        let code = line.split("//").next().unwrap();
        let is_allowed = |path: &str| {
            allowed.contains(&path.split(|c: char| !c.is_alphanumeric()).next().unwrap())
        };
        // An indented `super` may be that of a module within the file.
        let leaves_by_super = code.contains(&to_root) && !code.starts_with(' ');
        let names_candle = code.contains("candle") && !allowed.contains(&"interop");
        !code.split("crate::").skip(1).all(is_allowed) || leaves_by_super || names_candle
    };
    source.lines().filter(is_fault).collect()
}

#[test]
fn the_root_holds_only_the_layers() {
    let entries = fs::read_dir(runtime()).unwrap();
    let mut found =
        Vec::from_iter(entries.map(|it| it.unwrap().file_name().into_string().unwrap()));
    found.retain(|name| !LAYERS.contains(&name.as_str()));
    assert_eq!(found, ["lib.rs"]);
}

#[test]
fn each_layer_uses_only_those_before_it() {
    for (number, layer) in LAYERS.iter().enumerate() {
        for file in rust_files(&runtime().join(layer)) {
            let path = file.strip_prefix(runtime()).unwrap();
            let depth = path.components().count() - usize::from(path.ends_with("mod.rs"));
            let source = fs::read_to_string(&file).unwrap();
            assert_eq!(faults(&source, depth, &LAYERS[..=number]), [""; 0], "in {path:?}");
        }
    }
}

#[test]
fn each_way_to_reach_a_later_layer_is_found() {
    let allowed = ["base", "kernel"];
    for line in [
        "use crate::tensor::View;",
        "use crate::{Error, View};",
        "    let view = crate::View::new(crate::base::region());",
        "use super::super::tensor::View;",
        "#[cfg(feature = \"candle\")]",
    ] {
        assert_eq!(faults(line, 2, &allowed), [line]);
    }
    assert!(faults("use crate::base::Error; // not crate::View", 2, &allowed).is_empty());
}
