//! Const generics, and consts as lengths.

use kernwise::{Float, Sum, kernel};

use crate::oracle::on_each;

const TAPS: usize = 3;

#[kernel]
fn horner<F: Float, const N: usize>(x: F, coefficients: [F; N]) -> F {
    coefficients.iter().rev().fold(F::ZERO, |sum, &it| sum * x + it)
}

#[kernel]
fn powers<const N: usize, const SIGNED: bool>(x: f32) -> [f32; N] {
    let mut all = [if SIGNED { -1.0 } else { 1.0 }; N];
    for at in 1..N {
        all[at] = all[at - 1] * x;
    }
    all
}

#[test]
fn a_launch_chooses_the_arguments() {
    agrees!(horner::<f32, 3>(x, coefficients), [(2.0, [1.0, -1.0, 0.5])]);
    agrees!(powers::<4, true>(x), [3.0_f32]);
    agrees!(powers::<2, false>(x), [3.0_f32]);
    on_each(|device| {
        let x = device.upload(&[1.0_f32, 2.0, 3.0])?;
        assert_eq!(horner::map::<_, _, f32>(&x, [1.0, 10.0])?.to_vec()?, [11.0_f32, 21.0, 31.0]);
        assert_eq!(powers::reduce::<3, false>(Sum, &x)?.read()?, [3.0, 6.0, 14.0]);
        Ok(())
    });
}

#[test]
fn a_call_writes_infers_or_passes_on_the_arguments() {
    #[kernel]
    fn twice<const N: usize>(x: f32) -> f32 {
        horner(x, powers::<N, true>(x)) * N as f32
    }

    #[kernel]
    fn mixed(x: f32) -> f32 {
        const LOCAL: usize = TAPS + 2;
        let inferred: [f32; 2] = powers::<_, false>(x);
        horner(x, inferred) + twice::<TAPS>(x) + twice::<LOCAL>(x) + horner(x, [x; TAPS * 2])
    }
    agrees!(mixed(x), [0.5_f32, -1.25]);
}

#[test]
fn a_const_is_a_length_in_a_signature() {
    #[kernel]
    fn push(history: &mut [(f32, [u8; TAPS]); TAPS], x: f32) -> [f32; TAPS] {
        history.rotate_right(1);
        history[0] = (x, [x as u8; TAPS]);
        history.map(|(x, _)| x)
    }

    #[kernel]
    fn push_both(history: &mut [(f32, [u8; 3]); 3], x: f32) -> f32 {
        push(history, x)[1] + push(history, -x).iter().sum::<f32>()
    }
    let history = [(1.0, [1, 2, 3]), (2.0, [4, 5, 6]), (3.0, [7, 8, 9])];
    agrees!(push(&mut history, x), [(history, 10.0)]);
    agrees!(push_both(&mut history, x), [(history, 10.0)]);
}

#[test]
fn a_marked_const_is_a_length_in_a_type() {
    #[kernel]
    const ORDER: usize = 2;

    #[kernel]
    const STATES: usize = 2 * ORDER;

    #[kernel]
    #[derive(Clone, Copy, Debug)]
    struct Filter {
        state: [f32; STATES],
    }

    #[kernel]
    fn energy(filter: Filter) -> f32 {
        filter.state[..ORDER].iter().map(|it| it * it).sum()
    }
    agrees!(energy(filter), [Filter { state: [1.0, 2.0, 3.0, 4.0] }]);
}
