//! What the random cases are too small or too plain to reach.

use kernwise::{Index, Max, Min, Result, Shaped, Sum, View, ViewMut, WrappingIndex, kernel};
use kernwise_tests::{
    SMALL_BINDING, assert_close, assert_same, each_device, each_real_device, is_wgpu, noise,
};

use crate::add;

#[test]
fn long_sums_are_accurate_and_have_the_same_bits_everywhere() {
    let (rows, columns) = (1500, 1064);
    let values = Vec::from_iter(noise(rows * columns, 0).iter().map(|it| 1.0 + it / 8.0));
    let mut first = None;
    each_real_device(|device| {
        let x = device.upload(&values)?;
        let sums = |axes: &[usize]| {
            add::reduce_axes::<f32>(Sum, axes, x.shaped(&[rows, columns])?, 0.0)?.to_vec()
        };
        let (down, across, all) = (sums(&[0])?, sums(&[1])?, sums(&[1, 0])?);
        let exact = |skip, step, count| {
            values[skip..].iter().step_by(step).take(count).map(|&it| f64::from(it)).sum()
        };
        (0..columns).for_each(|at| assert_close(down[at], exact(at, columns, rows), 5e-7));
        (0..rows).for_each(|at| assert_close(across[at], exact(at * columns, 1, columns), 5e-7));
        assert_close(all[0], exact(0, 1, values.len()), 5e-7);

        assert_same(&sums(&[0])?, &down);
        // WGSL lets a driver reorder additions.
        if !is_wgpu(device) {
            let found = [down, across, all].concat();
            assert_same(first.get_or_insert(found.clone()), &found);
        }
        Ok(())
    });
}

#[test]
fn row_sums_of_any_length_have_the_same_bits_everywhere() {
    // Each has another number of lanes, or of packs for a thread. Some start within a pack.
    for (len, skipped) in [(33, 0), (576, 1), (1027, 0), (4096, 0), (5002, 2), (20_000, 0)] {
        let values = Vec::from_iter(noise(5 * len + skipped, 0).iter().map(|it| 1.0 + it / 8.0));
        let mut first = None;
        each_device(|device| {
            if is_wgpu(device) {
                return Ok(());
            }
            let x = device.upload(&values)?;
            let sums =
                add::reduce_axes::<f32>(Sum, &[1], x.slice(skipped..)?.shaped(&[5, len])?, 0.0)?;
            let sums = sums.to_vec()?;
            for (row, &sum) in values[skipped..].chunks(len).zip(&sums) {
                assert_close(sum, row.iter().copied().map(f64::from).sum(), 5e-7);
            }
            assert_same(first.get_or_insert(sums.clone()), &sums);
            Ok(())
        });
    }
}

#[test]
fn integers_flags_and_own_combiners_reduce_along_axes() {
    #[kernel]
    fn bit(x: u32, index: usize) -> u32 {
        x << (index % 20)
    }
    #[kernel]
    fn either(a: u32, b: u32) -> u32 {
        a | b
    }
    #[kernel]
    fn is_small(x: u32) -> bool {
        x < 2
    }
    each_device(|device| {
        let values = Vec::from_iter((0..400).map(|at| if at == 399 { 2 } else { 1_u8 }));
        let x = device.upload(&values)?;
        let x = x.shaped(&[100, 4])?;
        let bits = bit::reduce_axes::<u32>(either::reduction(0), &[0], &x, Index)?;
        assert_eq!(bits.to_vec()?, [0x11111, 0x22222, 0x44444, 0x188888]);
        assert_eq!(
            is_small::reduce_axes::<bool>(Min, &[0], &x)?.to_vec()?,
            [true, true, true, false]
        );
        let across = bit::reduce_axes::<u32>(
            either::reduction(0),
            &[1],
            x.clone().permute(&[1, 0])?,
            Index,
        )?;
        let along = bit::reduce_axes::<u32>(either::reduction(0), &[0, 1], &x, Index)?;
        assert_eq!(
            [across.to_vec()?, along.to_vec()?].concat(),
            [0xfffff, 0xfffff, 0xfffff, 0x1fffff, 0x1fffff]
        );
        assert_eq!(either::reduce_axes::<u8>(Sum, &[0], &x, 0)?.to_vec()?, [100, 100, 100, 101]);
        Ok(())
    });
}

