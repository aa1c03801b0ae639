//! The update of a rule that transforms whole tensors, as Muon and Adafactor do.
//!
//! The rule's kernel updates its moments, and writes a *direction* in place of each weight. The rule's
//! transform then works on those, and a last launch takes the step. Directions take 4 bytes an element,
//! so this goes through the parameters in batches.

use std::mem;

use kernwise::{Buffer, Device, PerTensor, Result, Value, View, ViewMut, WrappingIndex, kernel};

use super::matmul::MatMul;
use super::param_list::ParamList;
use super::param_step::{ParamStep, Tables};
use super::registry::ParamRegistry;
use super::rounding::{Dtype, StateFormat, first_noise, restore, store_weight};
use crate::math::cast;

/// The most elements in a batch of several tensors: enough to fill a GPU, in 64 MB.
const BATCH_LEN: usize = 1 << 24;

pub type Apply<S> = fn(&mut ParamList, &PerTensor<ParamStep>, &Tables<S>) -> Result<()>;
type RunTransform<S> = fn(&mut Batch<S>) -> Result<()>;

#[derive(Clone, Copy)]
pub struct Transform<S> {
    /// Rewrites the batch's directions, and sets each tensor's `ParamStep::descent`.
    pub run: RunTransform<S>,
    /// Whether two settings agree in all that `run` reads on the host, which a CUDA graph fixes.
    pub has_same_launches: fn(S, S) -> bool,
}

/// What the host knows of a step.
pub struct StepInputs<'a, S> {
    pub registry: &'a ParamRegistry,
    pub group_of: &'a [usize],
    /// The settings of each group that has this rule.
    pub settings: &'a [Option<S>],
    pub matmul: Option<&'a dyn MatMul>,
}

/// Tensors of one shape and one group, whose directions lie one after another.
pub struct Stack<'a, S> {
    pub shape: &'a [usize],
    pub settings: S,
    /// Each tensor's index in the lists.
    pub indices: Vec<usize>,
    pub directions: Buffer<f32>,
}

pub struct Batch<'a, S> {
    pub device: &'a Device,
    pub stacks: Vec<Stack<'a, S>>,
    /// The weights and the state of the batch's tensors.
    pub list: ParamList<'a>,
    pub steps: &'a mut PerTensor<ParamStep>,
    pub tables: &'a Tables<'a, S>,
    pub matmul: Option<&'a dyn MatMul>,
}

/// A buffer of `len` with any contents, beside `like`, which is not empty. Unlike `Device::zeros`, this is
/// allowed while a CUDA graph is being captured.
pub fn scratch(like: View<f32>, len: usize) -> Result<Buffer<f32>> {
    cast::map::<f32, f32>(like.slice(..1)?.strided(&[len], &[0])?)
}

/// A list of `count` tensors, in which each buffer is split evenly among the indices beside it.
pub fn unstack<'a>(
    stacked: impl IntoIterator<Item = (&'a mut Buffer<f32>, &'a [usize])>,
    count: usize,
    device: &'a Device,
) -> Result<Vec<ViewMut<'a, f32>>> {
    let mut list = Vec::from_iter((0..count).map(|_| ViewMut::empty(device)));
    for (buffer, indices) in stacked {
        let (len, mut rest) = (buffer.len() / indices.len(), buffer.view_mut());
        for &index in indices {
            (list[index], rest) = rest.split_at(len)?;
        }
    }
    Ok(list)
}

/// The directions of the stacks' tensors, as a list of `count`.
pub fn directions<'a, S>(
    stacks: &'a mut [Stack<S>],
    count: usize,
    device: &'a Device,
) -> Result<Vec<ViewMut<'a, f32>>> {
    unstack(stacks.iter_mut().map(|it| (&mut it.directions, &it.indices[..])), count, device)
}

/// `apply` has the rule's kernel for each `Dtype`.
pub fn queue_transformed<S: Value>(
    list: &mut ParamList,
    (apply, transform): (&[Apply<S>; 3], RunTransform<S>),
    tables: &Tables<S>,
    inputs: &StepInputs<S>,
    steps: &mut PerTensor<ParamStep>,
) -> Result<()> {
    let (device, count, kind) = (&steps.device().clone(), steps.len(), list.kind);
    for members in batches(list, inputs) {
        let mut is_member = vec![false; count];
        members.iter().for_each(|member| is_member[member.index] = true);
        let mut stacks = stacks(&members, inputs.settings, list)?;
        {
            let mut part = list.part(&is_member, device);
            (part.weights, part.low) = (directions(&mut stacks, count, device)?.into(), None);
            apply[Dtype::F32 as usize](&mut part, steps, tables)?;
        }
        let (list, matmul) = (list.part(&is_member, device), inputs.matmul);
        let mut batch = Batch { device, stacks, list, steps: &mut *steps, tables, matmul };
        transform(&mut batch)?;
        let Batch { mut stacks, list: ParamList { mut weights, mut low, .. }, steps, .. } = batch;
        let (directions, format) =
            (directions(&mut stacks, count, device)?, kind.treatment.precision.format());
        descend::launch(
            &mut weights,
            low.as_mut(),
            &directions,
            WrappingIndex,
            &*steps,
            format,
            kind.dtype,
        )?;
    }
    Ok(())
}

/// The order of the fields brings those of one stack together.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
struct Member<'a> {
    shape: &'a [usize],
    group: usize,
    index: usize,
    len: usize,
}

fn batches<'a, S>(list: &ParamList, inputs: &StepInputs<'a, S>) -> Vec<Vec<Member<'a>>> {
    let members = inputs.registry.params().iter().enumerate().filter_map(|(index, param)| {
        let len = list.weights.get(index).map(|view| view.len()).filter(|&len| len > 0)?;
        Some(Member { shape: param.shape.as_deref()?, group: inputs.group_of[index], index, len })
    });
    let mut members = Vec::from_iter(members);
    members.sort_unstable();
    let (mut full, mut open, mut len) = (Vec::new(), Vec::new(), 0);
    for member in members {
        if len > 0 && len + member.len > BATCH_LEN {
            full.push(mem::take(&mut open));
            len = 0;
        }
        len += member.len;
        open.push(member);
    }
    full.extend((len > 0).then_some(open));
    full
}

fn stacks<'a, S: Copy>(
    members: &[Member<'a>],
    settings: &[Option<S>],
    list: &ParamList,
) -> Result<Vec<Stack<'a, S>>> {
    let runs = members.chunk_by(|a, b| (a.shape, a.group) == (b.shape, b.group));
    let stacks = runs.map(|run| {
        let Member { shape, group, index, len } = run[0];
        Ok(Stack {
            shape,
            settings: settings[group].expect("a list's tensors are in groups of its rule"),
            indices: run.iter().map(|member| member.index).collect(),
            directions: scratch(list.weights.get(index).expect("it is a member"), len * run.len())?,
        })
    });
    stacks.collect()
}

#[kernel]
fn descend(
    weights: &mut f32,
    low: &mut i32,
    direction: f32,
    index: u32,
    step: ParamStep,
    format: StateFormat,
    dtype: Dtype,
) {
    if step.skip {
        return;
    }
    let ([rate, shrink], old) = (step.descent, restore(format, *weights, *low, dtype));
    // An infinite weight, as in a mask, takes no decay, which would make it NaN.
    let new = old - rate.mul_add(direction, if old.is_finite() { shrink * old } else { 0.0 });
    store_weight(format, new, weights, low, dtype, &mut first_noise(step.key, index));
}
