//! Every element is written, and nothing else, whatever the lengths, offsets and list shapes.

use std::ops::Range;

use kernwise::{Buffer, Device, Holds, Index, Result, Sum, View, ViewMut, bf16, f16, kernel};
use kernwise_tests::{SMALL_BINDING, assert_same, each_device};

#[kernel]
fn axpy(y: &mut f32, x: f32, a: f32) {
    *y += a * x;
}

#[kernel]
fn ramp(y: &mut u32, i: u32) {
    *y = i + 1;
}

#[test]
fn tails_after_the_last_full_vector() {
    each_device(|device| {
        for len in (0..=9).chain(1023..=1025).chain([4095, 4097, 32_769]) {
            let (mut wide, mut narrow) = (device.zeros::<u32>(len)?, device.zeros::<u16>(len)?);
            ramp::launch([wide.view_mut(), narrow.view_mut()], Index)?;
            assert_same(&wide.to_vec()?, &(1..=len as u32).collect::<Vec<_>>());
            assert_same(&narrow.to_vec()?, &(1..=len as u16).collect::<Vec<_>>());
        }
        Ok(())
    });
}

#[test]
fn empty_tensors_anywhere_in_a_list() {
    each_device(|device| {
        for lens in [&[][..], &[0], &[0, 0], &[0, 3, 5], &[3, 0, 5], &[3, 5, 0]] {
            let mut list =
                lens.iter().map(|&len| device.zeros::<u32>(len)).collect::<Result<Vec<_>>>()?;
            ramp::launch(&mut list, Index)?;
            for (tensor, &len) in list.iter().zip(lens) {
                assert_eq!(tensor.to_vec()?, [1, 2, 3, 4, 5][..len]);
            }
        }
        Ok(())
    });
}

#[test]
fn a_view_off_alignment_spares_its_neighbours() {
    each_device(|device| {
        let mut y = device.upload(&[9_u16; 6])?;
        ramp::launch(y.slice_mut(1..4)?, Index)?;
        assert_eq!(y.to_vec()?, [9, 1, 2, 3, 9, 9]);
        let mut y = device.upload(&[9_u8; 7])?;
        ramp::launch(y.slice_mut(..5)?, Index)?;
        assert_eq!(y.to_vec()?, [1, 2, 3, 4, 5, 9, 9]);
        Ok(())
    });
}

/// Small whole numbers, which every float storage type holds exactly, and a range to work on.
struct Tensor {
    values: Vec<f32>,
    range: Range<usize>,
    stored: Stored,
}

enum Stored {
    F32(Buffer<f32>),
    F16(Buffer<f16>),
    Bf16(Buffer<bf16>),
}

impl Tensor {
    fn random(device: &Device, random: &mut fastrand::Rng, len: usize) -> Result<Self> {
        let start = if random.bool() { 0 } else { random.usize(..10) };
        let values: Vec<_> =
            (0..start + len + random.usize(..4)).map(|_| f32::from(random.i8(-9..9))).collect();
        let each = values.iter().copied();
        let stored = match random.u8(..3) {
            0 => Stored::F32(device.upload(&values)?),
            1 => Stored::F16(device.upload(&each.map(f16::from_f32).collect::<Vec<_>>())?),
            _ => Stored::Bf16(device.upload(&each.map(bf16::from_f32).collect::<Vec<_>>())?),
        };
        Ok(Self { values, range: start..start + len, stored })
    }

    fn view_mut(&mut self) -> Result<ViewMut<'_, f32>> {
        match &mut self.stored {
            Stored::F32(buffer) => buffer.slice_mut(self.range.clone()),
            Stored::F16(buffer) => buffer.slice_mut(self.range.clone()),
            Stored::Bf16(buffer) => buffer.slice_mut(self.range.clone()),
        }
    }

    fn read(&self) -> Result<Vec<f32>> {
        Ok(match &self.stored {
            Stored::F32(buffer) => buffer.to_vec()?,
            Stored::F16(buffer) => buffer.to_vec()?.into_iter().map(f16::to_f32).collect(),
            Stored::Bf16(buffer) => buffer.to_vec()?.into_iter().map(bf16::to_f32).collect(),
        })
    }
}

#[test]
fn random_lists_of_mixed_views() {
    #[kernel]
    fn blend(y: &mut f32, x: f32, a: f32, i: u32) -> i32 {
        *y += a * x + (i % 5) as f32;
        *y as i32
    }
    each_device(|device| {
        let random = &mut fastrand::Rng::with_seed(7);
        for _ in 0..6 {
            let lens: Vec<_> =
                (0..random.usize(1..50)).map(|_| random.usize(..6000) >> random.u8(..12)).collect();
            let mut list = || {
                lens.iter()
                    .map(|&len| Tensor::random(device, random, len))
                    .collect::<Result<Vec<_>>>()
            };
            let (mut ys, mut xs) = (list()?, list()?);
            let gains: Vec<_> = lens.iter().map(|_| f32::from(random.i8(-3..4))).collect();

            let outputs = ys.iter_mut().map(Tensor::view_mut).collect::<Result<Vec<_>>>()?;
            let inputs =
                xs.iter_mut().map(|x| x.view_mut().map(View::from)).collect::<Result<Vec<_>>>()?;
            let sums =
                blend::reduce_each(Sum, outputs, inputs, &device.per_tensor(&gains)?, Index)?;

            for (((y, x), gain), sum) in ys.iter_mut().zip(&xs).zip(gains).zip(sums.to_vec()?) {
                let pairs = y.values[y.range.clone()].iter_mut().zip(&x.values[x.range.clone()]);
                assert_eq!(
                    sum,
                    (0..).zip(pairs).map(|(i, (y, &x))| blend(y, x, gain, i)).sum::<i32>()
                );
                assert_eq!(y.read()?, y.values);
                assert_eq!(x.read()?, x.values);
            }
        }
        Ok(())
    });
}

