//! Assertions.

use std::fmt::Debug;

use kernwise::{ErrorKind, Result, bf16, f8e4m3, f8e5m2, f16};

/// Equality of bits, but for a NaN's sign and payload, which no back end promises.
pub trait Same: Copy + Debug {
    /// Whether the two count as the same.
    fn same(self, other: Self) -> bool;
}

macro_rules! same {
    ($($ty:ty),*: |$a:ident, $b:ident| $test:expr) => {$(
        impl Same for $ty {
            fn same(self, $b: Self) -> bool {
                let $a = self;
                $test
            }
        }
    )*};
}

same!(f32, f64, f16, bf16: |a, b| a.to_bits() == b.to_bits() || (a.is_nan() && b.is_nan()));
same!(f8e4m3, f8e5m2: |a, b| a.to_f32().same(b.to_f32()));
same!(u8, u16, u32, u64, i8, i16, i32, i64, bool: |a, b| a == b);

/// Panics at the first element that differs.
#[track_caller]
pub fn assert_same<T: Same>(found: &[T], expected: &[T]) {
    assert_eq!(found.len(), expected.len(), "lengths");
    for (index, (found, expected)) in found.iter().zip(expected).enumerate() {
        assert!(found.same(*expected), "element {index} is {found:?}, not {expected:?}");
    }
}

/// Panics unless `found` is within a relative `tolerance` of `expected`.
#[track_caller]
pub fn assert_close(found: f32, expected: f64, tolerance: f64) {
    let error = (f64::from(found) - expected).abs();
    assert!(
        error <= tolerance * expected.abs(),
        "{found:e} is not within {tolerance:e} of {expected:e}"
    );
}

/// The L2 norm of the difference, over that of `expected`.
pub fn relative_error(found: &[f32], expected: &[f64]) -> f64 {
    assert_eq!(found.len(), expected.len(), "lengths");
    let error: f64 = found.iter().zip(expected).map(|(&a, b)| (f64::from(a) - b).powi(2)).sum();
    (error / expected.iter().map(|x| x * x).sum::<f64>()).sqrt()
}

/// Panics unless `result` is an invalid argument, whose message holds all of `phrases`.
#[track_caller]
pub fn assert_refused<T: Debug>(result: Result<T>, phrases: &[&str]) {
    assert_fails(result, ErrorKind::InvalidArgument, phrases);
}

/// The same for any kind of error.
#[track_caller]
pub fn assert_fails<T: Debug>(result: Result<T>, kind: ErrorKind, phrases: &[&str]) {
    let error = result.expect_err("this should fail");
    assert_eq!(error.kind(), kind, "{error}");
    for phrase in phrases {
        assert!(error.to_string().contains(phrase), "{phrase:?} is not in {error:?}");
    }
}
