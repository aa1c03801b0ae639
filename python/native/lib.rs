//! `kernwise._native`, which the Python in `src` calls. `src/kernwise/_native.pyi` describes it.

mod callbacks;
mod clip;
mod optimizer;
mod rules;

use kernwise_kernels::nn::{cross_entropy, layer_norm, rms_norm, swiglu};
use pyo3::prelude::*;

#[pymodule]
fn _native(module: &Bound<PyModule>) -> PyResult<()> {
    kernwise_torch::__add_functions! {
        module,
        rms_norm<F>(input: Row, weight: Row, eps: Number) -> Row;
        layer_norm<F>(input: Row, weight: Row, bias: Row, eps: Number) -> Row;
        cross_entropy<F>(input: Row, target: Label, ignore_index: Integer, label_smoothing: Number) -> Element;
        swiglu<F>(gate: Element, up: Element) -> Element;
    }
    module.add_class::<optimizer::Optimizer>()?;
    module.add_class::<optimizer::Step>()?;
    module.add_class::<rules::Rule>()?;
    module.add_function(wrap_pyfunction!(rules::decode, module)?)?;
    module.add_function(wrap_pyfunction!(clip::clip, module)?)
}
