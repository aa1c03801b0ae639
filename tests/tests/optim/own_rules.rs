//! What a user's rule can see and keep, and state by name.

#[allow(dead_code, reason = "its `main` runs as a doctest")]
#[path = "../../../kernels/examples/prodigy.rs"]
mod prodigy;

use kernwise::{Buffer, Device, Result, bf16, kernel};
use kernwise_kernels::optim::{AdamW, Context, Optimizer, Param, Rule, Sgd, Update, fuse};
use kernwise_tests::{assert_refused, assert_same, each_device, noise, relative_error};

use crate::model::widened;
use crate::shaped::recorded;

#[test]
fn the_example_of_prodigy_follows_its_authors() {
    #[kernel]
    fn slope(w: f32, target: f32) -> f32 {
        w - target
    }
    each_device(|device| {
        let all = recorded::<f32>("weights");
        let targets = [device.upload(&all[..60])?, device.upload(&all[60..])?];
        let mut w = [device.zeros::<f32>(60)?, device.zeros(all.len() - 60)?];
        let mut optimizer = Optimizer::new(prodigy::Prodigy { lr: 1.0 });
        for _ in 0..50 {
            let [first, mut second]: [Buffer<f32>; 2] =
                [0, 1].map(|at| slope::map(&w[at], &targets[at]).unwrap());
            // The two are in different launches, and their sums must still meet.
            let [a, b] = &mut w;
            optimizer.step([Param::new("a", a, &first), Param::writable("b", b, &mut second)])?;
        }
        let found = [w[0].to_vec()?, w[1].to_vec()?, optimizer.state("b", "d")?.to_vec()?].concat();
        assert!(relative_error(&found, &recorded("prodigy")) < 1e-3);
        Ok(())
    });
}

/// Its loop and its assertion must not keep it from being quantized.
#[kernel]
fn observe(
    w: &mut f32,
    g: f32,
    any: &mut f32,
    exact: &mut f32,
    _: f32,
    context: Context,
) -> [f32; 4] {
    assert!(context.rank > 0);
    (*any, *exact) = (g, g);
    *w = 0.0;
    while *w < context.len as f32 {
        *w += 1.0;
    }
    [g, 1.0, 0.0, 2.0 * g]
}

#[kernel]
fn note(axes: &mut f32, sum: &mut f32, total: &mut f32, _: f32, context: Context) {
    *axes = context.shape.iter().fold(context.rank, |digits, len| 10 * digits + len) as f32;
    (*sum, *total) = (*sum + context.sums[3], context.totals[1]);
}

#[derive(Clone)]
struct Observer;

impl Rule for Observer {
    const NAME: &str = "Observer";
    const UPDATE: Update<f32> =
        fuse!(observe(any, exact: Exact; f32) -> [f32; 4], then note(axes, sum, total));
    type Settings = f32;

    fn settings(&self) -> Result<f32> {
        Ok(0.0)
    }
}

#[test]
fn a_rule_sees_its_shape_and_sums_and_keeps_a_moment_exact() {
    each_device(|device| {
        let grads = Vec::from_iter((0..48).map(|at| if at < 16 { at as f32 - 7.0 } else { 257.0 }));
        let (g, mut w) =
            (device.upload(&grads)?, [(); 3].map(|()| device.zeros::<bf16>(48).unwrap()));
        let new =
            || Optimizer::new(Observer).group_with(|name| name == "other", |_| Sgd::default());
        let modes = [new().quantized(1), new().compact(1)];
        for mut optimizer in modes.into_iter().take(if device.name() == "cpu" { 2 } else { 1 }) {
            for has_flat in [true, false] {
                let [shaped, flat, other] = &mut w;
                let params = [
                    Param::new("shaped", shaped, &g).shaped(&[2, 3, 1, 4, 2]),
                    Param::new("other", other, &g),
                    Param::new("flat", flat.slice_mut(..5)?, g.slice(..5)?),
                ];
                optimizer.step(params.into_iter().take(2 + usize::from(has_flat)))?;
            }
            let read = |name, key| optimizer.state(name, key)?.to_vec();
            assert_eq!(
                optimizer.state_names("flat").unwrap(),
                ["any", "exact", "axes", "sum", "total"]
            );
            assert_eq!(w[0].to_vec()?, [bf16::from_f32(48.0); 48]);
            let scalars = |name| ["axes", "sum", "total"].map(|key| read(name, key).unwrap()[0]);
            assert_eq!(scalars("shaped"), [52_318.0, 4.0 * grads.iter().sum::<f32>(), 48.0]);
            assert_eq!(scalars("flat"), [15_111.0, -50.0, 53.0]);
            assert_same(&read("shaped", "exact")?, &grads);
            let any = read("shaped", "any")?;
            assert!(
                any != grads
                    && any.iter().zip(&grads).all(|(a, b)| (a - b).abs() <= b.abs() / 15.0)
            );
        }
        Ok(())
    });
}

