//! Gradient clipping.

use kernwise::{BorrowedMut, Result, Scalar, View};
use kernwise_kernels::math::cast;
use kernwise_kernels::{
    Norm, clip_grad_norm, clip_grad_norm_sharded, grad_norm, grad_norm_sharded,
};
use kernwise_torch::__private::{Dtype, Place, Real, raised};
use pyo3::prelude::*;

use crate::callbacks::Ranks;

/// The gradients, and what flattens one.
type Tensors<'py> = (Vec<Bound<'py, PyAny>>, Bound<'py, PyAny>);

/// Writes the norm of `grads` to `norm`, whose type says what to compute in. With a `max_norm` it clips them.
#[pyfunction]
pub fn clip(
    norm: &Bound<PyAny>,
    grads: Tensors,
    max_norm: Option<f64>,
    power: f64,
    sharding: Option<(Bound<PyAny>, Vec<bool>)>,
) -> PyResult<()> {
    fn alone<F: Real>(
        grads: &mut Vec<BorrowedMut<F>>,
        max_norm: Option<f64>,
        power: Norm,
    ) -> Result<Scalar<F>> {
        match max_norm {
            Some(max_norm) => clip_grad_norm(grads, max_norm, power),
            None => grad_norm(&*grads, power),
        }
    }

    let (place, power) = (Place::of(norm)?, Norm::P(power));
    if let Some((ranks, is_replicated)) = sharding {
        let ranks = Ranks::new(&ranks, &place)?;
        // A rank whose call is refused still takes part, so that the others do not wait for ever.
        let abstain = || {
            drop(grad_norm_sharded(Vec::<View<f32>>::new(), |_| false, Norm::P(f64::NAN), &ranks))
        };
        clip_with(&place, norm, &grads, abstain, |grads| {
            let is_replicated = |at| is_replicated.get(at) == Some(&true);
            match max_norm {
                Some(max_norm) => {
                    clip_grad_norm_sharded(grads, is_replicated, max_norm, power, &ranks)
                }
                None => grad_norm_sharded(&*grads, is_replicated, power, &ranks),
            }
        })
    } else if Dtype::of(norm)? == Some(Dtype::Float64) {
        clip_with::<f64>(&place, norm, &grads, || (), |grads| alone(grads, max_norm, power))
    } else {
        clip_with::<f32>(&place, norm, &grads, || (), |grads| alone(grads, max_norm, power))
    }
}

fn clip_with<F: Real>(
    place: &Place,
    norm: &Bound<PyAny>,
    (grads, flatten): &Tensors,
    abstain: impl FnOnce(),
    clip: impl FnOnce(&mut Vec<BorrowedMut<F>>) -> Result<Scalar<F>> + Send,
) -> PyResult<()> {
    let out = place.flat::<F>(norm)?;
    let mut held = Vec::new();
    let mut flattened = |grad| {
        let flat = flatten.call1((grad,))?;
        place.flat(&flat).inspect(|_| held.push(flat))
    };
    let grads = grads.iter().map(|grad| place.flat(grad).or_else(|_| flattened(grad)));
    let mut grads = grads.collect::<PyResult<_>>().inspect_err(|_| abstain())?;
    norm.py().detach(|| cast::map_into(out, &clip(&mut grads)?)).map_err(raised)
}
