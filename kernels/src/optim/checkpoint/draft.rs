//! Replaces a file so that it is whole at every moment, whenever the process or the machine stops.

use std::fs::{self, File};
use std::hash::{DefaultHasher, Hash, Hasher};
use std::io::{self, BufWriter, Write};
use std::path::Path;

use kernwise::Result;

use super::failure;

/// Has `write` fill a draft beside `path`, and renames that once it is on disk.
pub fn replace(path: &Path, write: impl FnOnce(&mut dyn Write) -> Result<()>) -> Result<()> {
    let folder = path.parent().filter(|it| !it.as_os_str().is_empty()).unwrap_or(Path::new("."));
    let mut name = DefaultHasher::new();
    path.file_name().hash(&mut name);
    let prefix = format!(".kernwise-{:016x}-", name.finish());
    let _ = remove_abandoned(folder, &prefix);

    // Not `tempfile_in`, which would hide the file from other users.
    let create = |path: &Path| File::create_new(path);
    let draft =
        tempfile::Builder::new().prefix(&prefix).make_in(folder, create).map_err(failure)?;
    // Where files cannot be locked, none is taken for abandoned either.
    let _ = draft.as_file().lock();
    let mut file = BufWriter::new(draft.as_file());
    write(&mut file)?;
    file.into_inner().map_err(|it| it.into_error()).and_then(File::sync_all).map_err(failure)?;
    draft.persist(path).map_err(|error| failure(error.error))?;
    // This makes the rename last. Not every system can, and either file would be whole.
    let _ = File::open(folder).and_then(|folder| folder.sync_all());
    Ok(())
}

/// A killed process leaves its draft, but not the lock that it took before it wrote anything.
fn remove_abandoned(folder: &Path, prefix: &str) -> io::Result<()> {
    for entry in fs::read_dir(folder)?.flatten() {
        if entry.file_name().to_string_lossy().starts_with(prefix) {
            let draft = File::options().write(true).open(entry.path())?;
            if draft.metadata()?.len() > 0 && draft.try_lock().is_ok() {
                fs::remove_file(entry.path())?;
            }
        }
    }
    Ok(())
}