#[test]
fn norms_last_until_the_scalars_are_updated_in_every_list() -> Result<()> {
    #[kernel]
    fn stay(_: &mut f32, g: f32, _: f32, _: Context) -> f32 {
        g
    }

    #[kernel]
    fn track(norm: &mut f32, _: f32, context: Context) {
        *norm = context.result_norm;
    }

    #[derive(Clone)]
    struct Tracker;

    impl Rule for Tracker {
        const NAME: &str = "Tracker";
        const UPDATE: Update<f32> = fuse!(stay(; f32) -> f32, then track(norm));
        type Settings = f32;

        fn settings(&self) -> Result<f32> {
            Ok(0.0)
        }
    }

    let mut optimizer = Optimizer::new(Tracker);
    optimizer.step([
        Param::new("a", &mut [0.0_f32], &[3.0_f32]),
        Param::new("b", &mut [bf16::ONE], &[4.0_f32]),
    ])?;
    assert_eq!(
        ["a", "b"].map(|name| optimizer.state(name, "norm").unwrap().to_vec().unwrap()),
        [[3.0], [4.0]]
    );
    Ok(())
}

#[test]
fn state_that_is_copied_by_name_resumes_a_run() {
    each_device(|device| {
        let new = || Optimizer::new(Sgd { momentum: 0.9, dampening: 0.5, ..Sgd::default() });
        let (mut first, mut second, g) = (new(), new(), device.upload(&noise(40, 1))?);
        let [mut a, mut b] = [(); 2].map(|()| device.zeros::<f32>(40).unwrap());
        first.step([Param::new("w", &mut a, &g)])?;
        second.bind([Param::new("w", &mut b, &g)])?;
        second.set_state(
            "w",
            "momentum_buffer",
            &first.state("w", "momentum_buffer")?.to_vec()?,
        )?;
        second.set_step_count("w", first.step_count("w")?)?;
        b.write(&a.to_vec()?)?;
        first.step([Param::new("w", &mut a, &g)])?;
        second.step([Param::new("w", &mut b, &g)])?;
        assert_same(&b.to_vec()?, &a.to_vec()?);
        assert_eq!(second.step_count("w")?, 2);
        Ok(())
    });
}

#[test]
fn narrow_state_takes_the_nearest_values_and_mistakes_are_named() -> Result<()> {
    let (cpu, values) = (Device::open("cpu")?, noise(40, 1));
    let new = || Optimizer::new(AdamW::default());
    for (mut optimizer, tolerance) in [(new().compact(1), 0.003), (new().quantized(1), 0.02)] {
        assert_refused(optimizer.state("w", "exp_avg"), &["no parameter `w`"]);
        optimizer.bind([Param::new("w", &mut cpu.zeros::<f32>(40)?, &values)])?;
        optimizer.set_state("w", "exp_avg", &values)?;
        if tolerance > 0.01 {
            assert_refused(optimizer.set_state("w", "exp_avg_sq", &values), &["negative square"]);
        }
        assert_refused(optimizer.set_state("w", "exp_avg", &[0.0_f32]), &["40 values, not 1"]);
        assert_refused(optimizer.state("w", "max_exp_avg_sq"), &["[\"exp_avg\", \"exp_avg_sq\"]"]);
        assert!(
            relative_error(&optimizer.state("w", "exp_avg")?.to_vec()?, &widened(&values))
                < tolerance
        );
    }
    Ok(())
}
