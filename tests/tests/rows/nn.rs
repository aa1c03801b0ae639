//! The built-in layers, against PyTorch in `f64` as `fixtures/nn.py` has recorded it.

use kernwise::{Buffer, Device, Index, Result, Shaped, Unused, bf16, kernel};
use kernwise_kernels::nn;
use kernwise_kernels::random::Key;
use kernwise_tests::{
    assert_close, assert_same, each_device, each_real_device, is_software, on_device,
};
use safetensors::SafeTensors;

const ROWS: usize = 5;
const EPS: f32 = 1e-5;
const SCALE: f32 = 0.25;
const IGNORED: u32 = 99;

/// A recorded tensor's shape and values.
fn recorded(name: &str) -> Option<(Vec<usize>, Vec<f64>)> {
    let file = SafeTensors::deserialize(include_bytes!("../../fixtures/nn.safetensors")).unwrap();
    let tensor = file.tensor(name).ok()?;
    Some((tensor.shape().into(), bytemuck::pod_collect_to_vec(tensor.data())))
}

/// A tensor and its shape.
struct Matrix(Buffer<f32>, Vec<usize>);

impl Matrix {
    fn get(&self) -> Shaped<'_, f32> {
        self.0.shaped(&self.1).unwrap()
    }
}

/// The inputs with rows of one length.
struct Inputs<'a>(&'a Device, usize);

impl Inputs<'_> {
    fn floats(&self, name: &str) -> Matrix {
        let (shape, values) = recorded(&format!("{} {name}", self.1)).unwrap();
        Matrix(self.0.upload(&Vec::from_iter(values.iter().map(|&it| it as f32))).unwrap(), shape)
    }

    fn integers(&self, name: &str) -> Buffer<u32> {
        let values = recorded(&format!("{} {name}", self.1)).unwrap().1;
        self.0.upload(&Vec::from_iter(values.iter().map(|&it| it as u32))).unwrap()
    }
}

/// Has `run` write a layer's outputs and then its gradients, and compares each row of each.
fn check<const N: usize>(layer: &str, run: impl Fn(&Inputs, &mut [Buffer<f32>; N]) -> Result<()>) {
    each_device(|device| {
        let lengths: &[_] = match device.name() {
            "wgpu-limited" => &[],
            name if name == "nvrtc" || is_software(device) || layer.starts_with("rope") => &[40],
            _ => &[1, 40],
        };
        for &len in lengths {
            let expected: [_; N] =
                std::array::from_fn(|at| recorded(&format!("{len} {layer} {at}")).unwrap());
            let mut found =
                expected.each_ref().map(|it| device.upload(&vec![9.0; it.1.len()]).unwrap());
            run(&Inputs(device, len), &mut found)?;
            for (at, (found, (shape, expected))) in found.iter().zip(&expected).enumerate() {
                let row = if let [ROWS, row] | [row @ 40] = shape[..] { row } else { 1 };
                for (found, expected) in found.to_vec()?.chunks(row).zip(expected.chunks(row)) {
                    let size = expected
                        .iter()
                        .filter(|it| it.is_finite())
                        .fold(0.1, |a: f64, b| a.max(b.abs()));
                    let is_near = |(&a, &b): (&f32, &f64)| {
                        f64::from(a) == b || (f64::from(a) - b).abs() < 5e-5 * size
                    };
                    assert!(
                        found.iter().zip(expected).all(is_near),
                        "tensor {at}, rows of {len}:\n{found:?}\n{expected:?}"
                    );
                }
            }
        }
        Ok(())
    });
}

#[test]
fn rms_norm() {
    check("rms_norm", |inputs, [y, dx, dw]| {
        let [x, w, dy] = ["x", "weight", "dy"].map(|it| inputs.floats(it));
        nn::rms_norm::launch(y.shaped_mut(&x.1)?, x.get(), w.get(), EPS)?;
        nn::rms_norm::backward(dx, dw, Unused, x.get(), w.get(), EPS, dy.get())
    });
}

#[test]
fn add_rms_norm() {
    check("add_rms_norm", |inputs, [y, sum, dx, dr, dw]| {
        let [x, r, w, dy, dz] = ["x", "other", "weight", "dy", "dz"].map(|it| inputs.floats(it));
        nn::add_rms_norm::launch(
            y.shaped_mut(&x.1)?,
            sum.shaped_mut(&x.1)?,
            x.get(),
            r.get(),
            w.get(),
            EPS,
        )?;
        nn::add_rms_norm::backward(
            dx,
            dr,
            dw,
            Unused,
            x.get(),
            r.get(),
            w.get(),
            EPS,
            dy.get(),
            dz.get(),
        )
    });
}

