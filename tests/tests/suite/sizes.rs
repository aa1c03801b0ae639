//! Tensors and lists beyond what one binding, buffer or 32-bit index reaches.

use kernwise::{Device, ErrorKind, Index, Max, Result, Sum, WrappingIndex, kernel};
use kernwise_tests::{assert_fails, assert_refused, each_device, each_real_device, is_wgpu};

/// Above the 128 MiB that a software adapter binds, and, at 256 elements to a workgroup, above
/// the 65,535 workgroups of one dimension.
#[test]
fn a_tensor_as_large_as_gpt2s_embedding() {
    #[kernel]
    #[allow(clippy::too_many_arguments)]
    fn mark(
        y: &mut u32,
        i: u32,
        a: u32,
        b: u32,
        c: u32,
        d: u32,
        e: u32,
        f: u32,
        g: u32,
        h: u32,
        j: u32,
    ) {
        *y = i + a + b + c + d + e + f + g + h + j;
    }
    const LEN: usize = 50_257 * 768;
    each_real_device(|device| {
        let (mut y, z) = (device.zeros::<u32>(LEN)?, device.zeros::<u32>(LEN)?);
        mark::launch(&mut y, Index, &z, &z, &z, &z, &z, &z, &z, &z, &z)?;
        assert!(y.to_vec()?.into_iter().eq(0..LEN as u32));
        Ok(())
    });
}

/// At WebGPU's default limits, the largest buffer has 256 MiB.
#[test]
fn a_list_may_be_larger_than_any_buffer_but_a_tensor_may_not() {
    #[kernel]
    fn count(y: &mut u32, last: u32, i: u32) -> u32 {
        *y = i;
        (i == last) as u32
    }
    const LEN: usize = 25 << 20;
    each_device(|device| {
        if device.name() != "wgpu-limited" {
            return Ok(());
        }
        let too_large = device.zeros::<u8>((256 << 20) + 1);
        assert_fails(too_large, ErrorKind::Unsupported, &["`max_buffer_size` of 268435456"]);
        let mut list = [(); 3].map(|()| device.zeros::<u32>(LEN).unwrap());
        assert_eq!(count::reduce(Sum, &mut list, LEN as u32 - 1, Index)?.read()?, 3);
        assert!(list[2].to_vec()?.into_iter().eq(0..LEN as u32));
        Ok(())
    });
}

/// 251 is prime, so an index that wraps at any power of two gives other bytes.
#[kernel]
fn residue(index: u64) -> u32 {
    (index % 251) as u32
}

#[kernel]
fn same(index: u32) -> u32 {
    index
}

#[kernel]
fn low_bits(_: u32, index: u32) -> u32 {
    index
}

fn check_huge(device: &Device, len: usize) -> Result<()> {
    #[kernel]
    fn widen(x: u32) -> u64 {
        x as u64
    }
    let mut bytes = device.zeros::<u8>(len)?;
    residue::map_into(&mut bytes, Index)?;
    let (turns, rest) = (len as u64 / 251, len as u64 % 251);
    let sum = turns * (251 * 250 / 2) + rest * rest.saturating_sub(1) / 2;
    assert_eq!(widen::reduce(Sum, &bytes)?.read()?, sum);
    assert_eq!(same::reduce(Sum, bytes.slice(len - 1..)?)?.read()?, residue(len as u64 - 1));

    let last = low_bits::reduce(Max, &bytes, Index);
    if len > 1 << 32 {
        assert_refused(last, &["make it a `u64`"]);
        assert_refused(same::map_into(&mut bytes, Index), &["make it a `u64`"]);
        assert_eq!(low_bits::reduce(Max, &bytes, WrappingIndex)?.read()?, u32::MAX);
    } else {
        assert_eq!(last?.read()?, (len - 1) as u32);
    }
    let period = Vec::from_iter(0..251);
    assert!(bytes.to_vec()?.chunks(251).all(|chunk| period.starts_with(chunk)));
    Ok(())
}

#[test]
#[ignore = "it takes 9 GB, and minutes unless built with --release"]
fn tensors_beyond_a_32_bit_index() {
    each_real_device(|device| {
        let lens = [(1 << 31) + 1, 1 << 32, (1 << 32) + 1027];
        lens.into_iter().filter(|_| !is_wgpu(device)).try_for_each(|len| check_huge(device, len))
    });
}
