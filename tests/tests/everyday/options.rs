//! `Option`, and what gives one.

#![allow(clippy::all, reason = "odd code is the point")]

use kernwise::kernel;

#[test]
fn question_marks_and_let_else() {
    #[kernel]
    fn ratio(a: i32, b: i32) -> Option<i32> {
        let Some(sum) = a.checked_add(b) else { return Some(-1) };
        if let Some(twice) = sum.checked_mul(2)
            && twice == 20
        {
            return None;
        }
        sum.checked_div(b)?.checked_neg()
    }
    agrees!(
        ratio(a, b),
        [(7, 2), (i32::MAX, 1), (3, 0), (4, 6), (i32::MIN + 1, -1), (i32::MIN, 0)]
    );
}

#[test]
fn the_usual_methods() {
    #[kernel]
    fn usual(
        a: &mut Option<f32>,
        b: Option<u8>,
    ) -> ([f32; 3], [Option<u8>; 3], bool, Option<(f32, u8)>) {
        let numbers =
            [a.unwrap_or(1.0), a.map_or(0.0, f32::abs), a.filter(|x| *x > 0.0).unwrap_or_default()];
        let options = [b.or(Some(9)), b.and_then(|b| b.checked_sub(5)), b.xor(a.map(|x| x as u8))];
        let both = a.take().zip(b);
        if b.is_some_and(|b| b > 5) {
            *a.get_or_insert(2.0) += 1.0;
        }
        (numbers, options, b == Some(3) || *a != None, both)
    }
    agrees!(
        usual(&mut a, b),
        [(None, None), (Some(-2.0), Some(3)), (Some(4.0), None), (None, Some(8))]
    );
}

#[test]
fn conversions_that_can_fail() {
    #[kernel]
    fn narrowed(x: i32, bytes: [u8; 6]) -> (Option<u8>, i8, u32, u16) {
        let signed = if let Ok(small) = i8::try_from(x) { small } else { -1 };
        let word = u16::from_be_bytes(bytes[1..3].try_into().unwrap());
        (u8::try_from(x).ok(), signed, x.try_into().unwrap_or(7), word)
    }
    agrees!(narrowed(x, bytes), [-129, -3, 100, 200, 256].map(|x| (x, [1, 2, 3, 4, 5, 6])));
}
