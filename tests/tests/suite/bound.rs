//! Launches on bound lists, whose later runs reuse what the first one checked and prepared.

use kernwise::{
    BoundList, BoundListMut, Buffer, Device, Index, Max, Result, Sum, Unused, View, bf16, kernel,
};
use kernwise_tests::{SMALL_BINDING, assert_refused, each_device};

#[kernel]
fn advance(y: &mut f32, x: f32, gain: f32, shift: f32, index: u32) -> f32 {
    *y += gain * x + shift + (index % 3) as f32;
    *y
}

#[kernel]
fn same(x: f32) -> f32 {
    x
}

fn upload(device: &Device, tensors: &[Vec<f32>]) -> Result<Vec<Buffer<f32>>> {
    tensors.iter().map(|tensor| device.upload(tensor)).collect()
}

fn read(view: Option<View<f32>>) -> Result<Vec<f32>> {
    same::map(view.unwrap())?.to_vec()
}

/// Each round is a random call with random kinds of arguments, so that runs which may share their
/// preparation alternate with runs which must not. All values are small integers, so sums are exact.
#[test]
fn every_call_follows_plain_rust_as_its_other_arguments_change() {
    let lens = [5, 0, 1, SMALL_BINDING as usize / 4 + 9, 64];
    each_device(|device| {
        let mut expected = lens.map(|len| vec![0.0_f32; len]);
        let mut ys = upload(device, &expected)?;
        let ones = upload(device, &lens.map(|len| vec![1.0; len]))?;
        let half = device.upload(&[bf16::ONE; 64])?;
        let mut y: BoundListMut<f32> = ys.iter_mut().map(Into::into).collect();
        let x: BoundList<f32> = ones[..4].iter().map(Into::into).chain([half.view()]).collect();
        let on_host = same::reduce(Sum, Vec::<View<f32>>::new())?;

        let mut random = fastrand::Rng::with_seed(1);
        for _ in 0..40 {
            let (gain, call) = (random.i32(-2..2) as f32, random.u8(..8));
            let shifts = lens.map(|_| if call == 0 { 0.0 } else { random.i32(-2..2) as f32 });
            for (tensor, shift) in expected.iter_mut().zip(shifts) {
                for (y, index) in tensor.iter_mut().zip(0..) {
                    advance(y, 1.0, gain, shift, index);
                }
            }
            let sums = expected.each_ref().map(|tensor| tensor.iter().sum::<f32>());
            let (scalar, shifts) = (device.scalar(gain)?, device.per_tensor(&shifts)?);
            match call {
                0 if random.bool() => advance::launch(&mut y, &x, gain, Unused, Index)?,
                0 if random.bool() => advance::launch(&mut y, &x, gain, &on_host, Index)?,
                0 => advance::launch(&mut y, &x, gain, &device.scalar(0.0)?, Index)?,
                1 | 2 => advance::launch(&mut y, &x, gain, &shifts, Index)?,
                3 => advance::launch(&mut y, &x, &scalar, &shifts, Index)?,
                4 | 5 => {
                    let total = advance::reduce(Sum, &mut y, &x, gain, &shifts, Index)?;
                    assert_eq!(total.read()?, sums.iter().sum::<f32>());
                }
                6 => {
                    let totals = advance::reduce_each(Sum, &mut y, &x, gain, &shifts, Index)?;
                    assert_eq!(totals.to_vec()?, sums);
                }
                _ => {
                    let most = advance::reduce(Max, &mut y, &x, gain, &shifts, Index)?;
                    assert_eq!(Some(most.read()?), expected.concat().into_iter().reduce(f32::max));
                }
            }
        }
        for (index, tensor) in expected.iter().enumerate() {
            assert_eq!(&read(y.get(index))?, tensor);
        }
        Ok(())
    });
}

#[test]
fn runs_in_one_batch_each_see_their_own_values() {
    each_device(|device| {
        let mut ys = upload(device, &[vec![0.0], vec![0.0]])?;
        let mut y: BoundListMut<f32> = ys.iter_mut().map(Into::into).collect();
        let gains = [1.0, 10.0, 100.0, 100.0, 1000.0];
        let run = |gain| advance::launch(&mut y, 1.0, gain, Unused, Index);
        device.batch(|| gains.into_iter().try_for_each(run))?;
        assert_eq!(read(y.get(1))?, [1211.0]);
        Ok(())
    });
}

/// There are more partners than a list remembers, and than CUDA's cache of tables holds.
#[test]
fn a_list_tells_its_partners_apart() {
    each_device(|device| {
        let mut ys = upload(device, &[vec![0.0], vec![0.0]])?;
        let mut totals = upload(device, &[vec![0.0], vec![0.0]])?;
        let xs = (0..20).map(|at| upload(device, &[vec![at as f32], vec![-at as f32]]));
        let xs = xs.collect::<Result<Vec<_>>>()?;
        let xs = Vec::from_iter(xs.iter().map(|x| BoundList::from_iter(x.iter().map(Into::into))));
        let mut y: BoundListMut<f32> = ys.iter_mut().map(Into::into).collect();
        let mut total: BoundListMut<f32> = totals.iter_mut().map(Into::into).collect();
        for _ in 0..3 {
            xs.iter().try_for_each(|x| advance::launch(&mut y, x, 1.0, Unused, Index))?;
            advance::launch(&mut total, &y, 1.0, Unused, Index)?;
        }
        assert_eq!([read(y.get(0))?, read(y.get(1))?], [[570.0], [-570.0]]);
        assert_eq!([read(total.get(0))?, read(total.get(1))?], [[1140.0], [-1140.0]]);
        Ok(())
    });
}

