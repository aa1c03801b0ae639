//! Conversions to and from each storage type, against the `half` crate, PyTorch and `as`.

use kernwise::{Holds, bf16, f8e4m3, f8e5m2, f16, kernel};
use kernwise_tests::{Same, assert_same, each_device};
use safetensors::SafeTensors;

#[kernel]
fn copy(x: f32) -> f32 {
    x
}

fn assert_converts<A: Holds<f32> + Copy, B: Holds<f32> + Same>(
    from: &[A],
    convert: impl Fn(A) -> B,
) {
    let expected: Vec<_> = from.iter().map(|&x| convert(x)).collect();
    each_device(|device| {
        assert_same(&copy::map(&device.upload(from)?)?.to_vec()?, &expected);
        Ok(())
    });
}

/// Each value, the tie above it, and the neighbours of both.
fn around(values: impl Iterator<Item = f32> + Clone) -> Vec<f32> {
    let ties = values.clone().zip(values.clone().skip(1)).map(|(low, high)| low / 2.0 + high / 2.0);
    values.chain(ties).flat_map(|x| [x.next_down(), x, x.next_up()]).collect()
}

#[test]
fn every_f16() {
    let all: Vec<_> = (0..=u16::MAX).map(f16::from_bits).collect();
    assert_converts(&all, f16::to_f32);
    let mut wide = around(all.iter().map(|x| x.to_f32()));
    wide.extend([7e4, 65519.0, 65520.0, 6e-8, 2e-8, f32::MAX, f32::from_bits(0x7f80_0001)]);
    assert_converts(&wide, f16::from_f32);
}

#[test]
fn every_bf16() {
    let all: Vec<_> = (0..=u16::MAX).map(bf16::from_bits).collect();
    assert_converts(&all, bf16::to_f32);
    let mut wide = around(all.iter().map(|x| x.to_f32()));
    wide.extend([f32::MAX, f32::from_bits(0x7f80_0001), f32::from_bits(u32::MAX)]);
    assert_converts(&wide, bf16::from_f32);
}

#[test]
fn every_fp8() {
    #[kernel]
    fn store_and_read(narrow: &mut [f32], wide: &mut [f32]) {
        narrow.copy_from_slice(wide);
        wide.copy_from_slice(narrow);
    }

    fn check<S: Holds<f32> + Same + Into<f32>>(
        name: &str,
        from_bits: fn(u8) -> S,
        round: fn(f32) -> S,
    ) {
        let file =
            SafeTensors::deserialize(include_bytes!("../../fixtures/fp8.safetensors")).unwrap();
        let bytes = |part| file.tensor(&format!("{name}.{part}")).unwrap().data();
        let [values, inputs] =
            ["values", "inputs"].map(|part| bytemuck::pod_collect_to_vec::<_, f32>(bytes(part)));
        let all = Vec::from_iter((0..=u8::MAX).map(from_bits));
        assert_same(&Vec::from_iter(all.iter().map(|&x| x.into())), &values);
        assert_converts(&all, S::into);
        let rounded = Vec::from_iter(bytes("rounded").iter().copied().map(from_bits));
        assert_same(&Vec::from_iter(inputs.iter().copied().map(round)), &rounded);
        assert_converts(&inputs, round);
        each_device(|device| {
            let (mut narrow, mut wide) =
                (device.zeros::<S>(inputs.len() + 1)?, device.upload(&inputs)?);
            store_and_read::launch(narrow.slice_mut(1..)?, &mut wide)?;
            assert_same(&narrow.to_vec()?[1..], &rounded);
            assert_same(&wide.to_vec()?, &Vec::from_iter(rounded.iter().map(|&x| x.into())));
            Ok(())
        });
    }
    check("e4m3", f8e4m3::from_bits, f8e4m3::from_f32);
    check("e5m2", f8e5m2::from_bits, f8e5m2::from_f32);
}

#[test]
fn a_truncating_view_keeps_the_upper_half() {
    #[kernel]
    fn exchange(narrow: &mut f32, wide: &mut f32) {
        (*narrow, *wide) = (*wide, *narrow);
    }
    let all: Vec<_> = (0..=u16::MAX).map(bf16::from_bits).filter(|x| x.is_finite()).collect();
    let widened = all.iter().map(|x| x.to_f32());
    let raised: Vec<_> = widened.clone().map(|x| f32::from_bits(x.to_bits() | 0xc001)).collect();
    each_device(|device| {
        for start in [0, 1] {
            let (mut narrow, mut wide) = (device.upload(&all)?, device.upload(&raised)?);
            let mut view = narrow.slice_mut(start..)?;
            view.truncate_bf16();
            assert!(view.is_stored_as::<bf16>());
            exchange::launch(view, wide.slice_mut(start..)?)?;
            assert_same(&narrow.to_vec()?, &all);
            assert_same(&wide.to_vec()?[start..], &Vec::from_iter(widened.clone().skip(start)));
        }
        Ok(())
    });
}

#[test]
fn narrow_integers_and_bools_mix_in_one_launch() {
    #[kernel]
    fn mix(a: &mut u32, b: &mut u32, c: &mut i32, d: &mut i32, flag: &mut bool) {
        (*a, *b, *c, *d, *flag) =
            (*a + *b, *a * *b, *c + *d, (*c * *d) >> 3, *flag != (*c < 0 || *d < -100));
    }
    let count = || 0..2051_u32;
    each_device(|device| {
        let mut a = device.upload(&count().map(|i| (i * 7) as u8).collect::<Vec<_>>())?;
        let mut b = device.upload(&count().map(|i| (i * 97) as u16).collect::<Vec<_>>())?;
        let mut c = device.upload(&count().map(|i| (i * 5) as i8).collect::<Vec<_>>())?;
        let mut d = device.upload(&count().map(|i| (i * 91) as i16).collect::<Vec<_>>())?;
        let mut flag = device.upload(&count().map(|i| i % 3 == 0).collect::<Vec<_>>())?;
        let before = (a.to_vec()?, b.to_vec()?, c.to_vec()?, d.to_vec()?, flag.to_vec()?);
        mix::launch(&mut a, &mut b, &mut c, &mut d, &mut flag)?;
        let after = (a.to_vec()?, b.to_vec()?, c.to_vec()?, d.to_vec()?, flag.to_vec()?);
        for i in 0..a.len() {
            let (mut a, mut b, mut flag) = (before.0[i].into(), before.1[i].into(), before.4[i]);
            let (mut c, mut d) = (before.2[i].into(), before.3[i].into());
            mix(&mut a, &mut b, &mut c, &mut d, &mut flag);
            let found = (after.0[i], after.1[i], after.2[i], after.3[i], after.4[i]);
            assert_eq!(found, (a as u8, b as u16, c as i8, d as i16, flag), "element {i}");
        }
        Ok(())
    });
}
