//! An optimizer for fixed groups of parameters on one device.

use std::collections::{HashMap, HashSet};
use std::mem;

use kernwise::BorrowedMut;
use kernwise_kernels::optim::{self, Param, Sgd, schedule_free};
use kernwise_torch::__private::{Location, Place, raised};
use pyo3::intern;
use pyo3::prelude::*;

use crate::callbacks::{Bmm, Ranks, Store};
use crate::rules::{Grouped, Rule};

/// Replicas must round alike, so the seed is the same in every process.
const SEED: u64 = 0;

/// The fields of a `Slot` of `_store.py` that a step needs.
#[derive(FromPyObject)]
struct Slot {
    param: Py<PyAny>,
    order: Option<Vec<usize>>,
    name: String,
    group: usize,
    moments: String,
    shape: Option<Vec<usize>>,
    is_replicated: bool,
}

/// Takes a slot's position and its gradient, and returns the flat forms of its weights and of that.
type Flatten<'py> = Bound<'py, PyAny>;

type Views = Vec<(usize, BorrowedMut<'static, f32>, BorrowedMut<'static, f32>)>;

/// The tensors of the slots that have gradients.
struct Borrows<'py> {
    /// Each slot's position, its weights and its gradient.
    views: Views,
    params: Vec<Bound<'py, PyAny>>,
    /// The other tensors that are borrowed.
    held: Vec<Bound<'py, PyAny>>,
}

impl<'py> Borrows<'py> {
    fn new(
        place: &Place,
        slots: &[Slot],
        mut grad_of: impl FnMut(usize, &Bound<'py, PyAny>) -> PyResult<Bound<'py, PyAny>>,
        flatten: &Flatten<'py>,
    ) -> PyResult<Self> {
        let [params, held] = [(); 2].map(|()| Vec::with_capacity(slots.len()));
        let mut all = Self { views: Vec::with_capacity(slots.len()), params, held };
        for (at, slot) in slots.iter().enumerate() {
            let param = slot.param.bind(flatten.py());
            let grad = grad_of(at, param)?;
            if grad.is_none() {
                continue;
            }
            // Most tensors can be borrowed as they are. For the others, Python makes a flat form or names the fault.
            let weights = slot.order.is_none().then(|| place.flat(param).ok()).flatten();
            if let Some((weights, grads)) =
                weights.and_then(|it| Some((it, place.flat(&grad).ok()?)))
            {
                all.views.push((at, weights, grads));
                all.held.push(grad);
            } else {
                let [weights, grad] = flatten.call1((at, grad))?.extract()?;
                all.views.push((at, place.flat(&weights)?, place.flat(&grad)?));
                all.held.extend([weights, grad]);
            }
            all.params.push(param.clone());
        }
        Ok(all)
    }
}

type Progress = (u32, Vec<String>, Vec<(String, f32)>);

#[pyclass]
pub struct Optimizer {
    inner: Grouped,
    rule: Py<Rule>,
    slots: Vec<Slot>,
    location: Location,
}

#[pymethods]
impl Optimizer {
    /// It is for the device of these `weights`.
    #[new]
    fn new(
        rule: Py<Rule>,
        slots: Vec<Slot>,
        groups: usize,
        store: Py<PyAny>,
        weights: Bound<PyAny>,
    ) -> PyResult<Self> {
        let location = Place::of(&weights)?.location;
        let names = |is_wanted: &dyn Fn(&Slot) -> bool| -> HashSet<String> {
            slots.iter().filter(|it| is_wanted(it)).map(|it| it.name.clone()).collect()
        };
        let mut inner =
            Grouped::new(Sgd::default()).state_store(Store(store)).matmul(Bmm(location));
        for group in 0..groups {
            let members = names(&|slot| slot.group == group);
            inner = (rule.get().add_group)(inner, Box::new(move |name| members.contains(name)));
        }
        inner = match slots.iter().map(|slot| &slot.moments[..]).find(|&it| it != "f32") {
            Some("bf16") => inner.compact(SEED),
            Some(_) => inner.quantized(SEED),
            None => inner,
        };
        let exact = names(&|slot| slot.moments == "f32");
        let inner = inner.full_precision(move |name| exact.contains(name));
        Ok(Self { inner, rule, slots, location })
    }

