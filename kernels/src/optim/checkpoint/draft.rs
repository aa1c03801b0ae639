//! Replaces a file so that it is whole at every moment, whenever the process or the machine stops.

use std::fs::{self, DirEntry, File};
use std::io::{self, BufWriter, Write};
use std::path::Path;
use std::time::{Duration, SystemTime};

use kernwise::Result;

use super::failure;

const PREFIX: &str = ".kernwise-";
const STALE: Duration = Duration::from_secs(30 * 60);

/// Has `write` fill a draft beside `path`, and renames that once it is on disk.
pub fn replace(path: &Path, write: impl FnOnce(&mut dyn Write) -> Result<()>) -> Result<()> {
    let folder = path.parent().filter(|it| !it.as_os_str().is_empty()).unwrap_or(Path::new("."));
    for entry in fs::read_dir(folder).into_iter().flatten().flatten() {
        let _ = remove_if_abandoned(&entry);
    }

    // Not `tempfile_in`, which would hide the file from other users.
    let create = |path: &Path| File::create_new(path);
    let draft = tempfile::Builder::new().prefix(PREFIX).make_in(folder, create).map_err(failure)?;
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

/// A killed process leaves its draft, but not its lock. Other hosts' locks may not show here.
fn remove_if_abandoned(entry: &DirEntry) -> io::Result<()> {
    let is_stale = |modified: SystemTime| modified.elapsed().is_ok_and(|age| age > STALE);
    if entry.file_name().to_string_lossy().starts_with(PREFIX)
        && is_stale(entry.metadata()?.modified()?)
        && File::options().write(true).open(entry.path())?.try_lock().is_ok()
    {
        fs::remove_file(entry.path())?;
    }
    Ok(())
}
