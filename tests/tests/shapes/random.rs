//! Random shapes, strides and storage types, against ndarray.

use fastrand::Rng;
use kernwise::{
    Buffer, Device, Error, Float, Holds, Index, Max, Result, Shaped, ShapedMut, Sum, Unused, bf16,
    f16, kernel,
};
use kernwise_tests::{each_device, is_wgpu};
use ndarray::{ArrayD, ArrayViewMutD, Axis, Slice, Zip};

/// A storage type. The tests' values are small whole numbers, which all of them hold.
trait Element<F>: Holds<F> {
    fn new(value: f64) -> Self;
    fn get(self) -> f64;
}

macro_rules! elements {
    ($($ty:ty as $float:ty: $new:expr),*) => {$(
        impl Element<$float> for $ty {
            fn new(value: f64) -> Self {
                $new(value)
            }

            fn get(self) -> f64 {
                self.into()
            }
        }
    )*};
}

elements!(f64 as f64: |it| it, f32 as f32: |it| it as f32, f16 as f32: f16::from_f64, bf16 as f32: bf16::from_f64);

/// A larger array, and how to cut a view of the wanted shape out of it.
struct Tensor<S> {
    buffer: Buffer<S>,
    expected: ArrayD<f64>,
    /// For each of the larger array's axes.
    cuts: Vec<(std::ops::Range<usize>, isize)>,
    order: Vec<usize>,
}

/// Makes a tensor's cuts in a `Shaped` or a `ShapedMut`, which share no trait.
macro_rules! cut {
    ($tensor:expr, $whole:expr) => {{
        let mut view = $whole;
        for (axis, (range, step)) in $tensor.cuts.iter().enumerate() {
            view = view.narrow(axis, range.clone())?.step(axis, *step)?;
        }
        view.permute(&$tensor.order)
    }};
}

impl<S> Tensor<S> {
    fn random<F>(device: &Device, random: &mut Rng, shape: &[usize]) -> Result<Self>
    where
        S: Element<F>,
    {
        let mut order = Vec::from_iter(0..shape.len());
        // Many are left plain, or cut only at whole packs, for the paths that need that.
        let wildness = random.u8(..4);
        if wildness == 3 {
            random.shuffle(&mut order);
        }
        let mut cuts = vec![(0..0, 1); shape.len()];
        for (&axis, &len) in order.iter().zip(shape) {
            let step: isize =
                if wildness >= 2 { random.choice([1, 1, 1, 2, -1, -3]).unwrap() } else { 1 };
            let start = [0, 8 * usize::from(axis + 1 == shape.len()), random.usize(..3)]
                [wildness.min(2) as usize];
            cuts[axis] = (start..start + len * step.unsigned_abs(), step);
        }
        let whole = Vec::from_iter(cuts.iter().map(|(range, _)| range.end + range.start));
        let expected = ArrayD::from_shape_simple_fn(whole, || f64::from(random.i8(-4..5)));
        let buffer = device.upload(&Vec::from_iter(expected.iter().map(|&it| S::new(it))))?;
        Ok(Self { buffer, expected, cuts, order })
    }

    fn array(&mut self) -> ArrayViewMutD<'_, f64> {
        let mut view = self.expected.view_mut();
        for (axis, (range, step)) in self.cuts.iter().enumerate() {
            view.slice_axis_inplace(Axis(axis), Slice::from(range.clone()).step_by(*step));
        }
        view.permuted_axes(self.order.clone())
    }

    fn input<F>(&self) -> Result<Shaped<'_, F>>
    where
        S: Element<F>,
    {
        cut!(self, self.buffer.shaped(self.expected.shape())?)
    }

    fn output<F>(&mut self) -> Result<ShapedMut<'_, F>>
    where
        S: Element<F>,
    {
        cut!(self, self.buffer.shaped_mut(self.expected.shape())?)
    }

    /// That includes the elements outside the view.
    fn check<F>(&self) -> Result<()>
    where
        S: Element<F>,
    {
        let found = self.buffer.to_vec()?.into_iter().map(S::get);
        assert!(found.eq(self.expected.iter().map(|&it| S::new(it).get())));
        Ok(())
    }
}

fn shape(random: &mut Rng) -> Vec<usize> {
    let (rank, mut room) = (random.usize(..=6), 6000);
    let mut shape = Vec::from_iter((0..rank).map(|_| {
        let lens = [1, 2, 3, 5, 8, 16, 33, 40, 264, 1100].into_iter().filter(|&len| len <= room);
        let len = random.choice(Vec::from_iter(lens.take(12 - rank))).unwrap();
        room /= len;
        if random.u8(..50) == 0 { 0 } else { len }
    }));
    shape.reverse();
    shape
}

/// A shape that broadcasts to `whole`.
fn part(random: &mut Rng, whole: &[usize]) -> Vec<usize> {
    let skipped = if random.bool() { 0 } else { random.usize(..=whole.len()) };
    whole[skipped..].iter().map(|&len| if random.u8(..3) == 0 { 1 } else { len }).collect()
}