#[test]
fn new_outputs_and_plain_tensors_go_with_a_bound_list() {
    each_device(|device| {
        let mut ys = upload(device, &[vec![1.0, 2.0]])?;
        let mut y: BoundListMut<f32> = ys.iter_mut().map(Into::into).collect();
        let mut copies = Vec::new();
        for x in upload(device, &[vec![1.0; 2], vec![10.0; 2], vec![100.0; 2]])? {
            advance::launch(&mut y, &x, 1.0, Unused, Unused)?;
            copies.push((same::map::<f32>(&y)?, same::reduce_axes::<f32>(Sum, &[0], &y)?));
        }
        for ((copy, sum), first) in copies.iter().zip([2.0, 12.0, 112.0]) {
            assert_eq!(copy.to_vec()?, [first, first + 1.0]);
            assert_eq!(sum.to_vec()?, [2.0 * first + 1.0]);
        }
        advance::launch(y.get_mut(0).unwrap(), Unused, 0.0, -112.0, Unused)?;
        assert_eq!(read(y.get(0))?, [0.0, 1.0]);
        assert!(y.get(1).is_none() && y.len() == 1);
        Ok(())
    });
}

/// The lists have two tensors, since a launch on one is never remembered.
#[test]
fn a_plain_list_beside_a_bound_one_is_read_anew() {
    each_device(|device| {
        let mut ys = upload(device, &[vec![0.0], vec![0.0]])?;
        let mut y: BoundListMut<f32> = ys.iter_mut().map(Into::into).collect();
        let xs = [1.0, 10.0, 100.0].map(|x| upload(device, &[vec![x], vec![-x]]));
        for x in &xs.into_iter().collect::<Result<Vec<_>>>()? {
            advance::launch(&mut y, x, 1.0, Unused, Unused)?;
        }
        assert_eq!([read(y.get(0))?, read(y.get(1))?], [[111.0], [-111.0]]);
        Ok(())
    });
}

#[test]
fn a_mistake_is_refused_on_every_run() {
    each_device(|device| {
        let mut ys = upload(device, &[vec![0.0], vec![0.0]])?;
        let (good, long) = (upload(device, &[vec![1.0], vec![1.0]])?, [vec![1.0], vec![1.0; 2]]);
        let long = upload(device, &long)?;
        let mut y: BoundListMut<f32> = ys.iter_mut().map(Into::into).collect();
        let [good, long] = [&good, &long].map(|x| BoundList::from_iter(x.iter().map(Into::into)));
        let (two, three) = (device.per_tensor(&[0.0; 2])?, device.per_tensor(&[0.0; 3])?);
        for _ in 0..3 {
            advance::launch(&mut y, &good, 1.0, &two, Index)?;
            assert_refused(advance::launch(&mut y, &long, 1.0, &two, Index), &["`x[1]` has 2"]);
            assert_refused(advance::launch(&mut y, &good, 1.0, &three, Index), &["3 values"]);
            if device.name() != "cpu" {
                let elsewhere = Device::open("cpu")?.per_tensor(&[0.0; 2])?;
                let outcome = advance::launch(&mut y, &good, 1.0, &elsewhere, Index);
                assert_refused(outcome, &["is on cpu"]);
            }
        }
        assert_eq!(read(y.get(1))?, [3.0]);
        Ok(())
    });
}

/// The input is bound last, so that it remembers both the reduction and the map.
#[test]
fn an_output_is_checked_after_a_launch_without_one() {
    each_device(|device| {
        let mut short = upload(device, &[vec![0.0; 2], vec![0.0]])?;
        let xs = upload(device, &[vec![1.0; 2], vec![2.0; 2]])?;
        let mut out: BoundListMut<f32> = short.iter_mut().map(Into::into).collect();
        let x: BoundList<f32> = xs.iter().map(Into::into).collect();
        assert_eq!(same::reduce(Sum, &x)?.read()?, 6.0);
        assert_refused(same::map_into(&mut out, &x), &["`out[1]` has 1"]);
        Ok(())
    });
}

#[test]
fn a_launch_without_an_output_leaves_an_earlier_one_alone() {
    each_device(|device| {
        let zeros = [vec![0.0], vec![0.0]];
        let (mut outs, mut ys) = (upload(device, &zeros)?, upload(device, &zeros)?);
        let mut out: BoundListMut<f32> = outs.iter_mut().map(Into::into).collect();
        let mut y: BoundListMut<f32> = ys.iter_mut().map(Into::into).collect();
        advance::map_into(&mut out, &mut y, 1.0, 1.0, Unused, Unused)?;
        advance::launch(&mut y, 1.0, 10.0, Unused, Unused)?;
        assert_eq!([read(out.get(1))?, read(y.get(1))?], [[1.0], [11.0]]);
        Ok(())
    });
}

#[test]
fn threads_share_a_list() {
    each_device(|device| {
        let xs = upload(device, &[vec![1.0; 3000], vec![2.0; 500]])?;
        let x: BoundList<f32> = xs.iter().map(Into::into).collect();
        std::thread::scope(|scope| {
            for gain in [1.0, 2.0, 3.0] {
                let x = &x;
                let total = move || advance::reduce(Sum, Unused, x, gain, Unused, Unused)?.read();
                scope.spawn(move || (0..10).for_each(|_| assert_eq!(total(), Ok(4000.0 * gain))));
            }
        });
        Ok(())
    });
}
