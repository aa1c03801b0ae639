//! Functions that take or return a closure, an iterator or a slice, which their callers inline.

use kernwise::{Float, kernel};
use kernwise_tests::library::{Complex, integrate};

#[kernel]
fn mean<F: Float>(values: &[F]) -> F {
    values.iter().fold(F::ZERO, |sum, &it| sum + it) / F::from_usize(values.len())
}

#[kernel]
fn centre(values: &mut [f32]) {
    let mean = mean(values);
    values.iter_mut().for_each(|it| *it -= mean);
}

#[test]
fn slices_of_arrays_and_tables_are_passed_on() {
    #[kernel]
    const TABLE: [f32; 4] = [1.0, 2.0, 4.0, 9.0];

    #[kernel]
    fn halves(a: &mut [f32; 5], cut: usize) -> f32 {
        let (low, high) = a.split_at_mut(cut);
        centre(low);
        centre(high);
        mean(&TABLE[cut..])
    }
    agrees!(halves(&mut a, cut), [([1.0, 3.0, 8.0, 0.0, 1.0], 2), ([5.0, 3.0, 8.0, 0.0, 1.0], 1)]);
}

#[test]
fn the_names_in_a_body_are_those_of_its_own_crate() {
    const NODES: f32 = 3.0;

    #[kernel]
    fn weight(x: f32) -> f32 {
        -x
    }

    #[kernel]
    fn area(end: f32) -> (f32, Complex) {
        let inner = |x: f32| integrate(x, |y| NODES * y);
        (integrate(end, inner) + integrate(1.0, weight), Complex::new(end, 2.0).map(|x| x * end))
    }
    agrees!(area(end), [2.0_f32, -0.5]);
}

#[test]
fn iterators_and_closures_are_returned() {
    #[kernel]
    fn digits<const COUNT: u32>(number: u32) -> impl Iterator<Item = u8> {
        (0..COUNT).map(move |at| (number / 10_u32.pow(at) % 10) as u8)
    }

    #[kernel]
    fn counter(mut count: u8) -> impl FnMut() -> u8 {
        move || {
            count = count.wrapping_add(100);
            count
        }
    }

    #[kernel]
    fn total(items: impl Iterator<Item = u8>, each: &mut impl FnMut() -> u8) -> u32 {
        items.map(|item| u32::from(item) * u32::from(each())).sum()
    }

    #[kernel]
    fn checksum(number: u32) -> (u32, u8) {
        let mut next = counter(7);
        (total(digits::<4>(number), &mut next) + total(254..=255, &mut || 1), next())
    }
    agrees!(checksum(number), [90_817_u32, 0]);
}

#[test]
fn a_mutable_reference_is_returned() {
    #[kernel]
    fn slot(slots: &mut [u32; 4], key: u32) -> &mut u32 {
        &mut slots[key as usize % 4]
    }

    #[kernel]
    fn tally(slots: &mut [u32; 4], key: u32) {
        let count = slot(slots, key);
        *count += key;
        *slot(slots, key + 1) = 0;
    }
    agrees!(tally(&mut slots, key) -> (), [([1, 2, 3, 4], 6), ([1, 2, 3, 4], 3)]);
}

#[test]
fn a_tuple_that_holds_a_slice_is_copied() {
    #[kernel]
    fn copies(items: [u32; 3]) -> (u32, u32, u32) {
        let mut pair = (1, &items[1..]);
        let (before, weigh) = (pair, |pair: (u32, &[u32]), by: u32| pair.0 * by + pair.1[0]);
        let bound = pair;
        let weighed = weigh(pair, {
            pair.0 = 5;
            10
        });
        (before.0 + bound.0, weighed, pair.0)
    }
    agrees!(copies(items), [[7_u32, 8, 9]]);
}
