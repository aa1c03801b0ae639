//! Each kind of argument, as the manual spells it.

use kernwise::{Buffer, Device, Index, Max, PerTensor, Result, Scalar, Sum, Unused};
use kernwise::{bf16, f16, kernel};
use kernwise_tests::each_device;
use kernwise_tests::library::{Affine, apply};

#[kernel]
fn axpy(y: &mut f32, x: f32, a: f32) {
    *y += a * x;
}

#[kernel]
fn square(x: f32) -> f32 {
    x * x
}

#[test]
fn single_tensors() {
    #[kernel]
    fn ramp(y: &mut f32, i: u32) {
        *y = i as f32;
    }
    each_device(|device| {
        let x: Buffer<bf16> = device.upload(&[bf16::ONE; 5])?;
        let mut y = device.zeros::<f32>(5)?;
        ramp::launch(&mut y, Index)?;
        axpy::launch(&mut y, &x, 2.0)?;
        axpy::launch(y.slice_mut(1..4)?, x.slice(0..3)?, 2.0)?;
        assert_eq!(y.to_vec()?, [2.0, 5.0, 6.0, 7.0, 6.0]);

        let z: Buffer<f16> = square::map(&y)?;
        assert_eq!(z.to_vec()?, [4.0, 25.0, 36.0, 49.0, 36.0].map(f16::from_f32));
        square::map_into(&mut y, &x)?;
        let total: Scalar<f32> = square::reduce(Sum, &x)?;
        axpy::launch(&mut y, &x, &total)?;
        assert_eq!(y.to_vec()?, [6.0; 5]);
        y.write(&[1.0, 2.0, 3.0, 4.0, 5.0])?;
        axpy::launch(&mut y, 3.0, &z)?;
        assert_eq!(y.to_vec()?, [13.0, 77.0, 111.0, 151.0, 113.0]);
        Ok(())
    });
}

#[test]
fn lists() {
    each_device(|device| {
        let xs = vec![device.upload(&[1.0_f32, 2.0])?, device.upload(&[3.0_f32])?];
        let mut ys = vec![device.zeros::<f32>(2)?, device.zeros(1)?];
        axpy::launch(&mut ys, &xs, 2.0)?;
        let each: PerTensor<f32> = square::reduce_each(Sum, &xs)?;
        axpy::launch(&mut ys[..], &xs[..], &each)?;
        assert_eq!([ys[0].to_vec()?, ys[1].to_vec()?], [vec![7.0, 14.0], vec![33.0]]);

        let (mut a, mut b) = (device.zeros::<f16>(2)?, device.zeros::<f32>(1)?);
        square::map_into(vec![a.view_mut(), b.view_mut()], [&xs[0], &xs[1]])?;
        let [c, d] = &mut ys[..] else { unreachable!() };
        axpy::launch([c, d], vec![a.view(), b.view()], -1.0)?;
        assert_eq!([ys[0].to_vec()?, ys[1].to_vec()?], [vec![6.0, 10.0], vec![24.0]]);
        Ok(())
    });
}

#[test]
fn structs_from_the_host_a_scalar_or_each_tensor() {
    let by =
        [Affine { gain: 2.0, shift: -1, flip: true }, Affine { gain: 0.5, shift: 3, flip: false }];
    each_device(|device| {
        let xs = [device.upload(&[1.0_f32])?, device.upload(&[5.0_f32])?];
        assert_eq!(apply::reduce_each(Sum, &xs, by[0])?.to_vec()?, [-7.0, -15.0]);
        assert_eq!(apply::reduce_each(Sum, &xs, &device.scalar(by[1])?)?.to_vec()?, [5.0, 7.0]);
        assert_eq!(apply::reduce_each(Sum, &xs, &device.per_tensor(&by)?)?.to_vec()?, [-7.0, 7.0]);
        Ok(())
    });
}

#[test]
fn scalars_are_launched_over_alone() {
    #[kernel]
    fn decide(by: &mut Affine, runs: &mut u32, total: f32, limit: f32) -> (bool, f32) {
        by.flip = total > limit;
        *runs += 1;
        (by.flip, total - limit)
    }
    each_device(|device| {
        let mut by = device.scalar(Affine { gain: 2.0, shift: -1, flip: false })?;
        let (mut runs, mut outcome) = (device.scalar(0)?, device.scalar((false, 0.0))?);
        let x = device.upload(&[3.0_f32, 4.0])?;
        let y = device.batch(|| {
            decide::map_into(&mut outcome, &mut by, &mut runs, &square::reduce(Sum, &x)?, 20.0)?;
            apply::map::<f32>(&x, &by)
        })?;
        assert_eq!(by.read()?, Affine { gain: 2.0, shift: -1, flip: true });
        assert_eq!((runs.read()?, outcome.read()?), (1, (true, 5.0)));
        assert_eq!(y.to_vec()?, [-11.0, -13.0]);
        Ok(())
    });
}

