//! The optimizer's modules import each other without a cycle, so each can be read after those it uses.

use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::path::Path;

/// A module's path from the crate's root, such as `["optim", "rules", "adam"]`.
type Module = Vec<String>;
type Imports = BTreeMap<Module, BTreeSet<Module>>;

fn read_sources(path: &Path, mut module: Module, sources: &mut BTreeMap<Module, String>) {
    let name = path.file_stem().unwrap().to_str().unwrap();
    module.extend((name != "mod").then(|| name.to_owned()));
    if path.is_dir() {
        for entry in fs::read_dir(path).unwrap() {
            read_sources(&entry.unwrap().path(), module.clone(), sources);
        }
    } else {
        sources.insert(module, fs::read_to_string(path).unwrap());
    }
}

/// The identifiers and punctuation of a file, without its comments and its unit tests.
fn tokens(source: &str) -> Vec<&str> {
    let code = source.split("#[cfg(test)]").next().unwrap();
    let is_word = |c: char| c.is_alphanumeric() || "_$".contains(c);
    let mut tokens = Vec::new();
    for mut line in code.lines().map(|line| line.split("//").next().unwrap().trim()) {
        while let Some(first) = line.chars().next() {
            let len = match line.find(|c| !is_word(c)).unwrap_or(line.len()) {
                0 if line.starts_with("::") => 2,
                0 => first.len_utf8(),
                len => len,
            };
            tokens.push(&line[..len]);
            line = line[len..].trim_start();
        }
    }
    tokens
}

/// Adds the paths in a use tree, such as `super::{a, b::C}`, to `paths`. Returns the tokens after it.
fn expand<'a>(tokens: &'a [&'a str], mut path: Module, paths: &mut Vec<Module>) -> &'a [&'a str] {
    let [first, rest @ ..] = tokens else { return tokens };
    match *first {
        "{" => {
            let mut rest = rest;
            while rest[0] != "}" {
                rest = if rest[0] == "," { &rest[1..] } else { expand(rest, path.clone(), paths) };
            }
            return &rest[1..];
        }
        "crate" => path.clear(),
        "super" => drop(path.pop()),
        "self" => {}
        name => path.push(name.to_owned()),
    }
    if let ["::", rest @ ..] = rest {
        return expand(rest, path, paths);
    }
    paths.push(path);
    rest
}

/// The modules that each one names. An item that is reached through a re-export counts as the
/// re-exporting module's, and a module imports its children.
fn imports(sources: &BTreeMap<Module, String>) -> Imports {
    let of_module = |(module, source): (&Module, &String)| {
        let (tokens, mut paths) = (tokens(source), Vec::new());
        for (at, window) in tokens.windows(3).enumerate() {
            match *window {
                [before, "crate" | "super", "::"] if before != "::" => {
                    expand(&tokens[at + 1..], module.clone(), &mut paths);
                }
                ["mod", child, ";"] => paths.push([&module[..], &[child.to_owned()]].concat()),
                _ => {}
            }
        }
        let owners = paths.iter().filter_map(|path| {
            (1..=path.len())
                .rev()
                .map(|len| path[..len].to_vec())
                .find(|it| sources.contains_key(it))
        });
        (module.clone(), owners.filter(|owner| owner != module).collect())
    };
    sources.iter().map(of_module).collect()
}

/// The modules that lie on a cycle, or import one that does.
fn cyclic(mut imports: Imports) -> Vec<String> {
    loop {
        let before = imports.clone();
        imports.retain(|_, used| used.iter().any(|module| before.contains_key(module)));
        if imports.len() == before.len() {
            return imports.keys().map(|module| module.join("::")).collect();
        }
    }
}

fn optimizer_sources() -> BTreeMap<Module, String> {
    let mut sources = BTreeMap::new();
    let folder = Path::new(env!("CARGO_MANIFEST_DIR")).join("../kernels/src/optim");
    read_sources(&folder, Module::new(), &mut sources);
    sources
}

#[test]
fn the_optimizer_has_no_import_cycle() {
    assert_eq!(cyclic(imports(&optimizer_sources())), [""; 0]);
}

#[test]
fn a_cycle_is_found_however_it_is_spelt() {
    for import in [
        "use super::optimizer::Optimizer;",
        "use super::Optimizer;",
        "use crate::{invalid, optim::{extended, rule::Rule}};",
        "fn f() { super::rules::adam::update() }",
    ] {
        let mut sources = optimizer_sources();
        sources.get_mut(&["optim", "param"].map(String::from)[..]).unwrap().insert_str(0, import);
        assert!(cyclic(imports(&sources)).contains(&"optim::param".into()), "{import}");
    }
}
