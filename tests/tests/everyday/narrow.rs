//! Integers and floats of 8 and 16 bits, as values and as a launch's arguments.

use kernwise::{Buffer, bf16, f16, kernel};
use kernwise_tests::{assert_refused, assert_same};

use crate::oracle::on_each;

#[test]
fn tensors_are_passed_as_they_are_stored() {
    #[kernel]
    fn mix(total: &mut i16, sample: u8, gain: i8) -> u8 {
        *total = total.saturating_add(i16::from(sample) * i16::from(gain));
        sample.wrapping_add_signed(gain).rotate_left(3)
    }

    let samples = Vec::from_iter(0..=255_u8);
    let start = Vec::from_iter(samples.iter().map(|&it| (i16::from(it) - 128) * 250));
    let mut totals = start.clone();
    let expected =
        Vec::from_iter(totals.iter_mut().zip(&samples).map(|(total, &it)| mix(total, it, -100)));
    on_each(|device| {
        let mut found = device.upload(&start)?;
        let mixed: Buffer<u8> = mix::map(&mut found, &device.upload(&samples)?, -100)?;
        assert_same(&mixed.to_vec()?, &expected);
        assert_same(&found.to_vec()?, &totals);

        let wider = device.zeros::<u16>(256)?;
        assert_refused(mix::map(&mut found, &wider, 1), &["`sample` is a `u8`", "holds `u16`s"]);
        Ok(())
    });
}

#[test]
fn halves_convert_as_the_half_crate_does() {
    #[kernel]
    fn rounded(bits: u32) -> u32 {
        let x = f32::from_bits(bits);
        u32::from(f16::from_f32(x).to_bits()) << 16 | u32::from(bf16::from_f32(x).to_bits())
    }

    #[kernel]
    fn widened(bits: u16) -> u32 {
        let x = f16::from_bits(bits);
        if x.is_nan() { 0 } else { x.to_f32().to_bits() }
    }

    // Each tie between two halves, and the floats on either side of it.
    let ties = (0..1 << 19)
        .step_by(7)
        .map(|high: u32| high << 13 | 0x1000)
        .chain((0..1 << 16).map(|high| high << 16 | 0x8000));
    let floats =
        ties.flat_map(|tie| [tie - 1, tie, tie + 1]).filter(|&it| !f32::from_bits(it).is_nan());
    let (floats, halves) = (Vec::from_iter(floats), Vec::from_iter(0..=u16::MAX));
    on_each(|device| {
        let found: Buffer<u32> = rounded::map(&device.upload(&floats)?)?;
        assert_same(&found.to_vec()?, &Vec::from_iter(floats.iter().copied().map(rounded)));
        let found: Buffer<u32> = widened::map(&device.upload(&halves)?)?;
        assert_same(&found.to_vec()?, &Vec::from_iter(halves.iter().copied().map(widened)));
        Ok(())
    });
}

#[test]
fn halves_are_parameters_and_fields() {
    #[kernel]
    #[derive(Clone, Copy, Debug)]
    struct Block {
        scale: f16,
        codes: [i8; 2],
    }

    #[kernel]
    fn decode(block: Block, bias: bf16) -> f16 {
        f16::from_f32(f32::from(block.scale) * f32::from(block.codes[1]) + bias.to_f32())
    }

    let block = Block { scale: f16::from_f32(0.1), codes: [3, -128] };
    agrees!(decode(block, bias), [(block, bf16::from_f32(0.3))]);
    on_each(|device| {
        let found = decode::map(block, &device.upload(&[bf16::ONE])?)?;
        assert_same(&found.to_vec()?, &[decode(block, bf16::ONE)]);
        Ok(())
    });
}

#[test]
fn numbers_go_to_bytes_and_back() {
    #[kernel]
    fn bytes(x: f32, n: i16) -> ([u8; 4], [u8; 2], i32, f32) {
        let ([a, b, c, d], [high, low]) = (x.to_le_bytes(), n.to_be_bytes());
        (
            x.to_be_bytes(),
            n.to_le_bytes(),
            i32::from_le_bytes([low, a, d, high]),
            f32::from_be_bytes([d, c, b, low]),
        )
    }
    agrees!(bytes(x, n), [(-1.7_f32, -300_i16), (1e9, 0x1234)]);
}