#[test]
fn layer_norm() {
    check("layer_norm", |inputs, [y, dx, dw, db]| {
        let [x, w, b, dy] = ["x", "weight", "bias", "dy"].map(|it| inputs.floats(it));
        nn::layer_norm::launch(y.shaped_mut(&x.1)?, x.get(), w.get(), b.get(), EPS)?;
        nn::layer_norm::backward(dx, dw, db, Unused, x.get(), w.get(), b.get(), EPS, dy.get())
    });
}

#[test]
fn softmax_and_log_softmax() {
    check("softmax", |inputs, [y, dx]| {
        let [x, dy] = ["logits", "dy"].map(|it| inputs.floats(it));
        nn::softmax::launch(y.shaped_mut(&x.1)?, x.get())?;
        nn::softmax::backward(dx, x.get(), dy.get())
    });
    check("log_softmax", |inputs, [y, dx]| {
        let [x, dy] = ["logits", "dy"].map(|it| inputs.floats(it));
        nn::log_softmax::launch(y.shaped_mut(&x.1)?, x.get())?;
        nn::log_softmax::backward(dx, x.get(), dy.get())
    });
}

#[test]
fn masked_and_causal_softmax() {
    check("masked_softmax", |inputs, [y, dx, dmask]| {
        let [x, mask, dy] = ["plain", "mask", "dy"].map(|it| inputs.floats(it));
        nn::masked_softmax::launch(y.shaped_mut(&x.1)?, x.get(), mask.get(), SCALE)?;
        nn::masked_softmax::backward(dx, dmask, Unused, x.get(), mask.get(), SCALE, dy.get())
    });
    check("causal_softmax", |inputs, [y, dx]| {
        let ([x, dy], last) = (["x", "dy"].map(|it| inputs.floats(it)), inputs.integers("last"));
        nn::causal_softmax::launch(y.shaped_mut(&x.1)?, x.get(), &last, SCALE)?;
        nn::causal_softmax::backward(dx, Unused, x.get(), &last, SCALE, dy.get())
    });
}

#[test]
fn cross_entropy() {
    for (layer, logits, labels, smoothing) in
        [("cross_entropy", "logits", "label", 0.0), ("smoothed", "x", "class", 0.125)]
    {
        check(layer, |inputs, [losses, dx]| {
            let ([x, dy], labels) =
                ([logits, "dy"].map(|it| inputs.floats(it)), inputs.integers(labels));
            let dy = dy.0.view().strided(&[ROWS], &[x.1[1] as isize])?;
            nn::cross_entropy::map_into(losses, x.get(), &labels, IGNORED, smoothing)?;
            nn::cross_entropy::backward(dx, Unused, x.get(), &labels, IGNORED, smoothing, dy)
        });
    }
}

#[test]
fn rope_in_both_layouts() {
    check("rope", |inputs, [y, dx, dcos, dsin]| {
        let [x, cos, sin, dy] = ["plain", "cos", "sin", "dy"].map(|it| inputs.floats(it));
        nn::rope::launch(y.shaped_mut(&x.1)?, x.get(), cos.get(), sin.get())?;
        nn::rope::backward(dx, dcos, dsin, x.get(), cos.get(), sin.get(), dy.get())
    });
    check("rope_interleaved", |inputs, [y, dx, dcos, dsin]| {
        let [x, cos, sin, dy] = ["plain", "cos", "sin", "dy"].map(|it| inputs.floats(it));
        nn::rope_interleaved::launch(y.shaped_mut(&x.1)?, x.get(), cos.get(), sin.get())?;
        nn::rope_interleaved::backward(dx, dcos, dsin, x.get(), cos.get(), sin.get(), dy.get())
    });
}

#[test]
fn gated_units() {
    check("swiglu", |inputs, [y, dgate, dup]| {
        let [gate, up, dy] = ["x", "other", "dy"].map(|it| inputs.floats(it).0);
        nn::swiglu::map_into(y, &gate, &up)?;
        nn::swiglu::backward(dgate, dup, &gate, &up, &dy)
    });
    check("geglu", |inputs, [y, dgate, dup]| {
        let [gate, up, dy] = ["x", "other", "dy"].map(|it| inputs.floats(it).0);
        nn::geglu::map_into(y, &gate, &up)?;
        nn::geglu::backward(dgate, dup, &gate, &up, &dy)
    });
}

