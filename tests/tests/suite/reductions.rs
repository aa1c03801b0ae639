//! `Sum`, `Max` and `Min`, over all of a list and over each tensor.

use kernwise::{Buffer, Index, Max, Min, Result, Sum, kernel};
use kernwise_tests::noise;
use kernwise_tests::{assert_close, assert_same, each_device};

#[kernel]
fn value(x: f32) -> f32 {
    x
}

#[kernel]
fn all_kinds(x: f32) -> (f32, (i32, u32), bool) {
    (x, (x as i32, (x + 100.0) as u32), x > 0.0)
}

#[test]
fn fields_are_combined_one_by_one() {
    #[kernel]
    fn moments(x: f32) -> (f32, f32, i32, u32) {
        (x, x * x, x as i32, u32::MAX)
    }
    each_device(|device| {
        let x = device.upload(&[-3.0_f32, 1.0, -5.0, 4.0, 2.0])?;
        assert_eq!(moments::reduce(Sum, &x)?.read()?, (-1.0, 55.0, -1, u32::MAX - 4));
        assert_eq!(all_kinds::reduce(Max, &x)?.read()?, (4.0, (4, 104), true));
        assert_eq!(all_kinds::reduce(Min, &x)?.read()?, (-5.0, (-5, 95), false));
        Ok(())
    });
}

#[test]
fn no_elements_give_the_identity() {
    each_device(|device| {
        let lists: [Vec<Buffer<f32>>; 3] =
            [vec![], vec![device.zeros(0)?], vec![device.zeros(0)?, device.zeros(0)?]];
        for list in &lists {
            assert_eq!(value::reduce(Sum, list)?.read()?, 0.0);
            assert_eq!(
                all_kinds::reduce(Max, list)?.read()?,
                (f32::NEG_INFINITY, (i32::MIN, 0), false)
            );
            assert_eq!(
                all_kinds::reduce(Min, list)?.read()?,
                (f32::INFINITY, (i32::MAX, u32::MAX), true)
            );
            let mut stale = device.scalar(7.0)?;
            value::reduce_into(&mut stale, Sum, list)?;
            assert_eq!(stale.read()?, 0.0);
        }
        Ok(())
    });
}

#[test]
fn a_nan_anywhere_shows() {
    const LEN: usize = 70_001;
    each_device(|device| {
        for place in [0, 1, 255, 40_000, LEN - 1] {
            let mut x = noise(LEN, 1);
            x[place] = f32::NAN;
            let x = device.upload(&x)?;
            let totals =
                [value::reduce(Sum, &x)?, value::reduce(Max, &x)?, value::reduce(Min, &x)?];
            for total in totals {
                assert!(total.read()?.is_nan(), "at {place}");
            }
        }
        Ok(())
    });
}

#[test]
fn each_tensor_gets_its_own_total() {
    let hosts = [0, 1, 100_000, 0, 4096, 300_001, 0].map(|len| noise(len, len as u64));
    let greatest = hosts.clone().map(|host| host.into_iter().fold(f32::NEG_INFINITY, f32::max));
    each_device(|device| {
        let list = hosts.iter().map(|host| device.upload(host)).collect::<Result<Vec<_>>>()?;
        let mut totals = value::reduce_each(Min, &list)?;
        value::reduce_into(&mut totals, Max, &list)?;
        assert_same(&totals.to_vec()?, &greatest);
        assert_eq!(value::reduce(Max, &list)?.read()?, greatest.into_iter().fold(0.0, f32::max));
        Ok(())
    });
}

#[test]
fn a_kernel_writes_and_reduces_in_one_pass() {
    #[kernel]
    fn count(y: &mut u32, i: u32) -> u32 {
        *y += i;
        1
    }
    each_device(|device| {
        let mut y = device.upload(&vec![1_u32; 50_000])?;
        assert_eq!(count::reduce(Sum, &mut y, Index)?.read()?, 50_000);
        assert!(y.to_vec()?.into_iter().eq(1..=50_000));
        Ok(())
    });
}

#[test]
fn a_long_sum_keeps_growing() {
    #[kernel]
    fn tenth(_: u32) -> f32 {
        0.1
    }
    const LEN: usize = 20_000_000;
    each_device(|device| {
        let total = tenth::reduce(Sum, &device.zeros::<u8>(LEN)?)?.read()?;
        assert_close(total, LEN as f64 * f64::from(0.1_f32), 1e-6);
        Ok(())
    });
}

