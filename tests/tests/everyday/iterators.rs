//! Iterator chains, and the methods of arrays and slices.

#![allow(clippy::all, reason = "odd code is the point")]

use std::cmp::Ordering;
use std::mem;

use kernwise::kernel;

const ROWS: [[i32; 6]; 3] = [[3, -1, 4, 1, -5, 9], [0; 6], [7, 7, 2, 2, 8, -8]];

#[test]
fn adapters_and_consumers() {
    #[kernel]
    fn chains(a: [i32; 6]) -> ([i32; 6], [usize; 2], [bool; 2], [Option<i32>; 3], Option<usize>) {
        let hash = |all: i32, it: i32| all.wrapping_mul(31).wrapping_add(it);
        let sums = [
            a.iter().zip(a.iter().rev()).map(|(x, y)| x * y).sum(),
            a.iter().copied().filter(|x| *x > 0).skip(1).step_by(2).product(),
            (1..20).step_by(3).skip(1).take(4).rev().fold(0, hash),
            a.iter()
                .enumerate()
                .filter(|(_, x)| **x != 2)
                .map(|(i, x)| i as i32 * x)
                .rev()
                .fold(0, hash),
            a.into_iter().take_while(|&x| x != 1).chain(0..2).skip_while(|&x| x > 0).fold(0, hash),
            a.iter()
                .scan(0, |total, x| {
                    *total += x;
                    Some(*total)
                })
                .fold(0, hash),
        ];
        let counts =
            [a.iter().filter(|x| x.is_negative()).count(), (2..a[0].max(0) as usize).len()];
        let tests = [a.iter().any(|&x| x == 9), a.iter().all(|&x| x >= 0)];
        let picks = [
            a.iter().copied().min(),
            a.into_iter().filter(|x| x % 2 == 0).max(),
            a.into_iter().find(|x| *x < 0),
        ];
        (sums, counts, tests, picks, a.iter().position(|&x| x == 2))
    }
    agrees!(chains(a), ROWS);
}

#[test]
fn closures_run_as_lazily_as_in_rust() {
    #[kernel]
    fn lazy(a: [i32; 6]) -> (u32, i32, Option<i32>) {
        let mut calls = 0_u32;
        let found = a
            .iter()
            .map(|x| {
                calls += 1;
                x * 2
            })
            .filter(|x| *x > 5)
            .take(2)
            .sum();
        let mut rest = a.into_iter();
        let _ = rest.by_ref().any(|x| x < 0);
        (calls, found, rest.next())
    }
    agrees!(lazy(a), ROWS);
}

#[test]
fn iterators_nest_and_repeat() {
    #[kernel]
    fn nested(a: [i32; 6]) -> [i32; 4] {
        let hash = |all: i32, it: i32| all.wrapping_mul(31).wrapping_add(it);
        [
            a.iter().flat_map(|&x| (0..x).map(move |y| x * y)).fold(0, hash),
            a.iter().map(|&x| (x > 0).then_some(x)).flatten().fold(0, hash),
            a.iter().cycle().skip(4).take(9).copied().fold(0, hash),
            std::iter::successors(Some(a[0]), |x| (*x < 50).then(|| x * 2 + 1)).fold(0, hash),
        ]
    }
    agrees!(nested(a), ROWS);
}

#[test]
fn arrays_change_in_place() {
    #[kernel]
    fn shuffle(a: &mut [i32; 6], b: &mut [i32; 6]) -> bool {
        *b = std::array::from_fn(|at| a[5 - at] + at as i32);
        a.swap(0, 4);
        a[..2].fill(6);
        b.sort_by_key(|x| x.abs());
        b[1..].rotate_left(2);
        a.chunks_exact_mut(2).for_each(|pair| pair[0] -= pair[1]);
        let (low, high) = b.split_at_mut(3);
        mem::swap(&mut low[0], &mut high[2]);
        a.contains(&4)
    }
    agrees!(shuffle(&mut a, &mut b), ROWS.map(|row| (row, [0; 6])));
}

#[test]
fn slices_have_windows_patterns_and_an_order() {
    #[kernel]
    fn parts(a: [i32; 6]) -> (i32, [i32; 4], i32, [bool; 3], bool) {
        let steepest = a.windows(2).map(|pair| pair[1] - pair[0]).fold(0, i32::max);
        let [first, middle @ .., last] = a;
        let tail = if let [_, rest @ ..] = &a[2..] { rest.iter().sum() } else { 0 };
        let order = [(first, last) < (a[1], 0), middle >= [0; 4], (a[0], a[2]) <= (a[1], a[3])];
        (steepest, middle, tail, order, first.cmp(&last) == Ordering::Less)
    }
    agrees!(parts(a), ROWS);
}

#[test]
fn tables_are_iterated_and_indexed() {
    static WEIGHTS: [[f32; 3]; 2] = [[0.25, 0.5, 0.25], [-1.0, 0.0, 1.0]];
    const EDGES: &[f32] = &[0.0, 1.0, 2.5, 10.0];

    #[kernel]
    fn filter(x: [f32; 3], which: u32) -> (f32, usize) {
        let y: f32 = WEIGHTS[which as usize].iter().zip(x).map(|(w, x)| w * x).sum();
        (y, EDGES.partition_point(|&edge| edge <= y))
    }
    agrees!(filter(x, which), [([1.0, 2.0, 4.0], 0), ([1.0, 2.0, 4.0], 1), ([3.0, 0.0, 1.0], 1)]);
}
