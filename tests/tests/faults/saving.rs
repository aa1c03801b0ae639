//! A save that is stopped while it writes, by a limit on the size of files.

use std::fs::File;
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
