//! What kernwise asks of PyTorch during a step: state, matrix products and all-reduces.

use kernwise::{Buffer, Device, Result, Storage};
use kernwise_kernels::collective::Collective;
use kernwise_kernels::math::cast;
use kernwise_kernels::optim::{MatMul, Product, Progress, StateRequest, StateStore};
use kernwise_torch::__private::{Dtype, Location, Place, in_callback, raised};
use pyo3::prelude::*;
use pyo3::types::IntoPyDict;

/// A `Store` of `_store.py`.
pub struct Store(pub Py<PyAny>);

impl StateStore for Store {
    fn progress(&self, param: &str) -> Result<Progress> {
        in_callback(|py| {
            let mut progress = Progress::default();
            (progress.steps, progress.moments, progress.scalars) =
                self.0.bind(py).call_method1("progress", (param,))?.extract()?;
            Ok(progress)
        })
    }

    fn tensor<S: Storage>(
        &self,
        StateRequest { param, key, shape, .. }: StateRequest,
    ) -> Result<Buffer<S>> {
        in_callback(|py| {
            let arguments = (param, key, shape, Dtype::for_storage::<S>(py)?);
            let tensor = self.0.bind(py).call_method1("tensor", arguments)?;
            Place::of(&tensor)?.adopt(&tensor)
        })
    }
}

fn to_torch<'py>(
    py: Python<'py>,
    place: &Place,
    buffer: &Buffer<f32>,
    shape: &[usize],
    dtype: &str,
) -> PyResult<Bound<'py, PyAny>> {
    let torch = py.import("torch")?;
    let options = [("dtype", torch.getattr(dtype)?)].into_py_dict(py)?;
    options.set_item("device", place.location.to_string())?;
    let tensor = torch.call_method("empty", (shape,), Some(&options))?;
    let copy = place.flat::<f32>(&tensor)?;
    py.detach(|| cast::map_into(copy, buffer)).map(|()| tensor).map_err(raised)
}

fn from_torch(place: &Place, buffer: &mut Buffer<f32>, tensor: &Bound<PyAny>) -> PyResult<()> {
    let values = place.flat::<f32>(tensor)?;
    tensor.py().detach(|| cast::map_into(buffer, values)).map_err(raised)
}

/// `torch.bmm`.
pub struct Bmm(pub Location);

impl MatMul for Bmm {
    fn matmul(
        &self,
        out: &mut Buffer<f32>,
        [a, b]: [&Buffer<f32>; 2],
        product: Product,
    ) -> Result<()> {
        let Product { batch, m, n, k, transposed, .. } = product;
        // Most CPUs are far slower in bf16.
        let dtype = if self.0 == Location::Cpu { "float32" } else { "bfloat16" };
        in_callback(|py| {
            let place = Place::new(py, self.0)?;
            let factor = |buffer, rows, columns, is_transposed| match is_transposed {
                true => to_torch(py, &place, buffer, &[batch, columns, rows], dtype)?.getattr("mT"),
                false => to_torch(py, &place, buffer, &[batch, rows, columns], dtype),
            };
            let (a, b) = (factor(a, m, k, transposed[0])?, factor(b, k, n, transposed[1])?);
            // Autocast leaves alone a product that is given its output.
            let result = a.call_method1("new_empty", ([batch, m, n],))?;
            let options = [("out", &result)].into_py_dict(py)?;
            py.import("torch")?.call_method("bmm", (a, b), Some(&options))?;
            from_torch(&place, out, &result)
        })
    }
}

/// A `Ranks` of `_shards.py`.
pub struct Ranks {
    ranks: Py<PyAny>,
    location: Location,
    device: Device,
    rank: usize,
    count: usize,
}

impl Ranks {
    pub fn new(ranks: &Bound<PyAny>, place: &Place) -> PyResult<Self> {
        Ok(Self {
            rank: ranks.getattr("rank")?.extract()?,
            count: ranks.getattr("count")?.extract()?,
            ranks: ranks.clone().unbind(),
            location: place.location,
            device: place.device.clone(),
        })
    }
}

impl Collective for Ranks {
    fn device(&self) -> &Device {
        &self.device
    }

    fn rank(&self) -> usize {
        self.rank
    }

    fn ranks(&self) -> usize {
        self.count
    }

    fn all_reduce(&self, values: &mut Buffer<f32>) -> Result<()> {
        in_callback(|py| {
            let place = Place::new(py, self.location)?;
            let tensor = to_torch(py, &place, values, &[values.len()], "float32")?;
            self.ranks.call_method1(py, "all_reduce", (&tensor,))?;
            from_torch(&place, values, &tensor)
        })
    }
}
