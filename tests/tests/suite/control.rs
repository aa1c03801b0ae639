//! Loops and `match` mean what they mean in Rust. The plain function is the oracle.

#![allow(clippy::all, unused_assignments, unreachable_code, reason = "odd code is the point")]

use kernwise::__private::testing::wgpu_with_binding_limit;
use kernwise::kernel;
use kernwise_tests::{SMALL_BINDING, each_device};

use crate::assert_as_in_rust;

const INTS: [i32; 8] = [-8, -1, 0, 1, 2, 5, 7, 12];

#[test]
fn ranges_and_their_adapters() {
    #[kernel]
    fn trace(n: i32) -> u32 {
        let mut seen = 0_u32;
        for i in -2..n {
            seen = seen.wrapping_mul(31).wrapping_add(i as u32);
        }
        for i in (n..=7).rev() {
            seen = seen.wrapping_mul(31).wrapping_add(i as u32);
        }
        for i in (0..n).step_by(3).rev() {
            seen = seen.wrapping_mul(31) ^ i as u32;
        }
        for (at, i) in (1..=n).rev().step_by(2).enumerate() {
            seen = seen.wrapping_mul(31) ^ (at as i32 * 16 + i) as u32;
        }
        let mut end = n;
        for mut i in 0..end {
            end -= 1;
            i += 100;
            seen ^= (i + end) as u32;
        }
        seen
    }
    assert_as_in_rust!(trace, n = INTS);
}

#[test]
fn ranges_reach_the_ends_of_their_type() {
    #[kernel]
    fn ends(n: i32) -> i32 {
        let mut total = 0;
        for i in i32::MAX - n.abs()..=i32::MAX {
            total += i & 7;
        }
        for i in u32::MAX - 2..u32::MAX {
            total += (i * 1 % 5) as i32;
        }
        for i in (i32::MIN..=i32::MAX).step_by(1 << 30) {
            total += i >> 28;
        }
        for i in (0..=u32::MAX).rev() {
            if i < u32::MAX - 2 {
                break;
            }
            total += 100;
        }
        total
    }
    assert_as_in_rust!(ends, n = INTS);
}

#[test]
fn jumps_cross_loops_matches_and_blocks() {
    #[kernel]
    fn search(n: i32) -> i32 {
        let (mut row, mut visits) = (0, 0);
        let found = 'rows: loop {
            row += 1;
            if row > 5 {
                break -1;
            }
            let mut column = 0;
            'columns: while column < 5 {
                column += 1;
                visits += 'weight: {
                    match row * column - n {
                        0 => break 'rows row * 10 + column,
                        1 => continue 'rows,
                        -3 => continue 'columns,
                        4 if n > 6 => return -2,
                        9.. => break 'columns,
                        d if d % 2 == 0 => break 'weight 2,
                        _ => {}
                    }
                    1
                };
            }
        };
        found * 1000 + visits
    }
    assert_as_in_rust!(search, n = INTS);
}

#[test]
fn patterns_of_every_kind() {
    const FIVE: i32 = 5;

    #[kernel]
    fn classify(n: i32) -> i32 {
        let first = match (n, n % 2 == 0) {
            (FIVE | 7, _) => 1,
            (small @ -1..=1, true) | (small @ ..-1, _) => small - 10,
            (i32::MIN..0, false) => 3,
            (other, even) if even && other > 2 => 4,
            _ => 5,
        };
        let second = match [n, 2] {
            // The guard is tried for each alternative.
            [x, _] | [_, x] if x == 2 => 20,
            [.., last] => last,
        };
        let mut third = 0;
        while let (1..=3, left) = (n - third, third) {
            third = left + 1;
        }
        if let 0.0..2.0 = n as f32 { first * 100 + second } else { first + second * 100 + third }
    }
    assert_as_in_rust!(classify, n = INTS);
}

#[test]
fn arrays_are_values_and_their_elements_places() {
    #[kernel]
    fn rotate(row: &mut [i32; 3]) {
        *row = [row[1], row[2], row[0]];
    }
    #[kernel]
    fn grid(n: i32) -> i32 {
        let mut cells = [[n; 3]; 2];
        let before = cells;
        let mut at = n.rem_euclid(2) as usize;
        let cell = &mut cells[at][2];
        at = 1 - at;
        *cell += 5;
        cells[at][{
            at = 0;
            1
        }] = at as i32 + 7;
        rotate(&mut cells[1]);
        for (position, cell) in cells[0].iter_mut().enumerate() {
            *cell *= position as i32 + 1;
        }
        let mut total = (cells == before) as i32 + cells.len() as i32;
        for row in &cells {
            for &cell in row.iter().rev() {
                total = total * 3 + cell;
            }
        }
        for first in cells[0] {
            cells[0][2] = 99;
            total += first;
        }
        total
    }
    assert_as_in_rust!(grid, n = INTS);
}

#[test]
fn const_tables_and_bounds_need_no_annotation() {
    const COEFFICIENTS: [f32; 4] = [0.5, -1.0, 2.0, 0.25];
    const PAIRS: &[(i32, bool)] = &[(3, true), (-4, false)];
    const BYTES: [u8; 3] = [1, 200, 7];
    const ROUNDS: u8 = 3;

    #[kernel]
    fn horner(n: i32) -> f32 {
        let (x, mut y) = (n as f32, 0.0);
        for c in COEFFICIENTS {
            y = y * x + c;
        }
        for i in 0..COEFFICIENTS.len() {
            y += COEFFICIENTS[i];
        }
        for &(shift, used) in PAIRS {
            if used {
                y += (n + shift) as f32;
            }
        }
        for round in 1..=ROUNDS {
            y += round as f32;
        }
        y + BYTES[n.unsigned_abs() as usize % BYTES.len()] as f32
    }
    assert_as_in_rust!(horner, n = INTS);
}

#[test]
fn what_would_panic_has_one_answer() {
    const TABLE: [u32; 2] = [100, 200];

    #[kernel]
    fn beyond(at: i32) -> u32 {
        let mut digits = [1, 2, 3];
        digits[at as usize] += 5;
        let mut total = digits[0] + digits[2] * 10 + TABLE[at as usize];
        for _ in (0..3).step_by(at as usize) {
            total += 1000;
        }
        total
    }
    each_device(|device| {
        assert_eq!(beyond::map::<u32>(&device.upload(&[0, 3, -1])?)?.to_vec()?, [3136, 1281, 1281]);
        Ok(())
    });
}

#[test]
fn a_loop_that_a_driver_cuts_short_is_an_error() {
    #[kernel]
    fn churn(turns: u32) -> u32 {
        let mut state = 1_u32;
        for turn in 0..turns {
            state = (state ^ turn).wrapping_mul(0x9e37_79b1).rotate_left(5);
        }
        state
    }
    each_device(|shared| {
        // The error lasts, so it needs a device of its own.
        let is_software = kernwise_tests::is_software(shared);
        let own = is_software.then(|| wgpu_with_binding_limit(SMALL_BINDING)).transpose()?;
        let device = own.as_ref().unwrap_or(shared);
        for turns in [60_000, 70_000] {
            match churn::map::<u32>(&device.upload(&[turns])?)?.to_vec() {
                Ok(found) => assert_eq!(found, [churn(turns)]),
                Err(error) => assert!(
                    is_software && turns > 65_535 && error.to_string().contains("65,535 turns"),
                    "{error}"
                ),
            }
        }
        Ok(())
    });
}
