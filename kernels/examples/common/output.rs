//! Gives a model's file the mode that any other file would have.

use std::error::Error;
use std::fs::{self, File};
use std::path::Path;

/// Has `save` write to `path`. The safetensors crate renames a private temporary file over its path,
/// which by itself would replace a symbolic link and leave a file that only its owner can read.
pub fn save_with_usual_mode<E: Error + 'static>(
    path: &Path,
    save: impl FnOnce(&Path) -> Result<(), E>,
) -> Result<(), Box<dyn Error>> {
    let old = fs::metadata(path).ok();
    let metadata = match &old {
        Some(old) if old.is_file() => old.clone(),
        Some(_) => return Err("it is not a regular file".into()),
        None => File::create(path)?.metadata()?,
    };
    let target = fs::canonicalize(path)?;
    if let Err(error) = save(&target) {
        if old.is_none() {
            let _ = fs::remove_file(&target);
        }
        return Err(error.into());
    }
    Ok(fs::set_permissions(target, metadata.permissions())?)
}
