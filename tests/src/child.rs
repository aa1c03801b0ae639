//! Cases that need a process of their own. Each is an ignored test, which another one starts.

use std::process::Command;

/// Runs this binary's ignored `test`, after a `prefix` such as `mpirun -n 3`.
pub fn child(prefix: &[&str], test: &str) -> Command {
    let mut command = Command::new("env");
    command.args(prefix).arg(std::env::current_exe().unwrap());
    command.args([test, "--exact", "--ignored", "--nocapture"]).env_remove("KERNWISE_DEVICE");
    command
}

/// What a child prints. Panics unless its test ran and passed.
#[track_caller]
pub fn output_of(child: &mut Command) -> String {
    let output = child.output().unwrap();
    let [printed, errors] = [&output.stdout, &output.stderr].map(|it| String::from_utf8_lossy(it));
    assert!(output.status.success() && printed.contains("1 passed"), "{printed}\n{errors}");
    printed.into_owned()
}
