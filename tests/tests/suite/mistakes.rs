//! Arguments that do not fit give an error that names them, and change nothing.

use kernwise::{Buffer, Device, ErrorKind, Sum, kernel};
use kernwise_tests::{assert_refused, each_device, is_wgpu};

#[kernel]
fn axpy(y: &mut f32, x: f32, a: f32) {
    *y += a * x;
}

#[kernel]
fn square(x: f32) -> f32 {
    x * x
}

#[test]
fn lengths_that_differ() {
    each_device(|device| {
        let mut ys = vec![device.upload(&[1.0_f32; 2])?, device.upload(&[1.0; 4])?];
        let xs = vec![device.upload(&[1.0_f32; 2])?, device.upload(&[1.0; 3])?];
        assert_refused(
            axpy::launch(&mut ys, &xs, 1.0),
            &["`axpy`", "`x[1]` has 3 elements but `y[1]` has 4"],
        );
        assert_refused(
            axpy::launch(&mut ys[1], &xs[0], 1.0),
            &["`x` has 2 elements but `y` has 4"],
        );
        assert_refused(axpy::launch(&mut ys, &xs[0], 1.0), &["`x` has 1 tensor but `y` has 2"]);
        assert_refused(
            square::map_into(&mut ys[1], &xs[1]),
            &["`out` has 4 elements but `x` has 3"],
        );
        let mut three = device.per_tensor(&[1.0; 3])?;
        assert_refused(
            axpy::launch(&mut ys, 1.0, &three),
            &["`a` has 3 values but `y` has 2 tensors"],
        );
        assert_refused(
            square::reduce_into(&mut three, Sum, &xs),
            &["`out` has 3 values", "2 tensors"],
        );
        assert_refused(ys[0].write(&[5.0]), &["1 values over 2"]);
        assert_eq!(ys[0].to_vec()?, [1.0; 2]);
        assert_eq!(three.to_vec()?, [1.0; 3]);
        Ok(())
    });
}

#[test]
fn devices_that_differ() {
    let cpu = Device::open("cpu").unwrap();
    each_device(|device| {
        if *device == cpu {
            return Ok(());
        }
        let here = format!("is on {}", device.name());
        let (mut y, x) = (device.upload(&[1.0_f32])?, cpu.upload(&[1.0_f32])?);
        assert_refused(axpy::launch(&mut y, &x, 1.0), &["`x` is on cpu but `y`", &here]);
        assert_refused(axpy::launch(&mut y, 1.0, &cpu.scalar(1.0)?), &["`a` is on cpu", &here]);
        assert_refused(square::reduce(Sum, [&y, &x]), &["`x[1]` is on cpu but `x[0]`", &here]);
        assert_refused(
            square::reduce_into(&mut cpu.scalar(0.0)?, Sum, &y),
            &["`out` is on cpu", &here],
        );
        assert_eq!(y.to_vec()?, [1.0]);
        Ok(())
    });
}

#[test]
fn launches_that_mean_nothing() {
    each_device(|device| {
        let (mut x, mut total) = (device.zeros::<f32>(2)?, device.scalar(0.0)?);
        assert_refused(axpy::launch(&mut total, &x, 1.0), &["one value of `y`", "`reduce`"]);
        assert_refused(square::reduce(Sum, 2.0), &["no argument is on a device"]);
        assert_refused(square::launch(&x), &["writes nothing"]);
        assert_refused(square::map::<f32>([&x, &x]), &["use `map_into`"]);
        assert_refused(square::reduce_each(Sum, &total), &["use `reduce`"]);
        assert_refused(square::reduce_into(&mut x, Sum, &total), &["`&mut Scalar`"]);
        Ok(())
    });
}

#[test]
#[allow(clippy::reversed_empty_ranges)]
fn ranges_out_of_bounds() {
    each_device(|device| {
        let mut x = device.zeros::<f32>(5)?;
        assert_refused(x.slice(2..6), &["2..6 of 5"]);
        assert_refused(x.slice_mut(3..2), &["3..2 of 5"]);
        assert_refused(x.slice(..=usize::MAX), &["of 5"]);
        assert!(x.slice(5..)?.is_empty());
        Ok(())
    });
}

#[test]
fn absurd_lengths_leave_the_device_usable() {
    each_device(|device| {
        assert_refused(device.zeros::<f32>(usize::MAX), &["more than any device holds"]);
        let huge: kernwise::Result<Buffer<f32>> = device.zeros(1 << 50);
        let kind = if is_wgpu(device) { ErrorKind::Unsupported } else { ErrorKind::OutOfMemory };
        assert_eq!(huge.unwrap_err().kind(), kind);
        assert_eq!(square::reduce(Sum, &device.upload(&[3.0_f32])?)?.read()?, 9.0);
        Ok(())
    });
}

#[test]
fn devices_that_do_not_exist() {
    for name in ["", "gpu", "CPU", "cuda:", "cuda:-1", "cpu:1", "wgpu:x"] {
        assert_refused(Device::open(name), &[&format!("`{name}`"), "`cpu`, `cuda` or `wgpu`"]);
    }
    for name in ["cuda:99", "wgpu:99"] {
        assert_eq!(Device::open(name).unwrap_err().kind(), ErrorKind::Unavailable);
    }
}
