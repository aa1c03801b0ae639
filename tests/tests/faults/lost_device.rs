//! A wgpu device that goes away.

use kernwise::{Device, ErrorKind, Result, wgpu};
use kernwise_kernels::optim::{AdamW, Optimizer, Param};
use kernwise_kernels::{reduce_sum_sq, scale};
use kernwise_tests::{assert_fails, child, on_device, output_of};

/// Each call is tried as the first after the loss, and then once more.
#[test]
fn every_call_says_so() {
    on_device("wgpu:0", |_| {
        let instance = wgpu::Instance::default();
        let folder = tempfile::tempdir().unwrap();
        for number in 0..9 {
            let adapter =
                pollster::block_on(instance.request_adapter(&Default::default())).unwrap();
            let (gpu, queue) =
                pollster::block_on(adapter.request_device(&Default::default())).unwrap();
            let device = Device::from_wgpu(&gpu, &queue)?;
            let (mut w, g) = (device.zeros::<f32>(9)?, device.upload(&[1.0_f32; 9])?);
            let mut optimizer = Optimizer::new(AdamW::default()).clip_norm(1.0);
            let step = optimizer.step([Param::new("w", &mut w, &g)])?;

            gpu.destroy();
            let mut call = || -> Result<()> {
                match number {
                    0 => g.to_vec().map(drop),
                    1 => w.write(&[0.0; 9]),
                    2 => device.zeros::<f32>(1 << 24).map(drop),
                    3 => scale(&mut w, 2.0),
                    4 => reduce_sum_sq(&g).map(drop),
                    5 => device.synchronize(),
                    6 => step.report().map(drop),
                    7 => optimizer.save(folder.path().join("never")),
                    _ => optimizer.step([Param::new("w", &mut w, &g)]).map(drop),
                }
            };
            println!("call {number}");
            assert_fails(call(), ErrorKind::Driver, &["device was lost"]);
            assert!(call().is_err());
        }
        assert_eq!(folder.path().read_dir().unwrap().count(), 0);
        Ok(())
    });
}

#[test]
#[ignore = "run by the other tests here, in a child process"]
fn lose_and_reopen() -> Result<()> {
    let lost = Device::open("wgpu")?;
    lost.wgpu_handles()?.0.destroy();
    assert!(lost.synchronize().is_err());
    let device = Device::open("wgpu")?;
    assert_eq!(reduce_sum_sq(&device.upload(&[3.0_f32])?)?.read()?, 9.0);
    assert!(device != lost && device == Device::open("wgpu")?);
    Ok(())
}

#[test]
fn opening_again_gives_one_that_works() {
    on_device("wgpu:0", |_| {
        output_of(&mut child(&[], "lost_device::lose_and_reopen"));
        Ok(())
    });
}