#[test]
fn the_same_input_gives_the_same_bits() {
    let hosts = [700_001, 5, 90_000].map(|len| noise(len, 3));
    each_device(|device| {
        let mut totals = Vec::new();
        let mut earlier = Vec::new();
        for threads in [1, 2, 3, 8] {
            // Earlier lists stay alive, so each lies elsewhere.
            let list = hosts.iter().map(|host| device.upload(host)).collect::<Result<Vec<_>>>()?;
            let pool = rayon::ThreadPoolBuilder::new().num_threads(threads).build().unwrap();
            totals.push(pool.install(|| value::reduce(Sum, &list))?.read()?);
            earlier.push(list);
        }
        assert_same(&totals, &[totals[0]; 4]);
        Ok(())
    });
}

/// The CPU adds results that are all `f32`s in the kernel's loop, and others in a pass of its own.
#[test]
fn the_cpu_adds_in_one_order_whatever_else_is_summed() -> Result<()> {
    #[kernel]
    fn powers(x: f32) -> [f32; 2] {
        [x, x * x]
    }

    #[kernel]
    fn counted(x: f32) -> ([f32; 2], u32) {
        ([x, x * x], 1)
    }

    for len in [1, 256, 257, 8192, 8500, 100_003] {
        let x = noise(len, 3);
        let (expected, count) = counted::reduce(Sum, &x)?.read()?;
        assert_same(&powers::reduce(Sum, &x)?.read()?, &expected);
        assert_eq!(count as usize, len);
    }
    Ok(())
}

#[test]
fn argmax_needs_no_shader() {
    #[kernel]
    fn tag(x: f32, index: u32) -> (f32, u32) {
        (x, index)
    }
    #[kernel]
    fn argmax(a: (f32, u32), b: (f32, u32)) -> (f32, u32) {
        let is_tie = a.0 == b.0 || (a.0.is_nan() && b.0.is_nan());
        let a_wins = if is_tie { a.1 < b.1 } else { a.0 > b.0 || a.0.is_nan() };
        if a_wins { a } else { b }
    }
    let none = (f32::NEG_INFINITY, u32::MAX);
    let hosts = [200_001, 0, 7]
        .map(|len| noise(len, 9).iter().map(|x| (x * 500.0).round()).collect::<Vec<_>>());
    let first_greatest = |host: &Vec<f32>| {
        host.iter().copied().zip(0..).fold(none, |a, b| if b.0 > a.0 { b } else { a })
    };
    each_device(|device| {
        let list = hosts.iter().map(|host| device.upload(host)).collect::<Result<Vec<_>>>()?;
        let each = tag::reduce_each(argmax::reduction(none), &list, Index)?;
        assert_eq!(each.to_vec()?, hosts.each_ref().map(first_greatest));
        assert_eq!(tag::reduce(argmax::reduction(none), &list[..0], Index)?.read()?, none);

        let mut spoilt = hosts[0].clone();
        (spoilt[70_000], spoilt[70_001], spoilt[190_000]) = (f32::NAN, f32::NAN, f32::NAN);
        let found =
            tag::reduce(argmax::reduction(none), &device.upload(&spoilt)?, Index)?.read()?;
        assert!(found.0.is_nan() && found.1 == 70_000, "{found:?}");
        Ok(())
    });
}

#[test]
fn log_sum_exp_needs_no_shader() {
    #[kernel]
    fn add_logs<F: kernwise::Float>(a: F, b: F) -> F {
        let (high, low) = (a.max(b), a.min(b));
        if low == F::NEG_INFINITY { high } else { high + (low - high).exp().ln_1p() }
    }
    let host: Vec<_> = noise(50_000, 4).iter().map(|x| 1000.0 + 30.0 * x).collect();
    let exact = 1000.0 + host.iter().map(|&x| (f64::from(x) - 1000.0).exp()).sum::<f64>().ln();
    each_device(|device| {
        let total = value::reduce(add_logs::reduction(f32::NEG_INFINITY), &device.upload(&host)?)?;
        assert_close(total.read()?, exact, 5e-7);
        Ok(())
    });
}
