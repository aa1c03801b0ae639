//! `KERNWISE_DUMP=folder` keeps a copy of every program that is compiled.

use std::hash::{DefaultHasher, Hash, Hasher};
use std::path::PathBuf;

use super::Variant;
use crate::base::{Error, Result};

/// Writes `program` as `<kernel>-<hash>.<extension>`, if a folder was asked for.
pub fn dump(variant: &Variant, program: &str, extension: &str) -> Result<()> {
    let Some(folder) = std::env::var_os("KERNWISE_DUMP").filter(|folder| !folder.is_empty()) else {
        return Ok(());
    };
    let (folder, mut hash) = (PathBuf::from(folder), DefaultHasher::new());
    program.hash(&mut hash);
    let file = folder.join(format!("{}-{:016x}.{extension}", variant.def().symbol, hash.finish()));
    let written = std::fs::create_dir_all(&folder).and_then(|()| std::fs::write(&file, program));
    written.map_err(|error| {
        let file = file.display();
        Error::invalid(format!("cannot write {file}: {error}; set `KERNWISE_DUMP` to a folder"))
    })
}
