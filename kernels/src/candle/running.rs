//! Sums of gradients and averages of weights, which are kept in f32 whatever the variables are.

use std::collections::{HashMap, HashSet};

use candle_core::backprop::GradStore;
use candle_core::{DType, Result, Tensor, Var, bail};
use candle_nn::VarMap;
use kernwise::candle::{borrow, borrow_mut};

/// Adds the gradients of `vars` to `sums`, in f32. A step then takes `sums` as its gradients.
///
/// ```
/// use candle_core::backprop::GradStore;
/// use candle_core::{Device, Var};
/// use kernwise_kernels::candle::accumulate;
///
/// let (x, mut sums) = (Var::new(&[kernwise::bf16::ONE], &Device::Cpu)?, GradStore::default());
/// for slope in [1024.0, 1.0] {
///     accumulate(&mut sums, &x.affine(slope, 0.0)?.backward()?, std::slice::from_ref(&x))?;
/// }
/// assert_eq!(sums.get(&x).unwrap().to_vec1::<f32>()?, [1025.0]);
/// # Ok::<(), candle_core::Error>(())
/// ```
pub fn accumulate(sums: &mut GradStore, grads: &GradStore, vars: &[Var]) -> Result<()> {
    let mut seen = HashSet::new();
    let (keys, terms): (Vec<_>, Vec<_>) = vars
        .iter()
        .filter(|var| seen.insert(var.id()))
        .filter_map(|var| Some((var, grads.get(var)?)))
        .unzip();
    let totals = keys.iter().map(|var| match sums.get(var) {
        Some(sum) => in_f32(sum, var),
        None => Tensor::zeros(var.shape(), DType::F32, var.device()),
    });
    let totals = totals.collect::<Result<Vec<_>>>()?;
    crate::accumulate::<f32>(all(&totals, borrow_mut)?, all(terms, borrow)?)?;
    keys.into_iter().zip(totals).for_each(|(var, total)| drop(sums.insert(var, total)));
    Ok(())
}

/// Moves the f32 average of each float variable towards it, as [`crate::update_average`] does. A variable that
/// has no average yet gets a copy of itself. `candle_core::safetensors` saves and loads such a map.
pub fn update_average(
    averages: &mut HashMap<String, Tensor>,
    vars: &VarMap,
    decay: f64,
) -> Result<()> {
    let Ok(vars) = vars.data().lock() else { bail!("the `VarMap`'s lock is poisoned") };
    let (names, weights): (Vec<_>, Vec<_>) = vars
        .iter()
        .filter(|(_, var)| var.dtype().is_float())
        .map(|(name, var)| (name, var.as_tensor()))
        .unzip();
    let means = names.iter().zip(&weights).map(|(&name, weights)| match averages.get(name) {
        Some(mean) => in_f32(mean, weights),
        None => weights.detach().to_dtype(DType::F32)?.copy(),
    });
    let means = means.collect::<Result<Vec<_>>>()?;
    crate::update_average::<f32>(all(&means, borrow_mut)?, all(weights, borrow)?, decay)?;
    averages.extend(names.into_iter().cloned().zip(means));
    Ok(())
}

/// A running value in the form that a launch can write. It is the tensor itself if that has the form.
fn in_f32(running: &Tensor, var: &Tensor) -> Result<Tensor> {
    if running.shape() != var.shape() {
        bail!(
            "the shape {:?} is not its variable's {:?}; start the sum or average anew",
            running.dims(),
            var.dims()
        )
    }
    running.to_dtype(DType::F32)?.contiguous()
}

fn all<'a, T>(
    tensors: impl IntoIterator<Item = &'a Tensor>,
    lend: fn(&Tensor) -> kernwise::Result<T>,
) -> kernwise::Result<Vec<T>> {
    tensors.into_iter().map(lend).collect()
}
