//! Writes the kernels that this crate tests, and the reference page, to `OUT_DIR`.

mod library;
#[allow(dead_code, reason = "the compiler uses the rest")]
#[path = "../../../macros/src/ir/ops/mod.rs"]
mod ops;
#[allow(dead_code, reason = "the compiler uses the rest")]
#[path = "../../../macros/src/ir/prim.rs"]
mod prim;
#[allow(dead_code, reason = "the test of traps uses the rest")]
mod random;
mod reference;
mod rows;
mod table;

use std::path::PathBuf;
use std::{env, fs, io};

use prim::Prim;

fn setting(name: &str, default: u64) -> u64 {
    println!("cargo::rerun-if-env-changed={name}");
    env::var(name).map_or(default, |value| {
        value.parse().unwrap_or_else(|_| panic!("{name} must be a number"))
    })
}

fn main() -> io::Result<()> {
    println!("cargo::rerun-if-changed=measured");
    let folder = PathBuf::from(env::var_os("OUT_DIR").unwrap_or_default());
    let (first, count) =
        (setting("KERNWISE_FIRST_SEED", 0), setting("KERNWISE_RANDOM_KERNELS", 48));
    fs::write(folder.join("random.rs"), random::kernels(first..first + count))?;
    fs::write(folder.join("smooth.rs"), random::smooth::kernels(first..first + count / 4))?;
    fs::write(folder.join("exact_rows.rs"), rows::exact::kernels(first..first + count / 4))?;
    fs::write(folder.join("smooth_rows.rs"), rows::smooth::kernels(first..first + count / 10))?;
    fs::write(folder.join("table.rs"), table::tests())?;
    fs::write(folder.join("reference.md"), reference::page()?)
}
