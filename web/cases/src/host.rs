//! What a page's own code meets: calls that would block, ranges, timing, and the GPU's errors.

use kernwise::{Device, ErrorKind, Result, wgpu};
use kernwise_kernels::optim::{Optimizer, Param, Sgd};
use kernwise_kernels::scale;
use wasm_bindgen::prelude::*;

use crate::{Outcome, open};

#[track_caller]
fn assert_names<T>(result: Result<T>, name: &str) {
    let error = result.err().expect("this should fail");
    assert!(error.kind() == ErrorKind::Unsupported && error.to_string().contains(name), "{error}");
}

#[wasm_bindgen]
pub async fn case_a_blocking_call_names_the_async_one(device: &str) -> Outcome {
    assert_names(Device::best(), "best_async");
    let (device, mut optimizer) =
        (open(device).await?, Optimizer::new(Sgd::default()).clip_norm(1.0));
    let (mut w, g) = (device.zeros::<f32>(1)?, device.upload(&[2.0_f32])?);
    let step = optimizer.step([Param::new("w", &mut w, &g)])?;
    assert_names(optimizer.save("file"), "to_bytes_async");
    assert_names(optimizer.load("file"), "load_bytes");
    if device.name() == "cpu" {
        assert_eq!(g.to_vec()?, [2.0]);
        return Ok(());
    }
    assert_names(g.to_vec(), "to_vec_async");
    assert_names(device.scalar(1.0_f32)?.read(), "read_async");
    assert_names(step.report(), "report_async");
    assert_names(optimizer.to_bytes(), "to_bytes_async");
    assert_names(device.synchronize(), "synchronize_async");
    assert_names(g.to_vec_async().wait(), "is_ready");
    assert_eq!(step.report_async().await?.grad_norm, Some(2.0));
    Ok(())
}

#[wasm_bindgen]
pub async fn case_ranges_polling_and_timing(device: &str) -> Outcome {
    let device = open(device).await?;
    let mut bytes = device.upload(&[1_u8, 2, 3, 4, 5, 6])?;
    let before = bytes.read_range_async(1..3);
    bytes.write_at(1, &[7, 8])?;
    bytes.copy_from(5, &Device::open("cpu")?.upload(&[9])?, ..)?;
    assert_eq!(bytes.to_vec_async().await?, [1, 7, 8, 4, 5, 9]);
    while !before.is_ready() {
        device.scalar(0_u32)?.read_async().await?;
    }
    assert_eq!(before.wait()?, [2, 3]);

    let mut x = device.zeros::<f32>(1 << 20)?;
    let ((), time) = device.time(|| scale(&mut x, 2.0))?;
    assert!(!time.await?.is_zero());
    Ok(())
}

/// A browser reports an error only later, and the read that follows must not give stale values.
#[wasm_bindgen]
pub async fn case_a_late_error_fails_the_next_read(device: &str) -> Outcome {
    if open(device).await?.name() == "cpu" {
        return Ok(());
    }
    let adapter = wgpu::Instance::default().request_adapter(&Default::default()).await?;
    let (gpu, queue) = adapter.request_device(&Default::default()).await?;
    let device = Device::from_wgpu(&gpu, &queue)?;
    device.synchronize_async().await?;
    assert!(device.propagates_non_finite()?);

    let (size, usage) = (4, wgpu::BufferUsages::STORAGE);
    let buffer = gpu.create_buffer(&wgpu::BufferDescriptor {
        label: None,
        size,
        usage,
        mapped_at_creation: false,
    });
    let (mut borrowed, other) =
        (device.borrow_wgpu::<f32>(&buffer, 0, 1)?, device.zeros::<f32>(1)?);
    buffer.destroy();
    scale(&mut borrowed, 2.0)?;
    assert_eq!(other.to_vec_async().await.unwrap_err().kind(), ErrorKind::Driver);
    Ok(())
}
