use kernwise::kernel;

#[kernel]
fn axpy(y: &mut f32, x: f32, a: f32) {
    *y += a * x;
}

#[kernel]
fn is_nan(x: f32) -> bool {
    x.is_nan()
}

fn main() -> kernwise::Result<()> {
    let device = kernwise::Device::best()?;
    let (mut y, counts) = (device.zeros::<f32>(1)?, device.zeros::<u32>(1)?);
    axpy::launch(&mut y, &counts, 2.0)?;
    is_nan::reduce(kernwise::Sum, &y)?;
    axpy::launch(&y, 1.0, 2.0)?;
    axpy::launch(&mut y, 1.0, 2)
}
