//! Rows that cannot be run are errors.

use kernwise::__private::testing::wgpu_with_binding_limit;
use kernwise::{Unused, kernel};
use kernwise_tests::{assert_refused, each_device, is_software, on_device};

use crate::layers::rms_norm;

#[kernel]
fn normalized(y: &mut [f32], x: &[f32]) -> f32 {
    assert_eq!(y.len(), x.len());
    y.copy_from_slice(x);
    y.iter().sum()
}

#[kernel]
fn reversed(y: &mut [f32], scratch: &mut [f32]) {
    scratch.copy_from_slice(y);
    for i in 0..y.len() {
        y[i] = scratch[y.len() - 1 - i];
    }
}

#[test]
fn lengths_that_cannot_fit_are_refused() {
    each_device(|device| {
        let (mut y, x) = (device.upload(&[7.0_f32; 12])?, device.upload(&[1.0_f32; 12])?);
        let (w, short) = (device.upload(&[1.0_f32; 4])?, device.upload(&[1.0_f32; 3])?);
        let rows = || x.shaped(&[3, 4]);
        assert_refused(
            rms_norm::launch(y.shaped_mut(&[3, 4])?, rows()?, &short, 0.0),
            &["`w`", "layers.rs"],
        );
        assert_refused(rms_norm::launch(&mut y, &x, &w, 0.0), &["`w`", "shape"]);
        assert_refused(rms_norm::launch(&mut y, rows()?, &w, 0.0), &["`y`"]);
        assert_refused(rms_norm::launch(y.shaped_mut(&[2, 6])?, rows()?, &w, 0.0), &["`y`"]);
        assert_refused(normalized::map::<f32>(&mut y, &w), &["mistakes.rs"]);
        assert_refused(
            normalized::map::<f32>(Unused, &device.zeros::<f32>(257)?),
            &["cannot be `Unused`"],
        );
        assert_refused(reversed::launch(&mut y, Unused), &["`scratch`", "cannot be `Unused`"]);
        assert_refused(normalized::map::<f32>(y.chunks_mut(0), x.chunks(0)), &["chunks of 0"]);
        assert_refused(normalized::map::<f32>(y.chunks_mut(4), x.chunks(3)), &["`y`", "`x`"]);
        assert_eq!(y.to_vec()?, [7.0; 12]);
        Ok(())
    });
}

#[test]
fn a_row_that_a_driver_cuts_short_is_an_error() {
    #[kernel]
    fn longest_streak(x: &[f32]) -> u32 {
        let (mut streak, mut longest) = (0, 0);
        for &value in x {
            streak = if value > 0.0 { streak + 1 } else { 0 };
            longest = streak.max(longest);
        }
        longest
    }
    on_device("wgpu:0", |shared| {
        // The error lasts, so it needs a device of its own.
        let device = wgpu_with_binding_limit(1 << 20)?;
        match longest_streak::map::<u32>(&device.upload(&[1.0_f32; 70_000])?)?.to_vec() {
            Ok(found) => assert_eq!(found, [70_000]),
            Err(error) => assert!(
                is_software(shared) && error.to_string().contains("65,535 turns"),
                "{error}"
            ),
        }
        Ok(())
    });
}

#[test]
fn get_may_pass_the_end_of_a_shorter_slice() {
    #[kernel]
    fn padded(y: &mut [f32], w: &[f32]) {
        for i in 0..y.len() {
            y[i] += w.get(i).copied().unwrap_or(0.5);
        }
    }

    each_device(|device| {
        let mut y = device.upload(&[1.0_f32; 4])?;
        padded::launch(&mut y, &device.upload(&[1.0_f32, 2.0])?)?;
        assert_eq!(y.to_vec()?, [2.0, 3.0, 1.5, 1.5]);
        Ok(())
    });
}

#[test]
fn backward_refuses_an_output_that_is_read_beyond_what_was_written() {
    #[kernel(grad)]
    fn scaled(y: &mut [f32], x: &[f32], factor: f32) {
        for i in 0..x.len() {
            y[i] = 2.0 * x[i];
        }
        y.iter_mut().for_each(|v| *v *= factor);
    }

    let (mut dx, x) = ([0.0_f32; 2], [1.0_f32; 2]);
    assert_refused(scaled::backward(&mut dx, Unused, &x, 3.0, &[1.0_f32; 4]), &["`x` has 2 items"]);
    scaled::backward(&mut dx, Unused, &x, 3.0, &[1.0_f32; 2]).unwrap();
    assert_eq!(dx, [6.0; 2]);
}
