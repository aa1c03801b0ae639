//! Whether a launch's arguments fit together, and what to say when they do not.

use std::ops::Deref;
use std::sync::Arc;

use super::ArgumentKind;
use super::broadcast::ReducedOutputs;
use super::overlap;
use super::planner::Planner;
use crate::backend;
use crate::base::{Error, Result};
use crate::device::{Device, Region, Summary};
use crate::kernel::TypeLayout;

/// An argument, with what the kernel's definition says of its parameter.
pub(super) struct NamedArgument<'a> {
    pub name: &'static str,
    pub writes: bool,
    pub is_slice: bool,
    pub layout: &'static TypeLayout,
    pub kind: &'a ArgumentKind<'a>,
    pub summary: Summary<'a>,
}

/// Whether the kernel is called once, for each tensor or for each element. A launch takes the
/// greatest that any of its arguments needs.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Domain {
    Scalar,
    Tensors,
    Elements,
}

/// The positions in each tensor. A launch on bound lists copies none of them.
pub(super) enum Lens<'a> {
    Bound(&'a [usize]),
    Counted(Arc<[usize]>),
}

impl Deref for Lens<'_> {
    type Target = [usize];

    fn deref(&self) -> &[usize] {
        match self {
            Self::Bound(lens) => lens,
            Self::Counted(lens) => lens,
        }
    }
}

impl ArgumentKind<'_> {
    fn domain(&self) -> Option<Domain> {
        match self {
            Self::Tensors(_) | Self::Shaped(..) | Self::Chunks(..) => Some(Domain::Elements),
            Self::PerTensor(_) => Some(Domain::Tensors),
            Self::Scalar(_) => Some(Domain::Scalar),
            Self::Host(_) | Self::Index { .. } | Self::Unused => None,
        }
    }
}

impl NamedArgument<'_> {
    /// One of the argument's tensors, as the caller would write it.
    pub fn tensor(&self, index: usize) -> String {
        match self.kind.regions().len() {
            1 => format!("`{}`", self.name),
            _ => format!("`{}[{index}]`", self.name),
        }
    }
}

pub(super) fn count(number: usize, noun: &str) -> String {
    format!("{number} {noun}{}", if number == 1 { "" } else { "s" })
}

/// What the launch runs over, and the length of each tensor. A launch with shapes or rows has
/// `counted` those already.
pub(super) fn extent<'a>(
    args: &[NamedArgument<'a>],
    counted: Option<Arc<[usize]>>,
    reduced: ReducedOutputs,
    lists_are_checked: bool,
) -> Result<(Domain, Lens<'a>)> {
    let finest = args.iter().rev().max_by_key(|arg| arg.kind.domain());
    let Some((lead, domain)) = finest.and_then(|arg| Some((arg, arg.kind.domain()?))) else {
        return Err(Error::invalid(
            "no argument is on a device, so there is nothing to run over; pass a buffer, or call \
             the function directly",
        ));
    };
    let is_counted = counted.is_some();
    let lens = match (counted, lead.kind.bound()) {
        (Some(lens), _) => Lens::Counted(lens),
        (None, Some(list)) => Lens::Bound(&list.lens),
        (None, None) => Lens::Counted(lead.kind.regions().iter().map(Region::len).collect()),
    };
    for arg in args {
        let (name, leader) = (arg.name, lead.name);
        match arg.kind {
            kind if kind.domain() == Some(domain) && (is_counted || lists_are_checked) => {}
            kind if kind.domain() == Some(domain) => same_lengths(arg, lead, domain)?,
            ArgumentKind::Unused => {}
            _ if arg.writes => {
                let fix = match reduced {
                    ReducedOutputs::Gradients { .. } => {
                        "to sum them, pass one element with `shaped_mut(&[])`"
                    }
                    _ => "return a result and `reduce` it instead",
                };
                return Err(Error::invalid(format!(
                    "the kernel runs for each value of `{leader}`, and all those runs would write \
                     one value of `{name}`; {fix}"
                )));
            }
            ArgumentKind::PerTensor(values) if values.len() != lens.len() => {
                return Err(Error::invalid(format!(
                    "`{name}` has {} but `{leader}` has {}; pass one value for each tensor",
                    count(values.len(), "value"),
                    count(lens.len(), "tensor"),
                )));
            }
            ArgumentKind::Index { may_wrap: false }
                if arg.layout.words() == 1 && !lists_are_checked =>
            {
                if let Some(long) = lens.iter().position(|&len| len as u64 > 1 << 32) {
                    return Err(Error::invalid(format!(
                        "{} has {} elements, more than the `u32` index `{name}` can count; make \
                         it a `u64`",
                        lead.tensor(long),
                        lens[long],
                    )));
                }
            }
            _ => {}
        }
    }
    Ok((domain, lens))
}

