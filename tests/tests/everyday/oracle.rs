//! Compares a launch with a call, for kernels of any signature.

use std::fmt::Debug;

use kernwise::{Device, Result, Scalar, Value};
use kernwise_tests::each_device;

/// Checks that a kernel leaves its result and its `&mut` parameters as the plain function does, for
/// each tuple of arguments. `wide` leaves out wgpu, which has no 64-bit types.
macro_rules! agrees {
    (@[$($name:ident [$($call:tt)*] [$($launch:tt)*])*] [] $on:ident $kernel:tt $result:tt $cases:expr) => {
        crate::oracle::$on(|device| {
            for case in $cases {
                #[allow(unused_mut, unused_parens)]
                let ($(mut $name),*) = case;
                let expected = (agrees!(@call $kernel $($($call)* $name),*), $($name),*);
                #[allow(unused_mut, unused_parens)]
                let ($($name),*) = case;
                $(#[allow(unused_mut)] let mut $name = device.scalar($name)?;)*
                let result = agrees!(@launch $kernel $result device expected $($($launch)* $name),*);
                crate::oracle::assert_alike((result, $($name.read()?),*), expected);
            }
            Ok(())
        })
    };
    (@[$($done:tt)*] [&mut $name:ident $(, $($params:tt)*)?] $($rest:tt)*) => {
        agrees!(@[$($done)* $name [&mut] [&mut]] [$($($params)*)?] $($rest)*)
    };
    (@[$($done:tt)*] [&$name:ident $(, $($params:tt)*)?] $($rest:tt)*) => {
        agrees!(@[$($done)* $name [&] [&]] [$($($params)*)?] $($rest)*)
    };
    (@[$($done:tt)*] [$name:ident $(, $($params:tt)*)?] $($rest:tt)*) => {
        agrees!(@[$($done)* $name [] [&]] [$($($params)*)?] $($rest)*)
    };
    (@call [$kernel:ident $($generic:tt)*] $($args:tt)*) => { $kernel::<$($generic),*>($($args)*) };
    (@launch [$kernel:ident $($generic:tt)*] [()] $device:ident $expected:ident $($args:tt)*) => {
        $kernel::launch::<$($generic),*>($($args)*)?
    };
    (@launch [$kernel:ident $($generic:tt)*] [] $device:ident $expected:ident $($args:tt)*) => {{
        let mut out = crate::oracle::scrambled($device, &$expected.0)?;
        $kernel::map_into::<$($generic),*>(&mut out, $($args)*)?;
        out.read()?
    }};
    (wide $kernel:ident($($params:tt)*), $cases:expr) => {
        agrees!(@[] [$($params)*] without_wgpu [$kernel] [] $cases)
    };
    ($kernel:ident $(::<$($generic:tt),*>)? ($($params:tt)*) $(-> $unit:tt)?, $cases:expr) => {
        agrees!(@[] [$($params)*] on_each [$kernel $($($generic)*)?] [$($unit)?] $cases)
    };
}

/// Every back end, but only one of the two wgpu devices, which compile the same text.
pub fn on_each(mut test: impl FnMut(&Device) -> Result<()>) {
    each_device(|device| if device.name() == "wgpu-limited" { Ok(()) } else { test(device) });
}

pub fn without_wgpu(mut test: impl FnMut(&Device) -> Result<()>) {
    each_device(|device| if kernwise_tests::is_wgpu(device) { Ok(()) } else { test(device) });
}

/// A place for a result, which holds no value that a test expects.
pub fn scrambled<V: Value>(device: &Device, _like: &V) -> Result<Scalar<V>> {
    device.scalar(V::load(&vec![0x5555_5555; V::WORDS], 1, 0))
}

/// Compares two values as they print. Only a float may differ, by what WGSL's `exp` or `sin` may.
#[track_caller]
pub fn assert_alike<T: Debug>(found: T, expected: T) {
    let [found, expected] = [found, expected].map(|value| format!("{value:?}"));
    let words = |text| Vec::from_iter(str::split(text, |c| "()[]{}, ".contains(c)));
    let is_close = |(a, b): (&&str, &&str)| match (a.parse::<f64>(), b.parse::<f64>()) {
        (Ok(x), Ok(y)) if b.contains(['.', 'e']) => (x - y).abs() <= 2e-5 * y.abs().max(0.1),
        _ => a == b,
    };
    let (ours, theirs) = (words(&found), words(&expected));
    let is_alike = ours.len() == theirs.len() && ours.iter().zip(&theirs).all(is_close);
    assert!(is_alike, "the launch gives\n{found}\nbut the call gives\n{expected}");
}
