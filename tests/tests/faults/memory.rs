//! Memory that runs out, halfway through an optimizer's state.

use std::process::Command;

use kernwise::{Buffer, Device, ErrorKind, Min, Result};
use kernwise_kernels::math::cast;
use kernwise_kernels::optim::{AdamW, LossScale, Optimizer, Param};
use kernwise_tests::meter::process_bytes;
use kernwise_tests::{assert_fails, assert_same, child, each_real_device, output_of};

const MIB: usize = 1 << 20;

/// The state of the four large tensors is twice the room that is left for it.
fn run_out(device: &Device, fill: impl FnOnce() -> Vec<Buffer<u8>>) -> Result<()> {
    let new =
        || Optimizer::new(AdamW::default()).loss_scale(LossScale::dynamic(2.0).growth(2.0, 1));
    let (mut tried, mut spared) = (new(), new());
    let [mut small, mut twin, grads] = [(); 3].map(|()| device.upload(&[1.0_f32; 3]).unwrap());
    tried.step([Param::new("small", &mut small, &grads)])?;
    spared.step([Param::new("small", &mut twin, &grads)])?;

    let mut large = [(); 5].map(|()| device.zeros::<f32>(32 * MIB).unwrap());
    cast::map_into(&mut large, 1.0)?;
    let [large_grads, mut large @ ..] = large;
    let ballast = fill();
    let params = ["a", "b", "c", "d"].into_iter().zip(&mut large);
    let params = params.map(|(name, w)| Param::new(name, w, &large_grads));
    let before = device.stats().allocated_bytes;
    let step = tried.step(params.chain([Param::new("small", &mut small, &grads)]));
    assert_fails(step, ErrorKind::OutOfMemory, &["free some buffers"]);
    assert!(device.stats().allocated_bytes - before >= 128 << 20, "it should fail halfway");

    // What it had got is free again, and it has left no trace.
    drop((device.zeros::<f32>(32 * MIB)?, ballast));
    assert_eq!(cast::reduce::<f32>(Min, &large)?.read()?, 1.0);
    tried.step([Param::new("small", &mut small, &grads)])?;
    spared.step([Param::new("small", &mut twin, &grads)])?;
    assert_same(&small.to_vec()?, &twin.to_vec()?);
    let saved = [tried, spared].map(|optimizer| {
        let file = tempfile::NamedTempFile::new().unwrap();
        optimizer.save(&file).map(|()| std::fs::read(file).unwrap())
    });
    assert!(saved[0].is_ok() && saved[0] == saved[1]);
    Ok(())
}

#[test]
#[ignore = "run by the other tests here, in a child process"]
fn under_a_limit() -> Result<()> {
    run_out(&Device::best()?, || {
        let limit = format!("--as={}", process_bytes("VmSize").unwrap() + 500 * MIB);
        let set =
            Command::new("prlimit").args([limit, format!("--pid={}", std::process::id())]).status();
        assert!(set.unwrap().success());
        Vec::new()
    })
}

#[test]
fn on_the_host() {
    each_real_device(|device| {
        if device.name() == "cpu" || kernwise_tests::is_software(device) {
            output_of(child(&[], "memory::under_a_limit").env("KERNWISE_DEVICE", device.name()));
        }
        Ok(())
    });
}

#[test]
#[ignore = "it fills the GPU, so run it alone"]
fn on_a_gpu() {
    each_real_device(|device| {
        if device.name() == "cpu" || kernwise_tests::is_software(device) {
            return Ok(());
        }
        run_out(device, || {
            let fill = |bytes| std::iter::from_fn(move || device.zeros::<u8>(bytes).ok());
            let room = device.zeros::<u8>(500 * MIB).unwrap();
            let ballast = fill(1024 * MIB).chain(fill(128 * MIB)).collect();
            drop(room);
            ballast
        })
    });
}
