//! A kernel and its backward kernel, which make their outputs. `autograd.py` puts them in autograd's graph.

use std::ffi::CString;

use kernwise::ShapedMut;
use pyo3::exceptions::PyTypeError;
use pyo3::intern;
use pyo3::prelude::*;
use pyo3::sync::PyOnceLock;
use pyo3::types::IntoPyDict;

use crate::call::{Call, Kind, Param, UPSTREAM};
use crate::device::Place;
use crate::error::raised;
use crate::tensor::{Dtype, Real, Strided};

type Object<'py> = Bound<'py, PyAny>;

/// A kernel that Python can launch.
#[pyclass(frozen)]
#[allow(missing_docs)]
pub struct Function {
    pub name: &'static str,
    pub params: &'static [Param],
    pub result: Kind,
    pub single: Passes<f32>,
    /// `None` unless the kernel is generic.
    pub double: Option<Passes<f64>>,
}

/// A kernel's launches for one type of float.
#[allow(missing_docs)]
pub struct Passes<F> {
    pub forward: fn(&Call<F>, ShapedMut<F>) -> kernwise::Result<()>,
    pub backward: fn(&Call<F>, Gradients<F>) -> kernwise::Result<()>,
}

/// One for each input that is a float, or `None` where it is not wanted.
type Gradients<'a, F> = Vec<Option<ShapedMut<'a, F>>>;

#[pymethods]
impl Function {
    /// Returns the result, by default in the type of the tensors of floats, or float32 if theirs differ.
    fn forward<'py>(
        &self,
        inputs: Vec<Object<'py>>,
        dtype: Option<Object<'py>>,
    ) -> PyResult<Object<'py>> {
        match self.double_for(&inputs)? {
            Some(double) => self.forward_in(double, &inputs, dtype),
            None => self.forward_in(&self.single, &inputs, dtype),
        }
    }

    /// Returns the gradient of each input that is `wanted`, and `None` for the others.
    fn backward<'py>(
        &self,
        inputs: Vec<Object<'py>>,
        wanted: Vec<bool>,
        upstream: Object<'py>,
    ) -> PyResult<Vec<Option<Object<'py>>>> {
        match self.double_for(&inputs)? {
            Some(double) => self.backward_in(double, &inputs, &wanted, &upstream),
            None => self.backward_in(&self.single, &inputs, &wanted, &upstream),
        }
    }
}

impl Function {
    /// Adds the Python function for this kernel to `module`.
    pub fn add_to(self, module: &Bound<PyModule>) -> PyResult<()> {
        static AUTOGRAD: PyOnceLock<Py<PyModule>> = PyOnceLock::new();

        let (py, name) = (module.py(), self.name);
        // The source is compiled in, so that a user's module does not depend on the `kernwise` package.
        let autograd = AUTOGRAD.get_or_try_init(py, || {
            let source = CString::new(include_str!("autograd.py"))?;
            let own_name = CString::new(format!("{}._autograd", module.name()?))?;
            PyModule::from_code(py, &source, c"kernwise_torch/autograd.py", &own_name)
                .map(Bound::unbind)
        })?;
        let params = Vec::from_iter(self.params.iter().map(|(name, _)| name));
        module
            .add(name, autograd.call_method1(py, "function", (self, module.name()?, name, params))?)
    }

    /// The first tensor of floats, whose device and type the others must suit.
    fn first<'a, 'py>(&self, inputs: &'a [Object<'py>]) -> PyResult<&'a Object<'py>> {
        let at = self.params.iter().position(|(_, kind)| matches!(kind, Kind::Element | Kind::Row));
        let first = at.and_then(|at| inputs.get(at)).filter(|_| inputs.len() == self.params.len());
        first.ok_or_else(|| {
            PyTypeError::new_err(format!(
                "`{}` needs all its arguments, and a tensor of floats among them",
                self.name
            ))
        })
    }

    fn double_for(&self, inputs: &[Object]) -> PyResult<Option<&Passes<f64>>> {
        let is_double = Dtype::of(self.first(inputs)?)? == Some(Dtype::Float64);
        Ok(self.double.as_ref().filter(|_| is_double))
    }

    fn call<F: Real>(&self, inputs: &[Object]) -> PyResult<(Place, Call<F>)> {
        let (place, mut call) = (Place::of(self.first(inputs)?)?, Call::default());
        self.params
            .iter()
            .zip(inputs)
            .try_for_each(|(&param, input)| call.push(&place, param, input))?;
        Ok((place, call))
    }

    fn forward_in<'py, F: Real>(
        &self,
        passes: &Passes<F>,
        inputs: &[Object<'py>],
        dtype: Option<Object<'py>>,
    ) -> PyResult<Object<'py>> {
        let (first, (place, call)) = (self.first(inputs)?, self.call(inputs)?);
        let py = first.py();
        let dtype = if dtype.is_some() || call.has_one_type() {
            dtype
        } else {
            Some(Dtype::for_storage::<F>(py)?)
        };
        let options = dtype.map(|it| [(intern!(py, "dtype"), it)].into_py_dict(py)).transpose()?;
        let out = first.call_method(
            intern!(py, "new_empty"),
            (call.shape_of(self.result),),
            options.as_ref(),
        )?;
        let mut borrowed = place.strided(&out)?;
        py.detach(|| (passes.forward)(&call, borrowed.shaped_mut()?)).map(|()| out).map_err(raised)
    }

    fn backward_in<'py, F: Real>(
        &self,
        passes: &Passes<F>,
        inputs: &[Object<'py>],
        wanted: &[bool],
        upstream: &Object<'py>,
    ) -> PyResult<Vec<Option<Object<'py>>>> {
        static EMPTY_LIKE: PyOnceLock<Py<PyAny>> = PyOnceLock::new();

        let (py, (place, mut call)) = (upstream.py(), self.call(inputs)?);
        call.push(&place, UPSTREAM, upstream)?;
        let (mut gradients, mut borrowed) = (Vec::new(), Vec::new());
        for ((&(_, kind), input), &is_wanted) in self.params.iter().zip(inputs).zip(wanted) {
            let gradient = is_wanted
                .then(|| EMPTY_LIKE.import(py, "torch", "empty_like")?.call1((input,)))
                .transpose()?;
            if matches!(kind, Kind::Element | Kind::Row | Kind::Number) {
                borrowed.push(gradient.as_ref().map(|it| place.strided(it)).transpose()?);
            }
            gradients.push(gradient);
        }
        let launched = py.detach(|| {
            let shaped =
                borrowed.iter_mut().map(|it| it.as_mut().map(Strided::shaped_mut).transpose());
            (passes.backward)(&call, shaped.collect::<kernwise::Result<_>>()?)
        });
        launched.map(|()| gradients).map_err(raised)
    }
}
