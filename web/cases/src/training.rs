//! Optimizer steps, and checkpoints as bytes.

use kernwise::{Buffer, Device, Result};
use kernwise_kernels::optim::{
    Adafactor, AdamW, Optimizer, Param, Rule, ScheduleFreeAdamW, SkipReason,
};
use wasm_bindgen::prelude::*;

use crate::{Outcome, assert_near, noise, open, recorded};

/// As in `tests/fixtures/shaped.py`.
const RECORDED: &[u8] = include_bytes!("../../../tests/fixtures/shaped.safetensors");
const SHAPES: [&[usize]; 7] = [&[6, 10], &[9, 4], &[6, 10], &[1, 5], &[7], &[2, 3, 4], &[]];
const NAMES: [&str; 7] = ["a", "b", "rare", "d", "e", "f", "g"];

fn split(device: &Device, mut all: &[f32]) -> Result<Vec<Buffer<f32>>> {
    SHAPES
        .iter()
        .map(|shape| device.upload(all.split_off(..shape.iter().product()).unwrap()))
        .collect()
}

async fn replay(device: &Device, rule: impl Rule, case: &str) -> Outcome {
    let (start, mut optimizer) =
        (recorded::<f32>(RECORDED, "weights"), Optimizer::new(rule).clip_norm(3.0));
    let mut weights = split(device, &start)?;
    for (step, grads) in recorded::<f32>(RECORDED, "grads").chunks(start.len()).enumerate() {
        if step == 30 {
            optimizer.skip_next_step();
        }
        let grads = split(device, grads)?;
        let params =
            weights.iter_mut().enumerate().filter(|(at, _)| NAMES[*at] != "rare" || step % 3 != 1);
        optimizer
            .step(params.map(|(at, w)| Param::new(NAMES[at], w, &grads[at]).shaped(SHAPES[at])))?;
    }
    let mut found = Vec::new();
    for tensor in weights {
        found.extend(tensor.to_vec_async().await?);
    }
    assert_near(&found, &recorded::<f64>(RECORDED, case), 2e-6);
    Ok(())
}

#[wasm_bindgen]
pub async fn case_rules_follow_pytorch(device: &str) -> Outcome {
    let device = open(device).await?;
    replay(&device, Adafactor::default(), "adafactor").await?;
    let rule = ScheduleFreeAdamW {
        lr: 0.02,
        betas: (0.8, 0.95),
        weight_decay: 0.1,
        warmup_steps: 5,
        ..Default::default()
    };
    replay(&device, rule, "schedule-free").await
}

#[wasm_bindgen]
pub async fn case_a_guarded_quantized_run_resumes_from_bytes(device: &str) -> Outcome {
    let (device, grads) = (open(device).await?, noise(100, 1));
    let new = || {
        Optimizer::new(AdamW { lr: 1.0, eps: 0.0, ..AdamW::default() })
            .quantized(1)
            .skip_non_finite()
    };
    let (mut first, mut second, mut w, g) =
        (new(), new(), device.zeros::<f32>(100)?, device.upload(&grads)?);
    let skipped = first.step([Param::new("w", &mut w, &device.upload(&[f32::NAN; 100])?)])?;
    assert_eq!(skipped.report_async().await?.skipped, Some(SkipReason::NonFinite));
    first.step([Param::new("w", &mut w, &g)])?;
    // Adam's first step is the gradient's sign.
    assert_near(&w.to_vec_async().await?, &Vec::from_iter(grads.iter().map(|g| -g.signum())), 1e-5);

    second.load_bytes(&first.to_bytes_async().await?)?;
    let mut copy = w.copy_to(&device)?;
    first.step([Param::new("w", &mut w, &g)])?;
    second.step([Param::new("w", &mut copy, &g)])?;
    assert_eq!(w.to_vec_async().await?, copy.to_vec_async().await?);
    Ok(())
}