#[test]
fn per_tensor_values_are_launched_over_alone() {
    #[kernel]
    fn advance(by: &mut Affine, gain: f32, position: u32, base: i32) -> i32 {
        *by = Affine { gain: by.gain * gain, shift: base + position as i32, ..*by };
        by.shift
    }
    let start = |at: i32| Affine { gain: at as f32, shift: 0, flip: at % 3 == 0 };
    each_device(|device| {
        let mut by = device.per_tensor(&(0..1000).map(start).collect::<Vec<_>>())?;
        by.extend_from_slice(&(1000..2500).map(start).collect::<Vec<_>>())?;
        let gains = device.per_tensor(&[2.0; 2500])?;
        let top = advance::reduce(Max, &mut by, &gains, Index, &device.scalar(-5)?)?;
        let expected =
            (0..2500).map(|at| Affine { gain: 2.0 * at as f32, shift: at - 5, ..start(at) });
        assert_eq!(by.to_vec()?, expected.collect::<Vec<_>>());
        assert_eq!(top.read()?, 2494);
        Ok(())
    });
}

#[test]
fn writes_in_a_batch_keep_their_order() {
    each_device(|device| {
        let (mut y, mut a) = (device.zeros::<f32>(2)?, device.scalar(1.0)?);
        device.batch(|| {
            axpy::launch(&mut y, 1.0, &a)?;
            a.write(10.0)?;
            axpy::launch(&mut y, 1.0, &a)?;
            assert_eq!(y.to_vec()?, [11.0; 2]);
            device.batch(|| axpy::launch(&mut y, 10.0, &a))
        })?;
        assert_eq!(y.to_vec()?, [111.0; 2]);
        Ok(())
    });
}

#[test]
fn an_empty_lists_scalar_serves_on_any_device() -> Result<()> {
    let none = Vec::<Buffer<f32>>::new();
    let zero = square::reduce(Sum, &none)?;
    assert_eq!(square::reduce(Max, &zero)?.read()?, 0.0);
    let each = square::reduce_each(Sum, &none)?;
    assert!(each.is_empty());
    each_device(|device| {
        let mut y = device.upload(&[1.0_f32])?;
        axpy::launch(&mut y, 5.0, &zero)?;
        assert_eq!(y.to_vec()?, [1.0]);
        let mut total = device.scalar(7.0)?;
        square::reduce_into(&mut total, Sum, &zero)?;
        assert_eq!(total.read()?, 0.0);
        axpy::launch(Vec::<Buffer<f32>>::new(), &each, &device.scalar(1.0)?)
    });
    Ok(())
}

#[test]
fn a_device_opened_twice_is_one_device() -> Result<()> {
    let mut y = Device::open("cpu")?.zeros::<f32>(1)?;
    axpy::launch(&mut y, &Device::open("cpu:0")?.upload(&[2.0_f32])?, 3.0)?;
    assert_eq!(y.to_vec()?, [6.0]);
    Ok(())
}

#[test]
fn an_unused_tensor_is_zero_for_every_element() {
    #[kernel]
    fn accumulate(y: &mut f32, memory: &mut f32, bias: u32) {
        *memory += 1.0;
        *y += *memory + bias as f32;
    }
    each_device(|device| {
        let (mut y, mut memory) = (device.zeros::<f16>(5000)?, device.zeros::<f32>(5000)?);
        let tens = device.upload(&[10_u8; 5000])?;
        accumulate::launch(&mut y, Unused, Unused)?;
        for remembers in [true, false, true] {
            accumulate::launch(
                &mut y,
                remembers.then_some(&mut memory),
                remembers.then_some(&tens),
            )?;
        }
        assert_eq!(y.to_vec()?, [f16::from_f32(1.0 + 11.0 + 1.0 + 12.0); 5000]);
        assert_eq!(memory.to_vec()?, [2.0; 5000]);
        Ok(())
    });
}
