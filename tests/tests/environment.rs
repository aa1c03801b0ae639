//! Environment variables. Each case needs its own, and so a process.

use std::process::Command;

use kernwise::{Device, kernel};
use kernwise_tests::each_device;

const MARK: &str = "best device: ";

#[test]
#[ignore = "run by the other tests here, in a child process"]
fn print_best() {
    let cuda = Device::open("cuda").map(drop);
    println!("{MARK}{:?}; {cuda:?}", Device::best());
}

fn best_with(variables: &[(&str, &str)]) -> String {
    output_of("print_best", variables).split_once(MARK).unwrap().1.to_owned()
}

fn output_of(test: &str, variables: &[(&str, &str)]) -> String {
    let mut child = Command::new(std::env::current_exe().unwrap());
    child.args([test, "--ignored", "--nocapture"]).env_remove("KERNWISE_DEVICE");
    let output = child.envs(variables.iter().copied()).output().unwrap();
    assert!(output.status.success(), "{output:?}");
    String::from_utf8(output.stdout).unwrap()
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

#[test]
#[ignore = "run by the other tests here, in a child process"]
fn launch_everywhere() {
    #[kernel]
    fn dumped(x: &mut f32) {
        *x += 1.0;
    }
    each_device(|device| dumped::launch(&mut device.zeros::<f32>(1)?));
}

#[test]
fn each_gpu_program_is_dumped_whole() {
    let folder = std::env::temp_dir().join(format!("kernwise-dump-{}", std::process::id()));
    let printed = output_of("launch_everywhere", &[("KERNWISE_DUMP", folder.to_str().unwrap())]);
    let files = std::fs::read_dir(&folder).into_iter().flatten();
    let texts: Vec<_> =
        files.map(|file| std::fs::read_to_string(file.unwrap().path()).unwrap()).collect();
    let _ = std::fs::remove_dir_all(folder);
    for (devices, entry) in [(["on wgpu"; 2], "@compute"), (["on cuda", "on nvrtc"], "__global__")]
    {
        let is_dumped =
            texts.iter().any(|text| text.contains("fn_dumped(") && text.contains(entry));
        assert_eq!(is_dumped, devices.iter().any(|device| printed.contains(device)), "{entry}");
    }
}
