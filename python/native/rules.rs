//! The rules, with their settings taken from PyTorch's parameter groups.

use kernwise::{View, ViewMut};
use kernwise_kernels::optim::{
    self, Adafactor, Adagrad, Adam, AdjustLr, Lamb, Lars, Lion, Muon, RmsProp, ScheduleFreeAdamW,
    Sgd, decode_moment, encode_moment,
};
use kernwise_torch::__private::{Place, raised};
use pyo3::exceptions::{PyKeyError, PyValueError};
use pyo3::intern;
use pyo3::prelude::*;

/// Every parameter is in a group with a rule of its own, so one type serves all rules. `Sgd` never steps.
pub type Grouped = optim::Optimizer<Sgd>;
pub type Matcher = Box<dyn Fn(&str) -> bool + Send + Sync>;
type Encode = fn(&str, ViewMut<u32>, ViewMut<u32>, View<f32>) -> kernwise::Result<()>;

/// What depends on the type of a rule.
#[pyclass(frozen)]
pub struct Rule {
    pub add_group: fn(Grouped, Matcher) -> Grouped,
    pub set_group: fn(&mut Grouped, usize, &Bound<PyAny>) -> PyResult<()>,
    check: fn(&Bound<PyAny>) -> PyResult<()>,
    encode: Encode,
}

trait OfGroup: optim::Rule + Copy + Default + Send + Sync + 'static {
    fn of_group(group: &Bound<PyAny>) -> PyResult<Self>;

    fn checked(group: &Bound<PyAny>) -> PyResult<Self> {
        let rule = Self::of_group(group)?;
        rule.settings().map(|_| rule).map_err(raised)
    }
}

impl Rule {
    fn of<R: OfGroup>() -> Self {
        Self {
            add_group: |optimizer, matches| optimizer.group_with(matches, |_| R::default()),
            set_group: |optimizer, index, group| {
                let rule = R::checked(group)?;
                optimizer.set_group_with(index, move |_| rule).map_err(raised)
            },
            check: |group| R::checked(group).map(drop),
            encode: |key, mut codes, mut scales, values| {
                encode_moment::<R>(key, codes.view_mut(), scales.view_mut(), values.clone())
            },
        }
    }
}

macro_rules! rules {
    ($($rule:ident { $($field:ident),* })*) => {
        $(impl OfGroup for $rule {
            #[allow(clippy::needless_update, reason = "a rule may gain fields")]
            fn of_group(group: &Bound<PyAny>) -> PyResult<Self> {
                let py = group.py();
                Ok(Self {
                    $($field: setting(group, intern!(py, stringify!($field)))?,)*
                    ..Self::default()
                })
            }
        })*

        fn rule_named(name: &str) -> Option<Rule> {
            match name {
                $(stringify!($rule) => Some(Rule::of::<$rule>()),)*
                _ => None,
            }
        }
    };
}

rules! {
    Sgd { lr, momentum, dampening, weight_decay, nesterov, maximize }
    Adam { lr, betas, eps, weight_decay, amsgrad, maximize, decoupled_weight_decay }
    Adagrad { lr, lr_decay, weight_decay, initial_accumulator_value, eps, maximize }
    RmsProp { lr, alpha, eps, weight_decay, momentum, centered, maximize }
    Adafactor { lr, beta2_decay, eps, d, weight_decay, maximize }
    Muon { lr, weight_decay, momentum, nesterov, ns_coefficients, eps, ns_steps, adjust_lr_fn }
    Lion { lr, betas, weight_decay }
    Lamb { lr, betas, eps, weight_decay, max_trust }
    Lars { lr, momentum, weight_decay, trust_coefficient, max_trust, adapt }
    ScheduleFreeAdamW { lr, betas, eps, weight_decay, warmup_steps }
}

#[pymethods]
impl Rule {
    #[new]
    fn new(name: &str) -> PyResult<Self> {
        rule_named(name).ok_or_else(|| PyKeyError::new_err(name.to_owned()))
    }

    fn check(&self, group: &Bound<PyAny>) -> PyResult<()> {
        (self.check)(group)
    }

    fn encode(
        &self,
        key: &str,
        codes: &Bound<PyAny>,
        scales: &Bound<PyAny>,
        values: &Bound<PyAny>,
    ) -> PyResult<()> {
        let (py, place) = (codes.py(), Place::of(codes)?);
        let (mut codes, mut scales, values) =
            (place.flat(codes)?, place.flat(scales)?, place.flat(values)?);
        py.detach(|| (self.encode)(key, codes.view_mut(), scales.view_mut(), values.view()))
            .map_err(raised)
    }
}

#[pyfunction]
pub fn decode(values: &Bound<PyAny>, codes: &Bound<PyAny>, scales: &Bound<PyAny>) -> PyResult<()> {
    let (py, place) = (codes.py(), Place::of(codes)?);
    let (mut values, codes, scales) =
        (place.flat(values)?, place.flat(codes)?, place.flat(scales)?);
    py.detach(|| decode_moment(&mut values, &codes, &scales)).map_err(raised)
}

fn setting<T: Setting>(group: &Bound<PyAny>, key: &Bound<pyo3::types::PyString>) -> PyResult<T> {
    let value = group.get_item(key)?;
    T::of(&value).map_err(|cause| {
        let error =
            PyValueError::new_err(format!("`{key}` cannot be {value:?}; pass {}", T::WANTED));
        error.set_cause(group.py(), Some(cause));
        error
    })
}

/// A field of a rule. Any number may also be a tensor of one element, and a tuple any sequence.
trait Setting: Sized {
    const WANTED: &str;

    fn of(value: &Bound<PyAny>) -> PyResult<Self>;
}

macro_rules! settings {
    ($($ty:ty, $wanted:literal: |$value:ident| $read:expr;)*) => {$(
        impl Setting for $ty {
            const WANTED: &str = $wanted;

            fn of($value: &Bound<PyAny>) -> PyResult<Self> {
                $read
            }
        }
    )*};
}

settings! {
    f64, "a number": |value| value.extract();
    Option<f64>, "a number or None": |value| value.extract();
    u32, "a whole number, 0 or more": |value| value.extract();
    bool, "True or False": |value| value.is_truthy();
    (f64, f64), "two numbers": |value| value.extract::<[f64; 2]>().map(Into::into);
    (f64, f64, f64), "three numbers": |value| value.extract::<[f64; 3]>().map(Into::into);
    (Option<f64>, f64), "two numbers, of which the first may be None": |value| {
        let [first, second]: [Bound<PyAny>; 2] = value.extract()?;
        Ok((first.extract()?, second.extract()?))
    };
    AdjustLr, "None, 'original' or 'match_rms_adamw'": |value| match value.extract::<Option<String>>()?.as_deref() {
        None | Some("original") => Ok(AdjustLr::Original),
        Some("match_rms_adamw") => Ok(AdjustLr::MatchRmsAdamW),
        Some(other) => Err(PyKeyError::new_err(other.to_owned())),
    };
}
