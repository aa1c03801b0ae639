//! The arguments of one call of a kernel from Python.

use kernwise::Shaped;
use pyo3::exceptions::{PyNotImplementedError, PyTypeError, PyValueError};
use pyo3::prelude::*;
use pyo3::types::PyFloat;

use crate::device::Place;
use crate::tensor::{Real, Strided, readable};

/// What a parameter or a result is in Python. `docs/pytorch.md` describes each.
#[derive(Clone, Copy, PartialEq, Eq)]
#[allow(missing_docs)]
pub enum Kind {
    Element,
    Row,
    Label,
    Number,
    Integer,
}

/// A kernel's parameter, by its name and kind.
pub type Param = (&'static str, Kind);

/// No Rust parameter can have this name.
pub const UPSTREAM: Param = ("the upstream gradient", Kind::Element);

/// The inputs of a launch. Each is in the list for its kind.
#[derive(Default)]
pub struct Call<F> {
    floats: Vec<(Param, Strided<F>)>,
    labels: Vec<(Param, Strided<u32>)>,
    numbers: Vec<(Param, F)>,
    integers: Vec<(Param, u32)>,
    /// The tensors that are borrowed, some of which are copies.
    held: Vec<Py<PyAny>>,
}

impl<F: Real> Call<F> {
    pub(crate) fn push(
        &mut self,
        place: &Place,
        param: Param,
        value: &Bound<PyAny>,
    ) -> PyResult<()> {
        let (name, kind) = param;
        match kind {
            Kind::Element | Kind::Row => {
                let tensor = readable(value)?;
                let floats = place.strided(&tensor)?;
                if kind == Kind::Row && floats.shape.is_empty() {
                    return Err(PyValueError::new_err(format!(
                        "`{name}` has no axis to take rows from; give it one"
                    )));
                }
                self.floats.push((param, floats));
                self.held.push(tensor.unbind());
            }
            Kind::Label => {
                let tensor = as_labels(name, &readable(value)?)?;
                self.labels.push((param, place.strided(&tensor)?));
                self.held.push(tensor.unbind());
            }
            // A tensor would be read with a wait, and get no gradient.
            _ if !value.is_instance_of::<PyFloat>() && value.hasattr("requires_grad")? => {
                return Err(PyTypeError::new_err(format!("`{name}` is a tensor; pass a number")));
            }
            Kind::Number => self.numbers.push((param, F::from_f64(value.extract()?))),
            // A negative integer wraps, as a negative label does.
            Kind::Integer => {
                let wrapped =
                    value.extract().or_else(|_| value.extract().map(i32::cast_unsigned))?;
                self.integers.push((param, wrapped));
            }
        }
        Ok(())
    }

    /// The tensors broadcast, but for the axis of their rows. A launch refuses those that do not fit.
    pub(crate) fn shape_of(&self, result: Kind) -> Vec<usize> {
        let floats = self.floats.iter().map(|((_, kind), it)| {
            it.shape.split_at(it.shape.len() - usize::from(*kind == Kind::Row))
        });
        let labels = self.labels.iter().map(|(_, it)| &it.shape[..]);
        let mut shape = Vec::new();
        for own in floats.clone().map(|(outer, _)| outer).chain(labels) {
            shape.splice(..0, (shape.len()..own.len()).map(|_| 1));
            for (len, &own) in shape.iter_mut().rev().zip(own.iter().rev()).filter(|it| *it.1 != 1)
            {
                *len = own;
            }
        }
        shape.extend(floats.flat_map(|(_, row)| row).take(usize::from(result == Kind::Row)));
        shape
    }

    pub(crate) fn has_one_type(&self) -> bool {
        self.floats.iter().all(|(_, it)| it.dtype == self.floats[0].1.dtype)
    }
}

fn as_labels<'py>(name: &str, tensor: &Bound<'py, PyAny>) -> PyResult<Bound<'py, PyAny>> {
    if tensor.call_method0("is_floating_point")?.is_truthy()?
        || tensor.call_method0("is_complex")?.is_truthy()?
    {
        let dtype = tensor.getattr("dtype")?;
        return Err(PyNotImplementedError::new_err(format!(
            "`{name}` has {dtype}; pass a tensor of integers"
        )));
    }
    // The limits keep a label that is far out of range from wrapping into it.
    tensor.call_method0("long")?.call_method1("clamp", (i32::MIN, i32::MAX))?.call_method0("int")
}

fn named<'a, T>(list: &'a [(Param, T)], name: &str) -> &'a T {
    &list
        .iter()
        .find(|((own, _), _)| *own == name)
        .expect("`module!` lists each parameter with its kind")
        .1
}

#[allow(missing_docs)]
impl<F: Real> Call<F> {
    pub fn floats(&self, name: &str) -> kernwise::Result<Shaped<'_, F>> {
        named(&self.floats, name).shaped()
    }

    pub fn labels(&self, name: &str) -> kernwise::Result<Shaped<'_, u32>> {
        named(&self.labels, name).shaped()
    }

    pub fn number(&self, name: &str) -> kernwise::Result<F> {
        Ok(*named(&self.numbers, name))
    }

    pub fn integer(&self, name: &str) -> kernwise::Result<u32> {
        Ok(*named(&self.integers, name))
    }

    pub fn upstream(&self) -> kernwise::Result<Shaped<'_, F>> {
        self.floats(UPSTREAM.0)
    }
}
