//! Random kernels beside code that changes what their names mean. Each must be refused, or agree
//! with the same function built without `#[kernel]`.
//!
//! A refusal fails a build, so this builds a crate of its own, drops the kernels that have errors,
//! and runs the rest on the CPU. `KERNWISE_RANDOM_KERNELS` and `KERNWISE_FIRST_SEED` choose them.

#[allow(dead_code, reason = "the build script uses the rest")]
#[path = "../../build/random/mod.rs"]
mod random;

use std::collections::BTreeSet;
use std::fmt::Write;
use std::path::{Path, PathBuf};
use std::process::{Command, Output};
use std::{env, fs};

use random::surroundings::{TRAPS, Trap};

/// The kernels in one build.
const BATCH: usize = 250;
const HERE: &str = env!("CARGO_MANIFEST_DIR");

fn setting(name: &str, default: u64) -> u64 {
    env::var(name).map_or(default, |value| value.parse().expect(name))
}

/// The traps take turns, with one turn for no trap.
fn trap(seed: u64) -> Option<&'static Trap> {
    TRAPS.get(seed as usize % (TRAPS.len() + 1))
}

/// A crate with each kernel in a file of its own, so that an error's file names the kernel.
struct Scratch(PathBuf);

impl Scratch {
    fn new() -> Self {
        let folder = Path::new(env!("CARGO_TARGET_TMPDIR")).join("hostile");
        fs::create_dir_all(folder.join("src")).unwrap();
        let manifest = format!(
            "[package]\nname = 'hostile'\nedition = '2024'\n[workspace]\n
            [dependencies]\nfastrand = '2'
            kernwise = {{ path = '{HERE}/../../runtime', default-features = false }}
            [profile.dev]\ndebug = false\nincremental = false\noverflow-checks = false"
        );
        fs::write(folder.join("Cargo.toml"), manifest).unwrap();
        fs::copy(Path::new(HERE).join("../../Cargo.lock"), folder.join("Cargo.lock")).unwrap();
        Self(folder)
    }

    /// Builds and runs the kernels of `marked`, beside the plain functions of all `seeds`.
    fn run(&self, seeds: &[u64], marked: &BTreeSet<u64>) -> Output {
        let (mut modules, mut cases) = (String::new(), String::new());
        for &seed in seeds {
            let kernel = random::surrounded(seed, trap(seed));
            let mut add = |module: &str, text: &str| {
                fs::write(self.0.join(format!("src/{module}_{seed}.rs")), text).unwrap();
                let _ =
                    writeln!(modules, "#[path = \"../{module}_{seed}.rs\"] mod {module}_{seed};");
            };
            add("plain", &kernel.replace("#[kernel]", ""));
            if marked.contains(&seed) {
                add("marked", &kernel);
                let _ = writeln!(cases, "case!(marked_{seed}::seed, plain_{seed}::seed, true),");
            }
        }
        fs::create_dir_all(self.0.join("src/generated")).unwrap();
        let program = format!(
            "#![allow(warnings, arithmetic_overflow, unconditional_panic)]
            #[path = {:?}] mod compare;
            #[path = {:?}] mod items;
            mod generated {{ {} {modules} pub const CASES: &[Case] = &[{cases}]; }}
            {}",
            format!("{HERE}/tests/random/compare.rs"),
            format!("{HERE}/tests/random/items.rs"),
            random::PREAMBLE,
            include_str!("program.rs"),
        );
        fs::write(self.0.join("src/main.rs"), program).unwrap();
        Command::new(env!("CARGO"))
            .args(["run", "--quiet", "--offline", "--message-format=short", "--target-dir=target"])
            .current_dir(&self.0)
            .output()
            .unwrap()
    }

    /// Checks a batch, and returns the seeds that were refused and the wrong results.
    fn check(&self, seeds: &[u64]) -> (Vec<u64>, String) {
        let mut marked = BTreeSet::from_iter(seeds.iter().copied());
        loop {
            let output = self.run(seeds, &marked);
            if output.status.success() {
                let refused = seeds.iter().copied().filter(|seed| !marked.contains(seed));
                return (refused.collect(), String::from_utf8_lossy(&output.stdout).into());
            }
            let errors = String::from_utf8_lossy(&output.stderr);
            let count = marked.len();
            for error in errors.lines().filter(|line| line.contains(": error")) {
                let file = error.split_once(".rs:").map_or("", |(file, _)| file);
                assert!(!file.contains("plain_"), "the generator wrote invalid Rust: {error}");
                if let Some((_, seed)) = file.rsplit_once("marked_") {
                    marked.remove(&seed.parse().unwrap());
                }
            }
            assert!(marked.len() < count, "the build fails outside the kernels:\n{errors}");
        }
    }
}

#[test]
fn each_agrees_with_rustc_or_is_refused() {
    let first = setting("KERNWISE_FIRST_SEED", 0);
    let seeds = Vec::from_iter(first..first + setting("KERNWISE_RANDOM_KERNELS", 60));
    let (scratch, mut refused, mut wrong) = (Scratch::new(), Vec::new(), String::new());
    for batch in seeds.chunks(BATCH) {
        let (more_refused, more_wrong) = scratch.check(batch);
        refused.extend(more_refused);
        wrong += &more_wrong;
    }
    for Trap { name, .. } in TRAPS {
        let count = |seeds: &[u64]| {
            seeds.iter().filter(|&&seed| trap(seed).is_some_and(|it| it.name == *name)).count()
        };
        println!("{name}: {} of {} refused", count(&refused), count(&seeds));
    }
    assert!(wrong.is_empty(), "in {}:\n{wrong}", scratch.0.display());
    refused.retain(|&seed| trap(seed).is_none());
    assert!(refused.is_empty(), "refused, though nothing changes their meaning: {refused:?}");
}
