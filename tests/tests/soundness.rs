//! Safe code that goes round the generated launchers gets errors, and changes nothing.

#![forbid(unsafe_code)]

use kernwise::{Combine, Index, Input, Output, Sum, Unused, View, kernel};
use kernwise_tests::{assert_refused, each_device};

#[kernel]
#[derive(Clone, Copy)]
struct Line {
    gain: f32,
    shift: f32,
}

#[kernel]
fn transform(y: &mut f32, by: Line) {
    *y = *y * by.gain + by.shift;
}

#[kernel(grad)]
fn double(x: f32) -> f32 {
    2.0 * x
}

#[kernel]
fn add_wide(a: f64, b: f64) -> f64 {
    a + b
}

const LINE: Line = Line { gain: 2.0, shift: 1.0 };

#[test]
fn a_shared_argument_is_never_written() {
    each_device(|device| {
        let (y, total) = (device.upload(&[1.0_f32; 4])?, device.scalar(1.0_f32)?);
        let (view, shaped, scalar) = (y.view(), y.shaped(&[2, 2])?, &total);
        let (transform, double) = (transform::__entry(), double::__entry());
        for outcome in [
            transform.launch(&mut [view.input(), LINE.input()]),
            transform.launch(&mut [shaped.input(), LINE.input()]),
            transform.launch(&mut [scalar.input(), LINE.input()]),
            double.map_into(view.input(), &mut [3.0_f32.input()]),
            double.reduce_into::<f32>(scalar.input(), Sum, &mut [view.input()]),
            double.reduce_into::<f32>(shaped.input(), Sum, &mut [shaped.input()]),
        ] {
            assert_refused(outcome, &["is written, but its argument is shared"]);
        }
        assert_eq!((y.to_vec()?, total.read()?), (vec![1.0; 4], 1.0));
        Ok(())
    });
}

#[test]
fn arguments_must_have_the_types_of_the_definition() {
    each_device(|device| {
        let (mut y, mut bytes) = (device.upload(&[1.0_f32; 4])?, device.zeros::<u8>(4)?);
        let (short, x) = (device.scalar(1.0_f32)?, device.upload(&[1.0_f32; 4])?);
        let (transform, double) = (transform::__entry(), double::__entry());
        let (mut view, x) = (y.view_mut(), x.view());
        for outcome in [
            transform.launch(&mut [bytes.view_mut().output(), LINE.input()]),
            transform.launch(&mut [view.output(), 1.0_f32.input()]),
            transform.launch(&mut [view.output(), [1.0_f32; 64].input()]),
            transform.launch(&mut [view.output(), (&short).input()]),
            transform.launch(&mut [view.output(), x.input()]),
            transform.launch(&mut [view.output(), Input::<u32>::input(&Index)]),
            transform.launch(&mut [view.output(), Input::<f32>::input(&Unused)]),
            double.map::<bool>(&mut [x.input()]).map(drop),
            double.reduce::<[f32; 9]>(Sum, &mut [x.input()]).map(drop),
            double.reduce_each::<f64>(Sum, &mut [x.input()]).map(drop),
            double.reduce_axes::<f32, u8>(Sum, &[0], &mut [x.input()]).map(drop),
        ] {
            assert_refused(outcome, &["is given another type"]);
        }
        assert_eq!((y.to_vec()?, bytes.to_vec()?), (vec![1.0; 4], vec![0; 4]));
        Ok(())
    });
}

#[test]
fn a_kernel_must_have_the_form_that_a_call_needs() {
    each_device(|device| {
        let (mut y, x) = (device.upload(&[1.0_f32; 4])?, device.upload(&[1.0_f32; 4])?);
        let (transform, double) = (transform::__entry(), double::__entry());
        let mut view = y.view_mut();
        assert_refused(transform.launch(&mut [view.output()]), &["2 arguments, not 1"]);
        assert_refused(
            transform.launch(&mut [view.output(), LINE.input(), LINE.input()]),
            &["2 arguments, not 3"],
        );
        assert_refused(
            transform.reduce::<f32>(Sum, &mut [view.output(), LINE.input()]),
            &["returns nothing"],
        );
        assert_refused(
            kernwise::__private::BackwardEntry { kernel: transform, gradients: 1, upstreams: 1 }
                .launch(&mut [view.output(), LINE.input()]),
            &["its gradient `y` may be read"],
        );
        for combiner in [transform, double, add_wide::__entry()] {
            let forged = Combine::new(combiner, 0.0_f32);
            assert_refused(double::reduce(forged, &x), &["cannot combine"]);
            assert_refused(double::reduce_axes::<f32>(forged, &[0], &x), &["cannot combine"]);
        }
        assert_eq!(y.to_vec()?, [1.0; 4]);
        Ok(())
    });
}

#[test]
fn a_forged_sum_still_stores_valid_bools() -> kernwise::Result<()> {
    #[kernel]
    fn is_positive(x: f32) -> bool {
        x > 0.0
    }
    let x = View::from(&[1.0_f32; 3]);
    let any = is_positive::__entry().reduce_axes::<u32, bool>(Sum, &[0], &mut [x.input()])?;
    assert_eq!(bytemuck::cast_slice::<bool, u8>(any.as_slice()?), [1]);
    Ok(())
}
