//! Where Rust would panic, a kernel returns at once, with NaN in each float and zero in all else.

use kernwise::kernel;

use crate::oracle::on_each;

#[test]
fn a_failed_check_poisons_the_result_and_what_is_written() {
    #[kernel]
    fn checked(written: &mut (f32, u32), case: u32) -> (f32, i32, Option<f32>) {
        *written = (1.0, 1);
        assert!(case != 1, "case {case}");
        assert_eq!(case.abs_diff(2).min(1), 1);
        let half = (case != 3).then_some(0.5).unwrap();
        match case {
            4 => unreachable!(),
            _ => (half, 7, Some(half)),
        }
    }

    on_each(|device| {
        let mut written = device.per_tensor(&[(9.0, 9); 5])?;
        let mut results = device.per_tensor(&[(9.0, 9, Some(9.0)); 5])?;
        checked::map_into(&mut results, &mut written, &device.per_tensor(&[0, 1, 2, 3, 4])?)?;
        let found = Vec::from_iter(
            written.to_vec()?.iter().zip(results.to_vec()?).map(|it| format!("{it:?}")),
        );
        assert_eq!(found[0], "((1.0, 1), (0.5, 7, Some(0.5)))");
        assert_eq!(found[1..], ["((NaN, 0), (NaN, 0, None))"; 4]);
        Ok(())
    });
}

#[test]
fn debug_assertions_follow_the_build() {
    #[kernel]
    fn root(x: f32) -> f32 {
        debug_assert!(x < 10.0);
        x.sqrt()
    }

    on_each(|device| {
        let found: Vec<f32> = root::map(&device.upload(&[4.0_f32, 16.0])?)?.to_vec()?;
        assert_eq!((found[0], found[1].is_nan()), (2.0, cfg!(debug_assertions)));
        Ok(())
    });
}