#[test]
fn operands_cross_the_binding_limit_at_different_places() {
    #[kernel]
    fn add(y: &mut u32, x: u32, i: u32) {
        *y += x + i;
    }
    let len = 3 * SMALL_BINDING as usize / 2 + 5;
    let x: Vec<u32> = (0..len as u32 + 3).map(|i| i % 1000).collect();
    each_device(|device| {
        let mut y = device.upload(&vec![1_u16; len + 1])?;
        add::launch(y.slice_mut(..len)?, device.upload(&x)?.slice(3..)?, Index)?;
        let expected = (0..len).map(|i| (1 + x[i + 3] + i as u32) as u16).chain([1]);
        assert_same(&y.to_vec()?, &expected.collect::<Vec<_>>());
        Ok(())
    });
}

#[test]
fn reused_memory_starts_as_zeros_and_work_outlives_its_buffers() {
    each_device(|device| {
        let mut y = device.zeros::<f32>(3000)?;
        device.batch(|| {
            for round in 1..=4_u8 {
                axpy::launch(&mut y, &device.upload(&[f32::from(round); 3000])?, 1.0)?;
                axpy::launch(&mut y, &device.zeros::<f32>(3000)?, 1.0)?;
            }
            Ok(())
        })?;
        assert_same(&y.to_vec()?, &[10.0; 3000]);
        Ok(())
    });
}

#[test]
fn random_integer_views_between_sentinels() {
    #[kernel]
    fn mix(y: &mut u32, x: u32, i: u32) -> u32 {
        *y += 3 * x + i;
        *y
    }

    fn check<Y, X>(device: &Device, random: &mut fastrand::Rng) -> Result<()>
    where
        Y: Holds<u32> + From<u8> + Into<u32>,
        X: Holds<u32> + From<u8> + Into<u32>,
    {
        let mut pair = || {
            let len = random.usize(..9000) >> random.u8(..14);
            let [y, x] = [(); 2].map(|()| {
                let start = random.usize(..18) * random.usize(..2);
                let all = (0..start + len + random.usize(..18)).map(|_| random.u8(..));
                (Vec::from_iter(all), start..start + len)
            });
            (y, x)
        };
        let (ys, xs): (Vec<_>, Vec<_>) = (0..12).map(|_| pair()).unzip();
        let y_buffers = ys
            .iter()
            .map(|(all, _)| device.upload(&Vec::from_iter(all.iter().map(|&it| Y::from(it)))));
        let x_buffers = xs
            .iter()
            .map(|(all, _)| device.upload(&Vec::from_iter(all.iter().map(|&it| X::from(it)))));
        let mut y_buffers = y_buffers.collect::<Result<Vec<_>>>()?;
        let x_buffers = x_buffers.collect::<Result<Vec<_>>>()?;
        let outputs =
            y_buffers.iter_mut().zip(&ys).map(|(it, (_, range))| it.slice_mut(range.clone()));
        let inputs = x_buffers.iter().zip(&xs).map(|(it, (_, range))| it.slice(range.clone()));
        let (outputs, inputs) =
            (outputs.collect::<Result<Vec<_>>>()?, inputs.collect::<Result<Vec<_>>>()?);
        let total = mix::reduce(Sum, outputs, inputs, Index)?.read()?;

        let (mut expected_total, kept_bits) = (0_u32, u32::MAX >> (32 - 8 * size_of::<Y>()));
        for (((y, range), (x, from)), buffer) in ys.into_iter().zip(xs).zip(y_buffers) {
            let mut y = Vec::from_iter(y.into_iter().map(u32::from));
            for (i, (y, &x)) in (0..).zip(y[range].iter_mut().zip(&x[from])) {
                expected_total += mix(y, x.into(), i);
                *y &= kept_bits;
            }
            assert_eq!(Vec::from_iter(buffer.to_vec()?.into_iter().map(Y::into)), y);
        }
        assert_eq!(total, expected_total);
        Ok(())
    }
    each_device(|device| {
        let random = &mut fastrand::Rng::with_seed(11);
        (0..4).try_for_each(|_| {
            check::<u8, u8>(device, random)?;
            check::<u8, u32>(device, random)?;
            check::<u16, u8>(device, random)?;
            check::<u32, u16>(device, random)
        })
    });
}
