//! Runs a kernel on a program's own CUDA memory, between two of its calls on one stream.

use kernwise::cudarc::driver::CudaContext;
use kernwise::{Device, kernel};

#[kernel]
fn axpy(y: &mut f32, x: f32, a: f32) {
    *y += a * x;
}

fn main() -> Result<(), Box<dyn std::error::Error>> {
    // Without a driver this gives an error, where cudarc would panic.
    Device::open("cuda")?;

    let stream = CudaContext::new(0)?.new_stream()?;
    let mut y = stream.clone_htod(&[9.0_f32, 9.0])?;
    let x = stream.clone_htod(&[0.0_f32, 1.0, 2.0])?;
    let device = Device::from_cuda(&stream)?;

    stream.memset_zeros(&mut y.slice_mut(..1))?;
    axpy::launch(device.borrow_cuda_mut(&mut y)?, device.borrow_cuda(&x.slice(1..))?, 10.0)?;
    let y = stream.clone_dtoh(&y)?;

    println!("{y:?}");
    assert_eq!(y, [10.0, 29.0]);
    Ok(())
}
