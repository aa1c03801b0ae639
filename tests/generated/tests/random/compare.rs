//! Launches a random kernel on random and special inputs, and compares it with its plain function.

use fastrand::Rng;
use kernwise::{Device, PerTensor, Result, Value};

/// An exact float, an inexact one, and two integers.
#[kernwise::kernel]
pub type Outcome = (f32, f32, i32, u32);

pub type Function = fn(f32, f32, f32, i32, i32, u32, u32, bool, usize) -> Outcome;
pub type Inputs = (f32, f32, f32, i32, i32, u32, u32, bool, usize);

pub struct Columns(
    pub [PerTensor<f32>; 3],
    pub [PerTensor<i32>; 2],
    pub [PerTensor<u32>; 2],
    pub PerTensor<bool>,
    pub PerTensor<usize>,
);

pub struct Case {
    pub name: &'static str,
    pub may_be_wide: bool,
    pub rust: Function,
    pub launch: fn(&mut PerTensor<Outcome>, &Columns) -> Result<()>,
}

macro_rules! case {
    ($kernel:path, $rust:path, $may_be_wide:literal) => {
        $crate::compare::Case {
            name: stringify!($kernel),
            may_be_wide: $may_be_wide,
            rust: $rust,
            launch: |out, $crate::compare::Columns([a, b, c], [i, j], [u, v], p, n)| {
                <$kernel>::map_into(out, a, b, c, i, j, u, v, p, n)
            },
        }
    };
}
pub(crate) use case;

/// The inputs, on the host and on one device.
pub struct Comparison {
    inputs: Vec<Inputs>,
    columns: Columns,
    out: PerTensor<Outcome>,
}

impl Comparison {
    pub fn new(device: &Device) -> Result<Self> {
        let inputs = inputs();
        let out = device.per_tensor(&vec![Outcome::default(); inputs.len()])?;
        Ok(Self { columns: upload(device, &inputs)?, inputs, out })
    }

    /// Describes the first input on which the launch differs. `tolerance` is for the inexact float.
    pub fn difference(&mut self, case: &Case, tolerance: f32) -> Result<Option<String>> {
        (case.launch)(&mut self.out, &self.columns)?;
        Ok(self.out.to_vec()?.into_iter().zip(&self.inputs).find_map(|(found, &input)| {
            let (a, b, c, i, j, u, v, p, n) = input;
            let rust = (case.rust)(a, b, c, i, j, u, v, p, n);
            let describe = || format!("{input:?} gave {found:?}, not {rust:?}");
            (!agrees(found, rust, tolerance)).then(describe)
        }))
    }
}

pub fn inputs() -> Vec<Inputs> {
    fn float(random: &mut Rng) -> f32 {
        let specials =
            [0.0, -0.0, 1.0, -2.5, 0.5, 3e9, -1e20, f32::INFINITY, f32::NEG_INFINITY, f32::NAN];
        random.choice(specials).filter(|_| random.bool()).unwrap_or(random.f32() * 20.0 - 10.0)
    }
    fn int(random: &mut Rng) -> i64 {
        let (small, any) = (random.i64(-9..14), random.i64(..));
        random.choice([small, small, small, any, i32::MIN.into(), i32::MAX.into()]).unwrap()
    }
    let r = &mut Rng::with_seed(1);
    let mut one = || {
        (
            float(r),
            float(r),
            float(r),
            int(r) as _,
            int(r) as _,
            int(r) as _,
            int(r) as _,
            r.bool(),
            int(r) as _,
        )
    };
    (0..200).map(|_| one()).collect()
}

fn upload(device: &Device, inputs: &[Inputs]) -> Result<Columns> {
    fn column<V: Value>(
        device: &Device,
        inputs: &[Inputs],
        field: fn(&Inputs) -> V,
    ) -> Result<PerTensor<V>> {
        device.per_tensor(&inputs.iter().map(field).collect::<Vec<_>>())
    }
    macro_rules! columns {
        ($($field:tt)*) => { [$(column(device, inputs, |it| it.$field)?),*] };
    }
    let ([flags], [sizes]) = (columns!(7), columns!(8));
    Ok(Columns(columns!(0 1 2), columns!(3 4), columns!(5 6), flags, sizes))
}

/// The sign of a zero may differ, since `min` and `max` do not promise it.
pub fn agrees(found: Outcome, rust: Outcome, tolerance: f32) -> bool {
    let near = |a: f32, b: f32, tolerance: f32| {
        a == b || (a.is_nan() && b.is_nan()) || (a - b).abs() < tolerance * b.abs()
    };
    near(found.0, rust.0, 0.0)
        && near(found.1, rust.1, tolerance)
        && (found.2, found.3) == (rust.2, rust.3)
}
