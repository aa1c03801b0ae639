//! State that a framework keeps, in memory of its own.

#![allow(unsafe_code, reason = "a store adopts memory by its address")]

use std::collections::HashMap;
use std::sync::{Arc, Mutex};

use kernwise::{Buffer, Device, Result, Storage};
use kernwise_kernels::optim::{
    Adagrad, AdamW, Optimizer, Param, Progress, Rule, ScheduleFreeAdamW,
};
use kernwise_kernels::optim::{StateRequest, StateStore, decode_moment, encode_moment};
use kernwise_tests::{assert_refused, assert_same, each_device, noise};

use crate::model::Model;

#[derive(Clone, Default)]
struct Framework(Arc<Mutex<Kept>>);

#[derive(Default)]
struct Kept {
    tensors: HashMap<String, Buffer<u8>>,
    progress: HashMap<String, Progress>,
}

impl StateStore for Framework {
    fn progress(&self, param: &str) -> Result<Progress> {
        Ok(self.0.lock().unwrap().progress.get(param).cloned().unwrap_or_default())
    }

    fn tensor<S: Storage>(&self, request: StateRequest) -> Result<Buffer<S>> {
        let (len, mut kept) = (request.shape.iter().product::<usize>(), self.0.lock().unwrap());
        let new = || request.device.zeros(len * size_of::<S>()).unwrap();
        let bytes =
            kept.tensors.entry(format!("{}.{}", request.param, request.key)).or_insert_with(new);
        let address = bytes.as_mut_slice()?.as_mut_ptr() as u64;
        // SAFETY: the owner keeps all the tensors, and one optimizer at a time uses them.
        unsafe { request.device.adopt_ptr(address, len, self.clone()) }
    }
}

#[test]
fn a_new_optimizer_goes_on_from_a_store_with_the_same_bits() -> Result<()> {
    fn check<R: Rule>(new: impl Fn() -> Optimizer<R>) -> Result<()> {
        let (cpu, framework) = (Device::open("cpu")?, Framework::default());
        let expected = Model::new(&cpu, 100)?.train(&mut new(), 0..9)?;
        let mut model = Model::new(&cpu, 100)?;
        for steps in [0..2, 2..3, 3..9] {
            let mut optimizer = new().state_store(framework.clone());
            model.train(&mut optimizer, steps)?;
            let progress = optimizer.progress()?.into_iter().map(|(name, it)| (name.into(), it));
            framework.0.lock().unwrap().progress.extend(progress);
        }
        assert_same(&model.weights()?, &expected);
        Ok(())
    }

    check(|| Optimizer::new(AdamW::default()))?;
    check(|| Optimizer::new(AdamW::default()).compact(1))?;
    check(|| Optimizer::new(AdamW::default()).quantized(1))?;
    check(|| Optimizer::new(Adagrad { initial_accumulator_value: 0.5, ..Adagrad::default() }))?;
    check(|| Optimizer::new(ScheduleFreeAdamW::default()))
}

#[test]
fn a_tensor_of_the_wrong_length_changes_nothing() {
    struct Short;

    impl StateStore for Short {
        fn progress(&self, _: &str) -> Result<Progress> {
            Ok(Progress::default())
        }

        fn tensor<S: Storage>(&self, request: StateRequest) -> Result<Buffer<S>> {
            request.device.zeros(1)
        }
    }

    each_device(|device| {
        let (mut w, dw) = (device.zeros::<f32>(2)?, device.upload(&[1.0_f32; 2])?);
        let mut optimizer = Optimizer::new(AdamW::default()).state_store(Short);
        assert_refused(
            optimizer.step([Param::new("w", &mut w, &dw)]),
            &["`exp_avg` of `w`", "give 2"],
        );
        assert!(optimizer.progress()?.is_empty() && w.to_vec()? == [0.0; 2]);
        Ok(())
    });
}

#[test]
fn moments_go_to_8_bits_and_back() {
    each_device(|device| {
        let values = Vec::from_iter(noise(40, 1).into_iter().map(|it| it + it.signum()));
        let (mut codes, mut scales) = (device.zeros::<u8>(40)?, device.zeros::<u8>(3)?);
        let (signed, mut found) = (device.upload(&values)?, device.zeros::<f32>(40)?);
        encode_moment::<AdamW>("exp_avg", &mut codes, &mut scales, &signed)?;
        decode_moment(&mut found, &codes, &scales)?;
        assert!(found.to_vec()?.iter().zip(&values).all(|(a, b)| (a / b - 1.0).abs() < 0.04));

        assert_refused(
            encode_moment::<AdamW>("exp_avg_sq", &mut codes, &mut scales, &signed),
            &["negative"],
        );
        assert_refused(
            encode_moment::<AdamW>("sum", &mut codes, &mut scales, &signed),
            &["no `sum`"],
        );
        assert_refused(decode_moment(found.slice_mut(1..)?, &codes, &scales), &["39 values"]);
        Ok(())
    });
}
