//! Replaces a file atomically: the new contents go to a temporary *draft*, which is then renamed.

use std::fs::{self, DirEntry, File, Metadata};
use std::io::{self, BufWriter, Write};
use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime};

use kernwise::{Error, ErrorKind, Result};

/// A draft's name is a prefix, random letters and digits, and a suffix, so no user's file has one.
const PREFIX: &str = ".kernwise-";
const SUFFIX: &str = ".draft";
const RANDOM_LEN: usize = 32;
const STALE: Duration = Duration::from_secs(30 * 60);
/// The longest chain of symbolic links that Linux follows.
const MOST_LINKS: usize = 40;

pub fn io_error(error: io::Error) -> Error {
    Error::new(ErrorKind::Io, error.to_string())
}

/// Has `write` fill a draft beside the file that `path` leads to, and renames that once it is on disk.
pub fn replace(path: &Path, write: impl FnOnce(&mut dyn Write) -> Result<()>) -> Result<()> {
    let (path, old) = follow_links(path).map_err(io_error)?;
    let folder = path.parent().filter(|it| !it.as_os_str().is_empty()).unwrap_or(Path::new("."));
    for entry in fs::read_dir(folder).into_iter().flatten().flatten() {
        let _ = remove_if_abandoned(&entry);
    }

    let mut builder = tempfile::Builder::new();
    builder.prefix(PREFIX).rand_bytes(RANDOM_LEN).suffix(SUFFIX);
    // `tempfile_in` makes a private file, which suits until the old file's mode is copied.
    let draft = match old {
        Some(_) => builder.tempfile_in(folder),
        None => builder.make_in(folder, |path| File::create_new(path)),
    };
    let draft = draft.map_err(io_error)?;
    // The lock marks the draft as in use. Where locking fails, no other save removes it either.
    let _ = draft.as_file().lock();
    let mut file = BufWriter::new(draft.as_file());
    write(&mut file)?;
    let file = file.into_inner().map_err(|error| io_error(error.into_error()))?;
    old.map_or(Ok(()), |old| copy_access(&old, file)).map_err(io_error)?;
    file.sync_all().map_err(io_error)?;
    draft.persist(&path).map_err(|error| io_error(error.error))?;
    // Syncing the folder makes the rename durable. If that fails, a crash still leaves a whole file.
    let _ = File::open(folder).and_then(|folder| folder.sync_all());
    Ok(())
}

/// Where a write to `path` would land, and the file that is there. The last link may dangle.
fn follow_links(path: &Path) -> io::Result<(PathBuf, Option<Metadata>)> {
    let mut path = path.to_owned();
    for _ in 0..=MOST_LINKS {
        match fs::symlink_metadata(&path) {
            Ok(found) if found.is_symlink() => {
                path = path.parent().unwrap_or(&path).join(fs::read_link(&path)?);
            }
            Ok(found) if found.is_file() => return Ok((path, Some(found))),
            Ok(_) => return Err(io::Error::other("it is not a regular file; choose another path")),
            Err(error) if error.kind() == io::ErrorKind::NotFound => return Ok((path, None)),
            Err(error) => return Err(error),
        }
    }
    Err(io::Error::other("its symbolic links form a loop; remove one of them"))
}

/// Gives the draft the old file's mode, and its owner and group as far as the process may.
fn copy_access(old: &Metadata, draft: &File) -> io::Result<()> {
    let permissions = old.permissions();
    #[cfg(unix)]
    let permissions = {
        use std::os::unix::fs::{MetadataExt, PermissionsExt, fchown};

        let _ = fchown(draft, None, Some(old.gid()));
        let _ = fchown(draft, Some(old.uid()), None);
        // What one group was allowed must not pass to another.
        let allowed = if draft.metadata()?.gid() == old.gid() { 0o777 } else { 0o707 };
        fs::Permissions::from_mode(permissions.mode() & allowed)
    };
    // Some file systems have one mode for all files, and refuse to set any.
    draft.set_permissions(permissions).or_else(|error| match error.kind() {
        io::ErrorKind::PermissionDenied | io::ErrorKind::Unsupported => Ok(()),
        _ => Err(error),
    })
}

fn is_draft(name: &str) -> bool {
    let random = name.strip_prefix(PREFIX).and_then(|rest| rest.strip_suffix(SUFFIX));
    random
        .is_some_and(|it| it.len() == RANDOM_LEN && it.bytes().all(|it| it.is_ascii_alphanumeric()))
}

/// NFS locks only files that are open for writing, but a draft may have been made read-only.
fn open_to_lock(path: &Path) -> io::Result<File> {
    File::options().write(true).open(path).or_else(|_| File::open(path))
}

/// Removes a killed process's draft: one that is unlocked, and old, as a remote lock may not show.
fn remove_if_abandoned(entry: &DirEntry) -> io::Result<()> {
    let is_stale = |modified: SystemTime| modified.elapsed().is_ok_and(|age| age > STALE);
    if entry.file_name().to_str().is_some_and(is_draft)
        && entry.file_type()?.is_file()
        && is_stale(entry.metadata()?.modified()?)
        && open_to_lock(&entry.path())?.try_lock().is_ok()
    {
        fs::remove_file(entry.path())?;
    }
    Ok(())
}
