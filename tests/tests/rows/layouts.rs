//! Rows in memory that is strided, misaligned, narrow, or cut into chunks.

use kernwise::{BoundList, BoundListMut, Buffer, Sum, Unused, chunks, kernel};
use kernwise::{bf16, f16};
use kernwise_tests::placement::Placement;
use kernwise_tests::{assert_same, each_device, each_real_device};

use crate::integers;

#[kernel]
fn centre(y: &mut [f32], x: &[f32]) -> f32 {
    let top = x.iter().copied().fold(-9.0, f32::max);
    for i in 0..x.len() {
        y[i] = x[i] - top;
    }
    x.iter().sum()
}

/// The outputs and the results of calls on rows of `len`.
fn called(x: &[f32], len: usize) -> (Vec<f32>, Vec<f32>) {
    let mut y = vec![0.0; x.len()];
    let sums = y.chunks_mut(len).zip(x.chunks(len)).map(|(y, x)| centre(y, x) + 0.0).collect();
    (y, sums)
}

#[test]
fn rows_may_be_narrow_and_start_anywhere() {
    each_real_device(|device| {
        for (number, len) in [3, 64, 1001, 9001].into_iter().enumerate() {
            let (x, shape) = (integers(5 * len, 1), [5, len]);
            for placement in Placement::of_case(number) {
                println!("{placement:?}, rows of {len}");
                let (on_x, mut on_y) =
                    (placement.upload(device, &x)?, placement.upload(device, &x)?);
                let sums = centre::map::<f32>(
                    on_y.view_mut()?.shaped(&shape)?,
                    on_x.view()?.shaped(&shape)?,
                )?;
                assert_eq!((on_y.to_vec()?, sums.to_vec()?), called(&x, len));
            }
        }
        Ok(())
    });
}

#[test]
fn a_row_may_be_a_column() {
    each_device(|device| {
        let (x, [rows, len]) = (integers(7 * 300, 2), [7, 300]);
        let columns = Vec::from_iter((0..rows * len).map(|at| x[at % len * rows + at / len]));
        let (on_x, mut y) = (device.upload(&x)?, device.zeros::<f16>(x.len())?);
        let sums = centre::map::<f32>(
            y.shaped_mut(&[rows, len])?,
            on_x.shaped(&[len, rows])?.permute(&[1, 0])?,
        )?;
        let y = Vec::from_iter(y.to_vec()?.into_iter().map(f16::to_f32));
        assert_eq!((y, sums.to_vec()?), called(&columns, len));
        Ok(())
    });
}

#[test]
fn a_row_may_hold_millions() {
    each_real_device(|device| {
        let x = integers(2_000_003, 3);
        let sum = centre::map::<f32>(Unused, &device.upload(&x)?)?;
        assert_eq!(sum.to_vec()?, called(&x, x.len()).1);
        Ok(())
    });
}

#[test]
fn chunks_cut_each_tensor_of_a_list() {
    each_device(|device| {
        let data = [700, 0, 256, 3].map(|len| integers(len, len as u64));
        let x = data.each_ref().map(|it| device.upload(it).unwrap());
        let mut y = data.each_ref().map(|it| device.upload(it).unwrap());
        let mut sums =
            data.each_ref().map(|it| device.zeros::<f32>(it.len().div_ceil(256)).unwrap());
        centre::map_into(&mut sums, chunks(&mut y, 256), chunks(&x, 256))?;
        for at in 0..data.len() {
            assert_eq!((y[at].to_vec()?, sums[at].to_vec()?), called(&data[at], 256));
        }
        Ok(())
    });
}

#[test]
fn a_store_is_rounded_before_it_is_read_back() {
    #[kernel]
    fn stored_sum(y: &mut [f32], value: f32) -> f32 {
        y.fill(value);
        y.iter().sum()
    }

    each_device(|device| {
        for len in [1, 64, 40_000] {
            let sum = stored_sum::map::<f32>(&mut device.zeros::<bf16>(len)?, 1.001)?;
            assert_eq!(sum.to_vec()?, [len as f32]);
        }
        Ok(())
    });
}

#[test]
fn no_access_leaves_its_row() {
    #[kernel]
    fn swap(row: &mut [f32], at: u32) -> f32 {
        let old = row[at as usize];
        row[at as usize] = 0.0;
        old
    }

    each_device(|device| {
        let (mut x, at) = (device.upload(&[1.0_f32, 2.0, 3.0, 4.0])?, device.upload(&[2_u32, 0])?);
        assert_same(&swap::map::<f32>(x.shaped_mut(&[2, 2])?, &at)?.to_vec()?, &[2.0, 3.0]);
        assert_same(&x.to_vec()?, &[1.0, 2.0, 0.0, 4.0]);
        assert_same(&swap::map::<f32>(&mut device.zeros::<f32>(0)?, 5)?.to_vec()?, &[0.0]);
        Ok(())
    });
}

#[test]
fn a_reduction_along_axes_gives_a_buffer_for_each_field() {
    #[kernel]
    fn moments(x: f32) -> (f32, u32) {
        (x * x, u32::from(x > 2.0))
    }

    each_device(|device| {
        let x = device.upload(&[1.0_f32, 2.0, 3.0, 4.0])?;
        let (squares, counts): (Buffer<f32>, Buffer<u32>) =
            moments::reduce_axes(Sum, &[1], x.shaped(&[2, 2])?)?;
        assert_eq!((squares.to_vec()?, counts.to_vec()?), (vec![5.0, 25.0], vec![0, 2]));
        Ok(())
    });
}

#[test]
fn bound_chunks_run_again_with_scratch() {
    /// Only some items of the scratch are written, so the others must read as zero in every row.
    #[kernel]
    fn add_shortfall(y: &mut [f32], x: &[f32], squares: &mut [f32]) {
        for i in 0..x.len() {
            if x[i] > 0.0 {
                squares[i] = x[i] * x[i];
            }
        }
        let total: f32 = squares.iter().sum();
        for i in 0..x.len() {
            y[i] += total - squares[i];
        }
    }
    each_device(|device| {
        // CUDA gives a group several rows only in a long launch.
        let longest = if device.name().starts_with("cuda") { 40_000_003 } else { 700 };
        let data = [longest, 0, 19].map(|len| integers(len, 1));
        let x = data.iter().map(|x| device.upload(x)).collect::<kernwise::Result<Vec<_>>>()?;
        let mut y = data
            .iter()
            .map(|x| device.zeros::<f32>(x.len()))
            .collect::<kernwise::Result<Vec<_>>>()?;
        let mut expected = data.clone().map(|x| vec![0.0; x.len()]);
        let inputs: BoundList<f32> = x.iter().map(Buffer::view).collect();
        let mut outputs: BoundListMut<f32> = y.iter_mut().map(Buffer::view_mut).collect();
        for len in [16, 200, 16] {
            add_shortfall::launch(chunks(&mut outputs, len), chunks(&inputs, len), Unused)?;
            for (y, x) in expected
                .iter_mut()
                .zip(&data)
                .flat_map(|(y, x)| y.chunks_mut(len).zip(x.chunks(len)))
            {
                add_shortfall(y, x, &mut [0.0; 200][..x.len()]);
            }
        }
        drop(outputs);
        y.iter()
            .zip(expected)
            .try_for_each(|(y, expected)| y.to_vec().map(|y| assert_same(&y, &expected)))
    });
}