fn same_lengths(arg: &NamedArgument, lead: &NamedArgument, domain: Domain) -> Result<()> {
    let (regions, expected) = (arg.kind.regions(), lead.kind.regions());
    if regions.len() != expected.len() {
        return Err(Error::invalid(format!(
            "`{}` has {} but `{}` has {}; pass lists of the same length",
            arg.name,
            count(regions.len(), "tensor"),
            lead.name,
            expected.len(),
        )));
    }
    let both_bound = arg.kind.bound().zip(lead.kind.bound());
    if std::ptr::eq(arg, lead) || both_bound.is_some_and(|(a, b)| a.lens == b.lens) {
        return Ok(());
    }
    let mut pairs = regions.iter().zip(expected);
    let Some(index) = pairs.position(|(a, b)| a.len() != b.len()) else { return Ok(()) };
    let noun = if domain == Domain::Elements { "element" } else { "value" };
    Err(Error::invalid(format!(
        "{} has {} but {} has {}; pass arguments of the same length, in the same order",
        arg.tensor(index),
        count(regions[index].len(), noun),
        lead.tensor(index),
        expected[index].len(),
    )))
}

/// The one device that holds the arguments. Inputs on [`backend::host`] go with any device.
pub(super) fn device<'a>(args: &[NamedArgument<'a>]) -> Result<&'a Device> {
    let host = backend::host();
    let mut first = None;
    for arg in args {
        let is_on_host = match arg.kind {
            ArgumentKind::Scalar(value) => !arg.writes && value.device() == host,
            ArgumentKind::PerTensor(values) => values.len() == 0 && values.device() == host,
            _ => false,
        };
        let to_check =
            if arg.summary.mixes_devices { usize::MAX } else { usize::from(!is_on_host) };
        for (index, region) in arg.kind.regions().iter().enumerate().take(to_check) {
            let (lead, lead_index, device) = *first.get_or_insert((arg, index, region.device()));
            if region.device() != device {
                return Err(two_devices(
                    (&arg.tensor(index), region.device()),
                    (&lead.tensor(lead_index), device),
                ));
            }
        }
    }
    Ok(first.map_or(host, |(_, _, device)| device))
}

/// Checks that no argument which is written shares memory with another.
pub(super) fn disjoint(args: &[NamedArgument], has_shapes: bool) -> Result<()> {
    let tensors =
        args.iter().flat_map(|arg| arg.kind.regions().iter().enumerate().map(move |it| (arg, it)));
    let mut pair = overlap::find(tensors.clone().map(|(arg, (_, region))| (*region, arg.writes)));
    if has_shapes && pair.is_some() {
        // Their elements may still interleave. Such a launch has no lists, so pairs are few.
        let all = Vec::from_iter(tensors.clone().map(|(arg, (_, region))| {
            let layout =
                if let ArgumentKind::Shaped(_, layout) = arg.kind { Some(*layout) } else { None };
            ((*region, layout), arg.writes)
        }));
        let mut pairs = (0..all.len()).flat_map(|b| (0..b).map(move |a| [a, b]));
        pair = pairs
            .find(|&[a, b]| (all[a].1 || all[b].1) && overlap::may_share([all[a].0, all[b].0]));
    }
    let Some(pair) = pair else { return Ok(()) };
    let [one, other] = pair.map(|position| {
        tensors.clone().nth(position).map(|(arg, (index, _))| arg.tensor(index)).unwrap_or_default()
    });
    Err(Error::invalid(format!(
        "{one} and {other} overlap in memory, and the kernel writes to one; pass each range once"
    )))
}

fn two_devices((one, here): (&str, &Device), (other, there): (&str, &Device)) -> Error {
    let (here, there) = (here.name(), there.name());
    Error::invalid(format!(
        "{one} is on {here} but {other} is on {there}; put all arguments on one device"
    ))
}

/// Where a reduction goes, and whether it has a result for each tensor.
pub(super) fn totals<'a>(planner: &Planner, out: &ArgumentKind<'a>) -> Result<(Region<'a>, bool)> {
    let tensors = planner.lens.len();
    let (region, each) = match out {
        ArgumentKind::Scalar(region) => (*region, false),
        ArgumentKind::PerTensor(_) if planner.domain != Domain::Elements => {
            return Err(Error::invalid("there are no tensors to reduce one by one; use `reduce`"));
        }
        ArgumentKind::PerTensor(region) if region.len() == tensors => (*region, true),
        ArgumentKind::PerTensor(region) => {
            return Err(Error::invalid(format!(
                "`out` has {} but the arguments have {}; pass one value for each tensor",
                count(region.len(), "value"),
                count(tensors, "tensor"),
            )));
        }
        _ => {
            return Err(Error::invalid(
                "`out` must be a `&mut Scalar` or a `&mut PerTensor`, or a tensor beside a shape",
            ));
        }
    };
    let is_on_host = tensors == 0 || (!each && planner.device == backend::host());
    if region.device() != planner.device && !is_on_host {
        return Err(two_devices(("`out`", region.device()), ("the input", planner.device)));
    }
    Ok((region, each))
}