    /// Also returns the parameters that had gradients.
    fn step<'py>(
        &mut self,
        groups: Vec<Bound<PyAny>>,
        flatten: Flatten<'py>,
        max_norm: Option<f64>,
        scaling: Option<(Option<Bound<PyAny>>, Bound<PyAny>)>,
        ranks: Option<Bound<PyAny>>,
    ) -> PyResult<(Step, Vec<Bound<'py, PyAny>>)> {
        let py = flatten.py();
        let place = Place::new(py, self.location)?;
        let ranks = ranks.map(|it| Ranks::new(&it, &place)).transpose()?;
        if let Some(max_norm) = max_norm {
            self.inner =
                mem::replace(&mut self.inner, Grouped::new(Sgd::default())).clip_norm(max_norm);
        }
        let prepared = self.set_groups(&groups).and_then(|()| {
            let scaling = scaling.as_ref().map(|(scale, found_inf)| {
                PyResult::Ok((
                    scale.as_ref().map(|it| place.flat(it)).transpose()?,
                    place.flat(found_inf)?,
                ))
            });
            let grad_of = |_, param: &Bound<'py, PyAny>| param.getattr(intern!(py, "grad"));
            Ok((Borrows::new(&place, &self.slots, grad_of, &flatten)?, scaling.transpose()?))
        });
        if let (Err(_), Some(ranks)) = (&prepared, &ranks) {
            // The other ranks would wait for this one for ever. The first error is the one to report.
            self.inner.skip_next_step();
            let _ = py.detach(|| self.inner.step_sharded([], ranks));
        }
        let (mut borrows, scaling) = prepared?;
        let step = py.detach(|| {
            if let Some((scale, found_inf)) = &scaling {
                self.inner
                    .unscale_next_step(scale.as_ref().map(BorrowedMut::view), found_inf.view())?;
            }
            let params = params(&self.slots, &mut borrows.views);
            match &ranks {
                Some(ranks) => self.inner.step_sharded(params, ranks),
                None => self.inner.step(params),
            }
        });
        Ok((Step { inner: step.map_err(raised)?, location: self.location }, borrows.params))
    }

    /// Replaces the weights of each slot that has a copy of them with schedule-free AdamW's average.
    fn average<'py>(
        &mut self,
        groups: Vec<Bound<PyAny>>,
        copies: Bound<'py, PyAny>,
        flatten: Flatten<'py>,
    ) -> PyResult<()> {
        let py = flatten.py();
        let place = Place::new(py, self.location)?;
        self.set_groups(&groups)?;
        let mut borrows = Borrows::new(&place, &self.slots, |at, _| copies.get_item(at), &flatten)?;
        let averaged = py.detach(|| {
            // Binding takes the state from the store, and does not read the copies that it has for gradients.
            self.inner.bind(params(&self.slots, &mut borrows.views))?;
            borrows.views.iter_mut().try_for_each(|(slot, weights, copy)| {
                schedule_free::evaluation_weights(
                    &self.inner,
                    &self.slots[*slot].name,
                    &*copy,
                    weights,
                )
            })
        });
        averaged.map_err(raised)
    }

    fn progress(&self, py: Python) -> PyResult<HashMap<&str, Progress>> {
        let _current_stream = Place::new(py, self.location)?;
        let all = py.detach(|| self.inner.progress()).map_err(raised)?.into_iter();
        Ok(all.map(|(name, it)| (name, (it.steps, it.moments, it.scalars))).collect())
    }
}

impl Optimizer {
    fn set_groups(&mut self, groups: &[Bound<PyAny>]) -> PyResult<()> {
        let set_group = self.rule.get().set_group;
        groups.iter().enumerate().try_for_each(|(at, group)| set_group(&mut self.inner, at, group))
    }
}

fn params<'a>(slots: &'a [Slot], views: &'a mut Views) -> impl Iterator<Item = Param<'a>> {
    views.iter_mut().map(|(slot, weights, grads)| {
        let Slot { name, shape, is_replicated, .. } = &slots[*slot];
        let param = Param::new(name, weights, &*grads);
        let param = if *is_replicated { param.replicated() } else { param };
        if let Some(shape) = shape { param.shaped(shape) } else { param }
    })
}

#[pyclass(frozen)]
pub struct Step {
    inner: optim::Step,
    location: Location,
}

#[pymethods]
impl Step {
    fn report(&self, py: Python) -> PyResult<(Option<f32>, bool)> {
        let _current_stream = Place::new(py, self.location)?;
        let report = py.detach(|| self.inner.report()).map_err(raised)?;
        Ok((report.grad_norm, report.skipped.is_some()))
    }
}
