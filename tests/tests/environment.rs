//! Environment variables. Each case needs its own, and so a process.

use std::path::Path;

use kernwise::{Device, kernel};
use kernwise_tests::{child, each_device, on_device, output_of};

const MARK: &str = "best device: ";

#[test]
#[ignore = "run by the other tests here, in a child process"]
fn print_best() {
    let cuda = Device::open("cuda").map(drop);
    println!("{MARK}{:?}; {cuda:?}", Device::best());
}

fn best_with(variables: &[(&str, &str)]) -> String {
    let printed = output_of(child(&[], "print_best").envs(variables.iter().copied()));
    printed.split_once(MARK).unwrap().1.to_owned()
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
    let printed = output_of(child(&[], "launch_everywhere").env("KERNWISE_DUMP", &folder));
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

#[test]
#[ignore = "run by the other tests here, in a child process"]
fn launch_on_cuda() {
    let device = Device::open("cuda").unwrap();
    let total = kernwise_kernels::reduce_sum_sq(&device.upload(&[3.0_f32, 4.0]).unwrap());
    assert_eq!(total.unwrap().read(), Ok(25.0));
}

#[test]
fn a_cache_that_is_raced_damaged_or_unwritable_costs_only_time() {
    on_device("cuda:0", |_| {
        let folder = tempfile::tempdir().unwrap();
        let run =
            |cache: &Path| output_of(child(&[], "launch_on_cuda").env("KERNWISE_CACHE", cache));
        std::thread::scope(|scope| (0..3).for_each(|_| drop(scope.spawn(|| run(folder.path())))));
        let entries =
            Vec::from_iter(folder.path().read_dir().unwrap().map(|it| it.unwrap().path()));
        assert_eq!(entries.len(), 1);

        let whole = std::fs::read(&entries[0]).unwrap();
        std::fs::write(&entries[0], &whole[..whole.len() - 100]).unwrap();
        run(folder.path());
        assert_eq!(std::fs::read(&entries[0]).unwrap(), whole);
        // Not even root can make a folder inside a file.
        run(&entries[0].join("cache"));
        Ok(())
    });
}