#[test]
fn a_label_beyond_the_row_gives_nan() {
    each_real_device(|device| {
        let (x, labels) =
            (device.upload(&[0.0_f32; 4 * 40])?, device.upload(&[39, 40, u32::MAX, IGNORED])?);
        let (x, mut dx) = (x.shaped(&[4, 40])?, device.zeros::<f32>(4 * 40)?);
        let losses = nn::cross_entropy::map::<_, f32>(&x, &labels, IGNORED, 0.0)?.to_vec()?;
        assert_close(losses[0], 40_f64.ln(), 1e-6);
        assert_same(&losses[1..], &[f32::NAN, f32::NAN, 0.0]);
        nn::cross_entropy::backward(&mut dx, Unused, &x, &labels, IGNORED, 0.0, 1.0)?;
        let is_spoilt =
            Vec::from_iter(dx.to_vec()?.chunks(40).map(|row| row.iter().any(|it| it.is_nan())));
        assert_eq!(is_spoilt, [false, true, true, false]);
        Ok(())
    });
}

#[test]
fn dropout_drops_the_same_elements_of_the_gradient() {
    each_device(|device| {
        let (x, key) = (device.upload(&[3.0_f32; 10_000])?, Key::new(1, 2));
        let mut dx = device.zeros::<f32>(x.len())?;
        let y = nn::dropout::map::<_, f32>(&x, key, Index, 0.25)?.to_vec()?;
        nn::dropout::backward(&mut dx, Unused, &x, key, Index, 0.25, 3.0)?;
        for (y, dx) in y.iter().zip(dx.to_vec()?) {
            assert!([0.0, 4.0].iter().any(|it| (y - it).abs() < 1e-6 && (dx - it).abs() < 1e-6));
        }
        assert!((2350..2650).contains(&y.iter().filter(|&&it| it == 0.0).count()));
        Ok(())
    });
}

#[test]
fn argmax_takes_the_first_of_a_tie_and_any_nan() {
    each_device(|device| {
        let mut rows = [[1.0_f32; 300], [f32::NEG_INFINITY; 300], [1.0; 300]];
        (rows[0][77], rows[0][200], rows[2][5]) = (2.0, 2.0, f32::INFINITY);
        (rows[2][130], rows[2][299]) = (f32::NAN, f32::NAN);
        let x = device.upload(rows.as_flattened())?;
        assert_eq!(nn::argmax::map::<f32, u32>(x.shaped(&[3, 300])?)?.to_vec()?, [77, 0, 130]);
        Ok(())
    });
}

#[test]
fn logits_may_pass_two_to_the_31() {
    const SHAPE: [usize; 2] = [43_000, 50_257];

    /// Each row has one logit of 8, at the position that is its own number.
    #[kernel]
    fn peaks(index: u64) -> f32 {
        if index % SHAPE[1] as u64 == index / SHAPE[1] as u64 { 8.0 } else { 0.0 }
    }
    on_device("cuda:0", |device| {
        let [mut x, mut dx] = [(); 2].map(|()| device.zeros::<bf16>(SHAPE[0] * SHAPE[1]).unwrap());
        peaks::map_into(&mut x, Index)?;
        let sum = 8_f64.exp() + (SHAPE[1] - 1) as f64;
        let losses = nn::cross_entropy::map::<_, f32>(x.shaped(&SHAPE)?, Index, u32::MAX, 0.0)?;
        losses.to_vec()?.into_iter().for_each(|loss| assert_close(loss, sum.ln() - 8.0, 1e-5));
        nn::cross_entropy::backward(&mut dx, Unused, x.shaped(&SHAPE)?, Index, u32::MAX, 0.0, 1.0)?;
        let peak = (SHAPE[0] - 1) * (SHAPE[1] + 1);
        let slopes =
            kernwise_kernels::math::cast::map::<f32, f32>(dx.slice(peak..peak + 2)?)?.to_vec()?;
        assert_close(slopes[0], 8_f64.exp() / sum - 1.0, 1e-2);
        assert_close(slopes[1], 1.0 / sum, 1e-2);
        Ok(())
    });
}
