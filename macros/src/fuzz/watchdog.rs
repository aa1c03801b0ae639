//! Runs a test in a child process, so that an abort or a hang can still be traced to its input.

use std::io::{BufRead, BufReader};
use std::process::{Child, Command, Stdio};
use std::sync::mpsc::{self, RecvTimeoutError};
use std::time::{Duration, Instant};
use std::{env, fs, thread};

use super::expansion::{self, Outcome};

/// rustc runs macros on a stack of 8 MiB, and needs some of it.
const STACK_BYTES: usize = 7 << 20;
const MAX_RESIDENT_KIB: u64 = 1 << 20;
const CASE_TIMEOUT: Duration = Duration::from_secs(30);

const IS_CHILD: &str = "KERNWISE_FUZZ_CHILD";
const INPUT_MARK: &str = "input: ";

type Expand = fn(&str) -> Outcome;

/// Runs `test`, which must be all of the calling `#[test]`, with a function that expands a program.
pub fn watch(test: fn(Expand)) {
    if env::var_os(IS_CHILD).is_some() {
        let worker = thread::Builder::new().stack_size(STACK_BYTES);
        return worker.spawn(move || test(announce_and_expand)).unwrap().join().unwrap();
    }
    let mut child = Command::new(env::current_exe().unwrap())
        .args([thread::current().name().unwrap(), "--exact", "--nocapture"])
        .env(IS_CHILD, "1")
        .stdout(Stdio::piped())
        .spawn()
        .unwrap();
    let (input, excess) = monitor(&mut child);
    if excess.is_some() {
        child.kill().unwrap();
    }
    let status = child.wait().unwrap();
    let input = input.expect("the child process expanded nothing");
    assert!(status.success(), "{} on this input:\n{input}", excess.unwrap_or("failed"));
}

fn announce_and_expand(program: &str) -> Outcome {
    println!("\n{INPUT_MARK}{}", program.replace('\n', " "));
    expansion::expand(program)
}

/// Waits for the child to end or exceed a limit. Returns its last input, and the limit exceeded.
fn monitor(child: &mut Child) -> (Option<String>, Option<&'static str>) {
    let (sender, inputs) = mpsc::channel();
    let lines = BufReader::new(child.stdout.take().unwrap()).lines().map_while(Result::ok);
    thread::spawn(move || {
        let mut inputs = lines.filter_map(|line| line.strip_prefix(INPUT_MARK).map(str::to_owned));
        inputs.try_for_each(|input| sender.send(input))
    });
    let (mut last, mut since) = (None, Instant::now());
    loop {
        match inputs.recv_timeout(Duration::from_millis(100)) {
            Ok(input) => (last, since) = (Some(input), Instant::now()),
            Err(RecvTimeoutError::Disconnected) => return (last, None),
            Err(_) if since.elapsed() > CASE_TIMEOUT => return (last, Some("hung")),
            Err(_) if resident_kib(child) > Some(MAX_RESIDENT_KIB) => {
                return (last, Some("took too much memory"));
            }
            Err(_) => {}
        }
    }
}

/// The child's resident memory, which is known only on Linux.
fn resident_kib(child: &Child) -> Option<u64> {
    let status = fs::read_to_string(format!("/proc/{}/status", child.id())).ok()?;
    status.split_once("VmRSS:")?.1.split_whitespace().next()?.parse().ok()
}
