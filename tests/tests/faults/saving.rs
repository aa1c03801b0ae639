//! What a save does to the files that are there, even if it is stopped while it writes.

#[path = "../../../kernels/examples/common/output.rs"]
mod output;

use std::fs::{self, File, Permissions};
use std::os::unix::fs::{FileTypeExt, PermissionsExt, symlink};
use std::os::unix::process::ExitStatusExt;
use std::path::Path;
use std::process::Command;
use std::time::SystemTime;

use kernwise::{ErrorKind, Result};
use kernwise_kernels::optim::{AdamW, Optimizer, Param};
use kernwise_tests::{assert_fails, child, output_of};

fn save(len: usize, path: &Path) -> Result<()> {
    let mut optimizer = Optimizer::new(AdamW::default());
    optimizer.step([Param::new("w", &mut vec![1.0_f32; len], &vec![1.0_f32; len])])?;
    optimizer.save(path)
}

#[test]
#[ignore = "run by the other tests here, in a child process"]
fn save_too_much() {
    let path = std::env::var("CHECKPOINT").unwrap();
    assert_fails(save(100_000, path.as_ref()), ErrorKind::Io, &[&path, "too large"]);
}

/// Passing the limit is a fatal signal, or where that is ignored an error as from a full disk.
fn limited(setup: &str, path: &Path) -> Command {
    let script = format!("{setup}; ulimit -c 0; ulimit -f 100; exec \"$0\" \"$@\"");
    let mut child = child(&["sh", "-c", &script], "saving::save_too_much");
    child.env("CHECKPOINT", path);
    child
}

#[test]
fn the_old_file_survives_and_no_draft_is_left_for_long() -> Result<()> {
    let folder = tempfile::tempdir().unwrap();
    let (path, files) =
        (folder.path().join("optimizer"), || folder.path().read_dir().unwrap().count());
    save(3, &path)?;
    let old = std::fs::read(&path).unwrap();

    output_of(&mut limited("trap '' XFSZ", &path));
    assert_eq!((&std::fs::read(&path).unwrap(), files()), (&old, 1));

    assert!(limited("true", &path).output().unwrap().status.signal().is_some());
    assert_eq!((&std::fs::read(&path).unwrap(), files()), (&old, 2));
    Optimizer::new(AdamW::default()).load(&path)?;

    // A draft that is recent or locked may still be being written.
    let save_and_count = || save(3, &path).map(|()| files());
    assert_eq!(save_and_count()?, 2);
    let mut paths = folder.path().read_dir().unwrap().map(|entry| entry.unwrap().path());
    let draft = File::open(paths.find(|it| *it != path).unwrap()).unwrap();
    draft.set_modified(SystemTime::UNIX_EPOCH).and_then(|()| draft.lock()).unwrap();
    assert_eq!(save_and_count()?, 2);
    draft.unlock().unwrap();
    assert_eq!(save_and_count()?, 1);
    Ok(())
}

#[test]
fn files_of_the_users_are_never_taken_for_drafts() -> Result<()> {
    let folder = tempfile::tempdir().unwrap();
    let names = [".kernwise-notes", ".kernwise-backup", ".kernwise-", ".kernwise-notes.draft"];
    let paths = names.map(|name| folder.path().join(name));
    for path in &paths {
        save(3, path)?;
        File::open(path).unwrap().set_modified(SystemTime::UNIX_EPOCH).unwrap();
    }
    save(3, &folder.path().join("optimizer"))?;
    assert_eq!(paths.map(|path| path.exists()), [true; 4]);
    Ok(())
}

#[test]
fn saving_to_a_link_replaces_its_target() -> Result<()> {
    let folder = tempfile::tempdir().unwrap();
    let [latest, link, target] =
        ["latest", "run/link", "run/optimizer"].map(|name| folder.path().join(name));
    fs::create_dir(folder.path().join("run")).unwrap();
    symlink(&link, &latest).and_then(|()| symlink("optimizer", &link)).unwrap();

    // At first the links dangle.
    let mut size = 0;
    for len in [3, 100] {
        save(len, &latest)?;
        let before = std::mem::replace(&mut size, fs::metadata(&target).unwrap().len());
        assert!(latest.is_symlink() && link.is_symlink() && size > before);
    }

    fs::remove_file(&target).and_then(|()| symlink("link", &target)).unwrap();
    assert_fails(save(3, &latest), ErrorKind::Io, &["symbolic links"]);
    Ok(())
}

fn mode(path: &Path) -> u32 {
    fs::metadata(path).unwrap().permissions().mode() & 0o777
}

/// Checks that `write` gives a new file the usual mode, and keeps that of an old one.
fn assert_keeps_modes(write: impl Fn(&Path)) {
    let folder = tempfile::tempdir().unwrap();
    let [usual, path, link] = ["usual", "file", "link"].map(|name| folder.path().join(name));
    fs::write(&usual, "").and_then(|()| symlink("file", &link)).unwrap();
    write(&path);
    assert_eq!(mode(&path), mode(&usual));
    for (wanted, name) in [(0o600, &path), (0o660, &path), (0o604, &link)] {
        fs::set_permissions(&path, Permissions::from_mode(wanted)).unwrap();
        write(name);
        assert!(mode(&path) == wanted && link.is_symlink());
    }
}

#[test]
fn a_checkpoint_keeps_its_mode() {
    assert_keeps_modes(|path| save(3, path).unwrap());
}

#[test]
fn a_model_that_the_examples_write_keeps_its_mode() {
    let no_tensors = || Vec::<(&str, safetensors::tensor::TensorView)>::new();
    let save = |path: &Path| safetensors::serialize_to_file(no_tensors(), None, path);
    assert_keeps_modes(|path| output::save_with_usual_mode(path, save).unwrap());
}

#[test]
fn only_a_regular_file_is_replaced() {
    let folder = tempfile::tempdir().unwrap();
    let pipe = folder.path().join("pipe");
    assert!(Command::new("mkfifo").arg(&pipe).status().unwrap().success());
    assert_fails(save(3, &pipe), ErrorKind::Io, &["not a regular file"]);
    assert!(fs::metadata(&pipe).unwrap().file_type().is_fifo());
}
