//! Each error shows the shapes, and nothing is written.

use kernwise::{ErrorKind, Result, Sum, View, ViewMut, kernel};
use kernwise_tests::{SMALL_BINDING, assert_fails, assert_refused, each_device};

use crate::add;

#[test]
fn shapes_that_do_not_fit() {
    each_device(|device| {
        let (x, mut y) = (device.upload(&[1.0_f32; 6])?, device.zeros::<f32>(6)?);
        let (wide, tall) = (x.shaped(&[2, 3])?, x.shaped(&[3, 2])?);
        let shapes = ["`x` [2, 3], `y` [3, 2], `out` [2, 3]", "`y` has an axis of 2", "equal or 1"];
        assert_refused(add::map_into(y.shaped_mut(&[2, 3])?, &wide, &tall), &shapes);
        assert_refused(add::map_into(&mut y, &wide, 0.0), &["`x` [2, 3], `out` [6]"]);
        assert_refused(
            add::map_into(y.slice_mut(..3)?, &wide, 0.0),
            &["`out` [3]", "reduce into it"],
        );
        assert_refused(add::reduce_into(y.slice_mut(..2)?, Sum, &wide, 0.0), &["`out` [2]"]);
        let column = x.shaped(&[6, 1])?;
        assert_refused(add::reduce_into(&mut y, Sum, column, 0.0), &["[6, 1], and `out` does not"]);
        assert_refused(add::map::<f32>(&wide, [&x, &x]), &["`y` is a list"]);
        for axes in [&[2][..], &[0, 0]] {
            assert_refused(
                add::reduce_axes::<f32>(Sum, axes, &wide, 0.0),
                &["[2, 3] cannot be reduced"],
            );
        }
        assert_eq!(y.to_vec()?, [0.0; 6]);
        Ok(())
    });
}

#[test]
fn views_that_make_no_sense() -> Result<()> {
    let mut values = [0.0_f32; 6];
    let view = || View::<f32>::from(&values);
    assert_refused(view().shaped(&[2, 2]), &["[2, 2] has 4 elements but the tensor has 6"]);
    assert_refused(view().shaped(&[1 << 40, 0, 1 << 40]), &["too many elements"]);
    assert_refused(view().strided(&[2, 3], &[3]), &["one for each axis"]);
    assert_refused(view().strided(&[2, 3], &[4, 1]), &["[2, 3] with the strides [4, 1] reaches 7"]);
    assert_refused(view().strided(&[3, 3], &[isize::MIN, isize::MAX]), &["the tensor has 6"]);

    let matrix = || view().shaped(&[2, 3]);
    assert_refused(matrix()?.permute(&[0, 0]), &["[2, 3] by [0, 0]"]);
    assert_refused(matrix()?.narrow(1, 1..4), &["axis 1 of [2, 3]", "1..4"]);
    assert_refused(matrix()?.narrow(2, ..), &["[2, 3] has no axis 2"]);
    assert_refused(matrix()?.step(0, 0), &["step by 0"]);
    assert_eq!(matrix()?.step(0, isize::MIN)?.step(0, isize::MAX)?.shape(), [1, 3]);

    let (row, column) =
        (view().strided(&[1 << 40], &[0])?, view().strided(&[1 << 40, 1], &[0, 0])?);
    assert_refused(add::reduce(Sum, row, column), &["too many elements"]);

    let endless = add::reduce(Sum, view().strided(&[1 << 62], &[0])?, 0.0);
    assert_fails(endless, ErrorKind::OutOfMemory, &["[4611686018427387904]"]);

    for strides in [[0, 1], [2, 1], [1, -1]] {
        let output = ViewMut::<f32>::from(&mut values).strided(&[2, 3], &strides);
        assert_refused(
            output,
            &[&format!("[2, 3] with the strides {strides:?} may overlap itself")],
        );
    }
    Ok(())
}

#[test]
fn a_strided_tensor_above_one_wgpu_binding() {
    each_device(|device| {
        let shape = [3, SMALL_BINDING as usize / 8];
        let x = device.zeros::<f32>(3 * shape[1])?;
        let transposed = add::map::<f32>(x.shaped(&shape)?.permute(&[1, 0])?, 1.0);
        if device.name() == "wgpu-limited" {
            let phrases = ["`x` [32768, 3]", "one binding of 262144 bytes", "after 65536"];
            assert_fails(transposed, ErrorKind::Unsupported, &phrases);
        } else {
            assert_eq!(transposed?.to_vec()?, vec![1.0; x.len()]);
        }
        Ok(())
    });
}

#[test]
fn an_output_above_one_wgpu_binding_is_refused_before_the_first_pass() {
    #[kernel]
    fn bump(y: &mut f32) -> f32 {
        *y += 1.0;
        *y
    }
    each_device(|device| {
        let shape = [2, SMALL_BINDING as usize / 4];
        let (mut y, mut out) = (device.zeros::<f32>(200)?, device.zeros::<f32>(2 * shape[1])?);
        let column = out.shaped_mut(&shape)?.narrow(1, ..1)?;
        let is_done = bump::reduce_into(column, Sum, y.shaped_mut(&[2, 100])?).is_ok();
        assert_eq!(is_done, device.name() != "wgpu-limited");
        assert_eq!(y.to_vec()?, [f32::from(is_done); 200]);
        Ok(())
    });
}
