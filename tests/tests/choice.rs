//! Which device `Device::best` picks. Each case needs its own environment, and so a process.

use std::process::Command;

use kernwise::Device;

const MARK: &str = "best device: ";

#[test]
#[ignore = "run by the other tests here, in a child process"]
fn print_best() {
    let cuda = Device::open("cuda").map(drop);
    println!("{MARK}{:?}; {cuda:?}", Device::best());
}

fn best_with(variables: &[(&str, &str)]) -> String {
    let mut child = Command::new(std::env::current_exe().unwrap());
    child.args(["print_best", "--ignored", "--nocapture"]).env_remove("KERNWISE_DEVICE");
    let output = child.envs(variables.iter().copied()).output().unwrap();
    assert!(output.status.success(), "{output:?}");
    String::from_utf8(output.stdout).unwrap().split_once(MARK).unwrap().1.to_owned()
}

#[test]
fn with_no_gpu_the_cpu_serves_and_cuda_says_why_not() {
    let best = best_with(&[("CUDA_VISIBLE_DEVICES", ""), ("WGPU_BACKEND", "noop")]);
    assert!(
        best.starts_with(r#"Ok(Device("cpu")); Err(Unavailable: cannot open `cuda`"#),
        "{best}"
    );
    assert!(best.contains("install NVIDIA's driver") || best.contains("nvidia-smi"), "{best}");
}

#[test]
fn the_variable_overrides_and_never_falls_back() {
    assert!(best_with(&[("KERNWISE_DEVICE", "cpu")]).starts_with(r#"Ok(Device("cpu"))"#));
    let best = best_with(&[("KERNWISE_DEVICE", "cuda"), ("CUDA_VISIBLE_DEVICES", "")]);
    assert!(best.starts_with("Err(Unavailable: cannot use `KERNWISE_DEVICE`"), "{best}");
}