#[test]
fn a_nan_reaches_its_own_maximum_and_no_other() {
    each_device(|device| {
        let mut values = [1.0_f32; 200];
        values[77] = f32::NAN;
        let x = device.upload(&values)?;
        let peaks = add::reduce_axes::<f32>(Max, &[1], x.shaped(&[2, 100])?, 0.0)?;
        assert_same(&peaks.to_vec()?, &[f32::NAN, 1.0]);
        Ok(())
    });
}

#[test]
fn strides_may_be_given_and_memory_borrowed() -> Result<()> {
    let (values, mut out) = ([0.0_f32, 1.0, 2.0, 3.0, 4.0], [9.0_f32; 12]);
    let windows = View::from(&values).strided(&[3, 2], &[-1, 2])?;
    let columns = ViewMut::from(&mut out).strided(&[3, 2], &[4, 2])?;
    add::map_into(columns, windows, 0.0)?;
    assert_eq!(out, [2.0, 9.0, 4.0, 9.0, 1.0, 9.0, 3.0, 9.0, 0.0, 9.0, 2.0, 9.0]);
    Ok(())
}

#[test]
fn values_on_the_device_zero_strides_and_optional_views() {
    each_device(|device| {
        let (x, mut y) = (device.upload(&[1.0_f32, 2.0, 3.0])?, device.zeros::<f32>(16)?);
        let rows = x.slice(1..)?.strided(&[2, 8], &[1, 0])?;
        let total = add::reduce(Sum, &rows, None::<Shaped<f32>>)?;
        let each = add::reduce_each(Max, Some(rows.clone()), &total)?;
        let mut whole = y.shaped_mut(&[2, 8])?;
        add::map_into(Some(whole.view_mut()), &rows, &each)?;
        add::map_into(whole.view_mut().narrow(1, 7..)?, &total, 0.0)?;
        assert_eq!(y.to_vec()?, [&[45.0; 7][..], &[40.0], &[46.0; 7], &[40.0]].concat());
        Ok(())
    });
}

#[test]
fn strided_bytes_leave_their_neighbours_alone() {
    #[kernel]
    fn position(index: u32) -> u32 {
        index
    }
    each_device(|device| {
        let mut y = device.upload(&[255_u8; 600])?;
        position::map_into(y.shaped_mut(&[200, 3])?.narrow(1, 1..2)?, WrappingIndex)?;
        assert_eq!(y.to_vec()?, Vec::from_iter((0..200).flat_map(|row| [255, row, 255])));
        Ok(())
    });
}

#[test]
fn what_is_really_contiguous_shares_the_flat_launch() {
    #[kernel]
    fn double(y: &mut f32, x: f32) {
        *y = 2.0 * x;
    }
    // That is above the small binding, which only the flat launch can cross.
    let (shape, order) = ([2, 1, 3, SMALL_BINDING as usize / 4], [3, 0, 1, 2]);
    each_device(|device| {
        let len = shape.iter().product();
        let (mut y, x) = (device.zeros::<f32>(len)?, device.upload(&noise(len, 0))?);
        double::launch(y.shaped_mut(&shape)?.permute(&order)?, x.shaped(&shape)?.permute(&order)?)?;
        assert_eq!(y.to_vec()?, Vec::from_iter(x.to_vec()?.iter().map(|x| 2.0 * x)));
        Ok(())
    });
}

#[test]
#[ignore = "it takes minutes unless built with --release"]
fn tensors_beyond_a_32_bit_index() {
    #[kernel]
    fn term(row: u32, column: u32, index: u64) -> u64 {
        row as u64 * column as u64 + index
    }
    each_real_device(|device| {
        if is_wgpu(device) {
            return Ok(());
        }
        let (rows, columns) = (70_000_u64, 65_544_u64);
        let ramp = device.upload(&Vec::from_iter(0..rows as u32))?;
        let (down, across) = (ramp.shaped(&[rows as usize, 1])?, ramp.slice(..columns as usize)?);
        let sums = term::reduce_axes::<u64>(Sum, &[1], down, across, Index)?.to_vec()?;
        let expected = |row| (row + 1) * (columns * (columns - 1) / 2) + row * columns * columns;
        assert!(sums.into_iter().eq((0..rows).map(expected)));
        Ok(())
    });
}
