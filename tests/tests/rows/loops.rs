//! Each kind of loop gives what a call gives, and is parallel only where that is safe.

use kernwise::{Unordered, kernel};
use kernwise_tests::assert_same;

use crate::{each_length, integers, is_software};

/// Defines a test of each body, whose loops must be parallel or not as listed.
macro_rules! cases {
    (|$y:ident, $x:ident, $k:ident| $($name:ident $parallel:tt $body:block)*) => {$(
        #[test]
        fn $name() {
            #[kernel]
            #[allow(unused_variables, reason = "all cases have one signature")]
            fn row($y: &mut [f32], $x: &[f32], $k: u32) -> f32 $body

            let found = Vec::from_iter(row::loops().iter().map(|each| each.is_parallel()));
            assert_eq!(found, $parallel as [bool; _], "{:#?}", row::loops());
            each_length(0, |device, len| {
                // Mesa ends a thread's loops after 65,535 turns in all.
                let len = if is_software(device) && found.contains(&false) { len % 9000 } else { len };
                let rows = if len < 300 { 37 } else { 3 };
                let (x, mut y) = (integers(rows * len, 1), integers(rows * len, 2));
                let k = Vec::from_iter((0..rows as u32).map(|at| at * 5 % len.max(1) as u32));
                let (on_x, mut on_y) = (device.upload(&x)?, device.upload(&y)?);
                let results = row::map::<f32>(
                    on_y.shaped_mut(&[rows, len])?,
                    on_x.shaped(&[rows, len])?,
                    &device.upload(&k)?,
                )?;
                let call = |at: usize| row(&mut y[at * len..][..len], &x[at * len..][..len], k[at]);
                // The sign of a zero depends on the order of a sum.
                let plain = |values: Vec<f32>| Vec::from_iter(values.iter().map(|it| it + 0.0));
                assert_same(&plain(results.to_vec()?), &plain((0..rows).map(call).collect()));
                assert_same(&plain(on_y.to_vec()?), &plain(y));
                Ok(())
            });
        }
    )*};
}

cases! { |y, x, k|
    a_sum_and_then_a_sweep [true, true] {
        let total: f32 = x.iter().sum();
        for i in 0..x.len() {
            y[i] += x[i] * total;
        }
        total
    }
    several_totals_in_one_loop [true] {
        let (mut low, mut high, mut count, mut is_any) = (f32::MAX, f32::MIN, 0_u32, false);
        for (a, &b) in y.iter_mut().zip(x) {
            low = low.min(b);
            high = high.max(*a);
            count += u32::from(b > 0.0);
            is_any |= b == *a;
            *a = b;
        }
        if is_any { low + 16.0 * high + 256.0 * count as f32 } else { 0.5 }
    }
    counts_and_tests [true, true, true] {
        let (some, every) = (x.iter().any(|&v| v > 3.0), x.iter().all(|&v| v > -4.0));
        (x.iter().filter(|v| **v < 0.0).count() * 4 + usize::from(some) * 2 + usize::from(every)) as f32
    }
    an_output_is_read_back [true, true, true] {
        y.copy_from_slice(x);
        let total: f32 = y.iter().map(|v| v * v).sum();
        y.iter_mut().for_each(|v| *v -= total);
        total
    }
    an_index_from_two_values_of_a_variable [true] {
        for i in 0..y.len() / 2 {
            let mut end = i;
            let start = end;
            end += k as usize / 2;
            y[i] = x[i + (end - start)];
        }
        0.0
    }
    stores_that_meet_through_a_variable [false] {
        for i in 0..x.len() {
            let mut end = i;
            let start = end;
            end /= 2;
            y[i + end - start] += x[i];
        }
        0.0
    }
    a_maximum_that_ties_replace [true] {
        let mut top = -9.0;
        for &v in x {
            if v >= top {
                top = v;
            }
        }
        top
    }
    neighbours_of_an_input [true] {
        for (out, three) in y.iter_mut().zip(x.windows(3)) {
            *out = three[0] - 2.0 * three[1] + three[2];
        }
        0.0
    }
    reversed_and_gathered [true, true] {
        for (out, &v) in y.iter_mut().zip(x.iter().rev()) {
            *out = v;
        }
        (0..y.len()).map(|i| y[(i * 7 + k as usize) % y.len()] * x[i]).sum()
    }
    halves [true, true] {
        let half = x.len() / 2;
        let ((low, high), (a, b)) = (y.split_at_mut(half), x.split_at(half));
        for i in 0..half {
            low[i] = a[i] - b[i];
        }
        high.fill(3.0);
        half as f32
    }
    pairs [true] {
        for (out, pair) in y.chunks_exact_mut(2).zip(x.chunks_exact(2)) {
            (out[0], out[1]) = (pair[1], -pair[0]);
        }
        1.0
    }
    a_store_between_loops [true, true] {
        if x.is_empty() {
            return -1.0;
        }
        y.fill(1.0);
        y[k as usize] = x[k as usize];
        y.iter().sum::<f32>() + y[0]
    }
    a_loop_in_a_branch [true, true] {
        let total: f32 = x[..k as usize].iter().sum();
        if total > 0.0 {
            y[k as usize..].fill(total);
        }
        total
    }
    a_marked_fold [true] {
        let wins = |a: (f32, u32), b: (f32, u32)| a.0 > b.0 || (a.0 == b.0 && a.1 < b.1);
        let pairs = x.iter().copied().zip(0..);
        pairs.fold_unordered((f32::MIN, u32::MAX), |a, b| if wins(b, a) { b } else { a }).1 as f32
    }
    a_scan [false, true] {
        let mut so_far = 0.0;
        for i in 0..x.len() {
            so_far += x[i];
            y[i] = so_far;
        }
        y.iter().copied().fold(0.0, f32::max) + so_far
    }
    a_shift_in_place [true, false] {
        y.iter_mut().for_each(|v| *v += 1.0);
        for i in 1..y.len() {
            y[i] = (y[i - 1] + x[i]) % 5.0;
        }
        0.0
    }
    a_search_that_returns [false, true] {
        for (i, &v) in x.iter().enumerate() {
            if v == 4.0 && i > k as usize {
                return i as f32;
            }
        }
        y.fill(9.0);
        -1.0
    }
    a_histogram [true, false] {
        y.fill(0.0);
        for &v in x {
            y[(v + 4.0) as usize % y.len()] += 1.0;
        }
        y.first().copied().unwrap_or(7.0)
    }
    a_call_with_slices [true, true] {
        dot(x, x) - dot(&x[k as usize..], y)
    }
}

#[kernel]
fn dot(a: &[f32], b: &[f32]) -> f32 {
    a.iter().zip(b).map(|(a, b)| a * b).sum()
}
