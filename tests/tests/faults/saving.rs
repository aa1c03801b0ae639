//! A save that is stopped while it writes, by a limit on the size of files.

use std::os::unix::process::ExitStatusExt;
use std::path::Path;
use std::process::Command;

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

    for _ in 0..2 {
        assert!(limited("true", &path).output().unwrap().status.signal().is_some());
        assert_eq!((&std::fs::read(&path).unwrap(), files()), (&old, 2));
    }
    Optimizer::new(AdamW::default()).load(&path)?;
    save(4, &path)?;
    assert_eq!(files(), 1);
    Ok(())
}

#[test]
fn saves_at_once_spare_each_others_drafts() {
    let folder = tempfile::tempdir().unwrap();
    let path = &folder.path().join("optimizer");
    std::thread::scope(|scope| {
        for len in 1..5 {
            scope.spawn(move || (0..10).for_each(|_| save(len * 10_000, path).unwrap()));
        }
    });
    Optimizer::new(AdamW::default()).load(path).unwrap();
}