fn reduced_to(
    shape: &[usize],
    mut values: ArrayD<f64>,
    identity: f64,
    combine: fn(f64, f64) -> f64,
) -> ArrayD<f64> {
    while values.ndim() > shape.len() {
        values = values.fold_axis(Axis(0), identity, |&a, &b| combine(a, b));
    }
    for axis in (0..shape.len()).filter(|&axis| shape[axis] == 1).map(Axis) {
        values = values.fold_axis(axis, identity, |&a, &b| combine(a, b)).insert_axis(axis);
    }
    values
}

#[kernel]
fn mix<F: Float>(y: &mut F, a: F, b: F, index: u32) -> F {
    *y += a * b + F::from_u32(index % 3);
    a - b
}

#[kernel(grad)]
fn affine<F: Float>(x: F, gain: F, bias: F, offset: F) -> F {
    x * gain + bias + offset
}

/// `Y` is what outputs are stored as.
fn check<F: Float, Y: Element<F>, X: Element<F>>(device: &Device, seed: u64) -> Result<()> {
    let random = &mut Rng::with_seed(seed);
    let whole = shape(random);
    let [a_shape, b_shape, out_shape] = [(); 3].map(|()| part(random, &whole));
    println!("seed {seed}: {whole:?} from {a_shape:?} and {b_shape:?}, to {out_shape:?}");
    let mut y = Tensor::<Y>::random(device, random, &whole)?;
    let (mut a, mut b) = (
        Tensor::<X>::random(device, random, &a_shape)?,
        Tensor::<Y>::random(device, random, &b_shape)?,
    );
    let [a_all, b_all] = [a.array().view(), b.array().view()]
        .map(|it| it.broadcast(whole.clone()).unwrap().to_owned());
    let mut out = Tensor::<Y>::random(device, random, &out_shape)?;

    if seed % 4 == 3 {
        let mut da = Tensor::<X>::random(device, random, &a_shape)?;
        let mut db = Tensor::<Y>::random(device, random, &b_shape)?;
        affine::backward(
            da.output()?,
            db.output()?,
            out.output()?,
            Unused,
            a.input()?,
            b.input()?,
            F::ONE,
            y.input()?,
            y.input()?,
        )?;
        let upstream = y.array().to_owned();
        da.array().assign(&reduced_to(&a_shape, &upstream * &b_all, 0.0, |a, b| a + b));
        db.array().assign(&reduced_to(&b_shape, &upstream * &a_all, 0.0, |a, b| a + b));
        out.array().assign(&reduced_to(&out_shape, upstream, 0.0, |a, b| a + b));
        return da.check().and(db.check()).and(out.check());
    }

    let (args, results) = ((y.output()?, a.input()?, b.input()?), &a_all - &b_all);
    match seed % 4 {
        0 => {
            let mapped = mix::map::<F, Y>(args.0, args.1, args.2, Index)?.to_vec()?;
            assert!(mapped.into_iter().map(Y::get).eq(results.iter().copied()));
        }
        1 => {
            mix::reduce_into(out.output()?, Sum, args.0, args.1, args.2, Index)?;
            out.array().assign(&reduced_to(&out_shape, results, 0.0, |a, b| a + b));
        }
        _ if random.bool() => {
            mix::reduce_into(out.output()?, Max, args.0, args.1, args.2, Index)?;
            out.array().assign(&reduced_to(&out_shape, results, f64::NEG_INFINITY, f64::max));
        }
        _ => assert_eq!(
            mix::reduce(Sum, args.0, args.1, args.2, Index)?.read()?.to_f64(),
            results.sum()
        ),
    }
    let indices = ArrayD::from_shape_vec(whole, Vec::from_iter(0..a_all.len() as u32)).unwrap();
    Zip::from(y.array())
        .and(&a_all)
        .and(&b_all)
        .and(&indices)
        .for_each(|y, &a, &b, &at| _ = mix(y, a, b, at));
    y.check().and(out.check())
}

/// Nearly every case is another program for a GPU to compile. `KERNWISE_SHAPES` sets their number.
fn check_all<F: Float, Y: Element<F>, X: Element<F>>(first: u64) {
    each_device(|device| {
        let usual = if device.name() == "cpu" { 400 } else { 16 };
        let count = std::env::var("KERNWISE_SHAPES").map_or(usual, |it| it.parse().unwrap());
        if is_wgpu(device) && size_of::<F>() == 8 {
            return Ok(());
        }
        let is_limited = device.name() == "wgpu-limited";
        let is_above_binding = |error: &Error| is_limited && error.to_string().contains("binding");
        let results = (first..first + count).map(|seed| check::<F, Y, X>(device, seed));
        let done = results.filter(|result| !result.as_ref().is_err_and(is_above_binding));
        assert!(done.collect::<Result<Vec<()>>>()?.len() as u64 > count / 2);
        Ok(())
    });
}

#[test]
fn stored_as_f32() {
    check_all::<f32, f32, f32>(0);
}

#[test]
fn stored_as_f16_and_f32() {
    check_all::<f32, f16, f32>(10_000);
}

#[test]
fn stored_as_bf16_and_f16() {
    check_all::<f32, bf16, f16>(20_000);
}

#[test]
fn stored_as_f64() {
    check_all::<f64, f64, f64>(30_000);
}
