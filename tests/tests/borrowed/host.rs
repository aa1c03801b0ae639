//! Slices and `Vec`s.

#![allow(unsafe_code, reason = "raw pointers are part of the API")]

use kernwise::{Device, Index, Result, Sum, View, bf16, f16, kernel};
use kernwise_kernels::optim::{Optimizer, Param, Sgd};
use kernwise_kernels::{Norm, clip_grad_norm};
use kernwise_tests::{assert_refused, each_device};

use crate::axpy;

#[test]
fn a_slice_is_a_tensor_on_the_cpu() -> Result<()> {
    let (mut y, x) = (vec![1.0_f32; 70_001], vec![bf16::ONE; 70_000]);
    axpy::launch(&mut y[1..], &x, 2.0)?;
    axpy::launch(&mut y[..2], &Device::open("cpu")?.upload(&[f16::ONE; 2])?, 10.0)?;
    assert_eq!((&y[..3], y[70_000]), (&[11.0, 13.0, 3.0][..], 3.0));

    #[kernel]
    fn flag(is_odd: &mut bool, index: u64, wide: f64) -> f64 {
        *is_odd = index % 2 == 1;
        wide
    }
    let mut flags = [false; 3];
    assert_eq!(flag::reduce(Sum, &mut flags, Index, &[0.5; 3])?.read()?, 1.5);
    assert_eq!(flags, [false, true, false]);
    axpy::launch(&mut [0_f32; 0], &[f16::ONE; 0], 1.0)
}

#[test]
fn slices_go_in_lists_and_params() -> Result<()> {
    let mut grads = vec![vec![30.0_f32], vec![], vec![40.0]];
    assert_eq!(clip_grad_norm(&mut grads, f32::INFINITY, Norm::L2)?.read()?, 50.0);
    let mut all = [0.0_f32; 2];
    let (a, b) = all.split_at_mut(1);
    axpy::launch([&mut *a, &mut *b], [View::from(&grads[0]), View::from(&[f16::ONE])], 1.0)?;

    let [da, _, db] = &mut grads[..] else { unreachable!() };
    Optimizer::new(Sgd { lr: 1.0, ..Sgd::default() })
        .step([Param::new("a", a, &da[..]), Param::zeroing("b", b, db)])?;
    assert_eq!((all, grads.concat()), ([0.0, -39.0], vec![30.0, 0.0]));
    Ok(())
}

#[test]
fn only_the_cpu_shares_slices() {
    each_device(|device| {
        let mut y = device.zeros::<f32>(2)?;
        if device.name() == "cpu" {
            y.as_mut_slice()?[0] = 5.0;
            axpy::launch(&mut y, &[1.0_f32, 2.0], 1.0)?;
            assert_eq!(y.as_slice()?, [6.0, 2.0]);
            assert!(device.zeros::<f64>(0)?.as_slice()?.is_empty());
            assert_refused(y.wgpu_range(), &["not a wgpu device"]);
            assert_refused(y.cuda_ptr(), &["not a CUDA device"]);
        } else {
            assert_refused(axpy::launch(&mut y, &[1.0_f32, 2.0], 1.0), &["`x` is on cpu"]);
            assert_refused(y.as_slice(), &["`to_vec`"]);
        }
        Ok(())
    });
}

#[test]
fn raw_pointers_are_checked() -> Result<()> {
    let (cpu, mut memory) = (Device::open("cpu")?, [1.0_f32, 2.0, 3.0, 4.0]);
    let address = memory.as_mut_ptr() as u64;
    // SAFETY: the ranges that are launched on lie in `memory`, which nothing else uses meanwhile.
    let raw = |offset, len| unsafe { cpu.borrow_ptr::<f32>(address + offset, len) };
    axpy::launch(raw(0, 2)?, raw(8, 2)?, 10.0)?;
    assert_refused(axpy::launch(raw(0, 2)?, raw(4, 2)?, 10.0), &["overlap"]);
    assert_refused(raw(1, 1), &["multiple of 4"]);
    assert_refused(raw(0, usize::MAX), &["cannot be"]);
    // SAFETY: it is refused.
    assert_refused(unsafe { cpu.adopt_ptr::<f32>(address | 4, 1, ()) }, &["multiple of 16"]);
    assert_eq!(memory, [31.0, 42.0, 3.0, 4.0]);

    each_device(|device| {
        // SAFETY: it has no elements.
        let empty = unsafe { device.borrow_ptr::<f32>(0, 0) };
        assert_eq!(empty.is_err(), device.name().starts_with("wgpu"));
        Ok(())
    });
    Ok(())
}
