//! Runs a kernel on a program's own wgpu buffer, between two of its commands in one encoder.

use kernwise::wgpu::{self, BufferUsages};
use kernwise::{Device, kernel};

#[kernel]
fn axpy(y: &mut f32, x: f32, a: f32) {
    *y += a * x;
}

fn main() -> Result<(), Box<dyn std::error::Error>> {
    let adapter =
        pollster::block_on(wgpu::Instance::default().request_adapter(&Default::default()))?;
    let (gpu, queue) = pollster::block_on(adapter.request_device(&Default::default()))?;
    let buffer = |size, usage| {
        let usage = usage | BufferUsages::COPY_DST;
        gpu.create_buffer(&wgpu::BufferDescriptor {
            label: None,
            size,
            usage,
            mapped_at_creation: false,
        })
    };
    let both = buffer(16, BufferUsages::STORAGE | BufferUsages::COPY_SRC);
    let result = buffer(8, BufferUsages::MAP_READ);
    queue.write_buffer(&both, 0, bytemuck::cast_slice(&[9.0_f32, 9.0, 1.0, 2.0]));

    let device = Device::from_wgpu(&gpu, &queue)?;
    let (mut y, x) =
        (device.borrow_wgpu::<f32>(&both, 0, 2)?, device.borrow_wgpu::<f32>(&both, 8, 2)?);

    let mut encoder = gpu.create_command_encoder(&Default::default());
    encoder.clear_buffer(&both, 0, Some(4));
    device.record_wgpu(&mut encoder, || axpy::launch(&mut y, &x, 10.0))?;
    encoder.copy_buffer_to_buffer(&both, 0, &result, 0, 8);
    encoder.map_buffer_on_submit(&result, wgpu::MapMode::Read, .., drop);
    queue.submit([encoder.finish()]);

    gpu.poll(wgpu::PollType::wait_indefinitely())?;
    let y: Vec<f32> = bytemuck::pod_collect_to_vec(&result.get_mapped_range(..)?);
    println!("{y:?}");
    assert_eq!(y, [10.0, 29.0]);
    Ok(())
}
