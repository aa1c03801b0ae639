//! Whether a launch's arguments fit together, and what to say when they do not.

use std::mem::discriminant;

use super::{Domain, Plan, Sinks};
use crate::argument::Given;
use crate::kernel::Shape;
use crate::memory::Region;
use crate::{Device, Error, Result, overlap};

pub(super) struct Named<'a> {
    pub name: &'static str,
    pub writes: bool,
    pub shape: &'static Shape,
    pub given: &'a Given<'a>,
    pub survey: Survey,
}

/// What one pass over an argument finds. For a long list, it spares most checks their own pass.
#[derive(Default)]
pub(super) struct Survey {
    pub has_loans: bool,
    pub mixes_formats: bool,
    mixes_devices: bool,
}

impl Survey {
    pub fn of(regions: &[Region]) -> Self {
        let mut survey = Self::default();
        let Some(&first) = regions.first() else { return survey };
        for region in regions {
            survey.has_loans |= region.loan().is_some();
            survey.mixes_formats |= discriminant(&region.format()) != discriminant(&first.format());
            survey.mixes_devices |= region.device() != first.device();
        }
        survey
    }
}

impl Named<'_> {
    /// One of the argument's tensors, as the caller would write it.
    fn tensor(&self, index: usize) -> String {
        match self.given.regions().len() {
            1 => format!("`{}`", self.name),
            _ => format!("`{}[{index}]`", self.name),
        }
    }
}

fn count(number: usize, noun: &str) -> String {
    format!("{number} {noun}{}", if number == 1 { "" } else { "s" })
}

/// What the launch runs over, and the length of each tensor. Shapes have been `broadcast` already.
pub(super) fn extent(
    args: &[Named],
    broadcast: Option<usize>,
    sinks: Sinks,
) -> Result<(Domain, Vec<usize>)> {
    let finest = args.iter().rev().max_by_key(|arg| arg.given.domain());
    let Some((lead, domain)) = finest.and_then(|arg| Some((arg, arg.given.domain()?))) else {
        return Err(Error::invalid(
            "no argument is on a device, so there is nothing to run over; pass a buffer, or call \
             the function directly",
        ));
    };
    let own_lens = || lead.given.regions().iter().map(Region::len).collect();
    let lens: Vec<_> = broadcast.map_or_else(own_lens, |positions| vec![positions]);
    for arg in args {
        let (name, leader) = (arg.name, lead.name);
        match arg.given {
            given if given.domain() == Some(domain) && broadcast.is_some() => {}
            given if given.domain() == Some(domain) => same_lengths(arg, lead, domain)?,
            Given::Unused => {}
            _ if arg.writes => {
                let fix = match sinks {
                    Sinks::Gradients(_) => "to sum them, pass one element with `shaped_mut(&[])`",
                    _ => "return a result and `reduce` it instead",
                };
                return Err(Error::invalid(format!(
                    "the kernel runs for each value of `{leader}`, and all those runs would write \
                     one value of `{name}`; {fix}"
                )));
            }
            Given::PerTensor(values) if values.len() != lens.len() => {
                return Err(Error::invalid(format!(
                    "`{name}` has {} but `{leader}` has {}; pass one value for each tensor",
                    count(values.len(), "value"),
                    count(lens.len(), "tensor"),
                )));
            }
            Given::Index { may_wrap: false } if arg.shape.words() == 1 => {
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

fn same_lengths(arg: &Named, lead: &Named, domain: Domain) -> Result<()> {
    let (regions, expected) = (arg.given.regions(), lead.given.regions());
    if regions.len() != expected.len() {
        return Err(Error::invalid(format!(
            "`{}` has {} but `{}` has {}; pass lists of the same length",
            arg.name,
            count(regions.len(), "tensor"),
            lead.name,
            expected.len(),
        )));
    }
    if std::ptr::eq(arg, lead) {
        return Ok(());
    }
    match regions.iter().zip(expected).position(|(ours, theirs)| ours.len() != theirs.len()) {
        None => Ok(()),
        Some(index) => Err(Error::invalid(format!(
            "{} has {} but {} has {}; pass arguments of the same length, in the same order",
            arg.tensor(index),
            count(
                regions[index].len(),
                if domain == Domain::Elements { "element" } else { "value" }
            ),
            lead.tensor(index),
            expected[index].len(),
        ))),
    }
}

/// The one device that holds the arguments, but for values that the host lends to any.
pub(super) fn device<'a>(args: &[Named<'a>]) -> Result<&'a Device> {
    let host = Device::host();
    let mut first = None;
    for arg in args {
        let is_lent = match arg.given {
            Given::Scalar(value) => !arg.writes && value.device() == host,
            Given::PerTensor(values) => values.len() == 0 && values.device() == host,
            _ => false,
        };
        let to_check = if is_lent {
            0
        } else if arg.survey.mixes_devices {
            usize::MAX
        } else {
            1
        };
        for (index, region) in arg.given.regions().iter().enumerate().take(to_check) {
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

pub(super) fn disjoint(args: &[Named], has_shapes: bool) -> Result<()> {
    let tensors =
        args.iter().flat_map(|arg| arg.given.regions().iter().enumerate().map(move |it| (arg, it)));
    let mut pair = overlap::find(tensors.clone().map(|(arg, (_, region))| (*region, arg.writes)));
    if has_shapes && pair.is_some() {
        // Their elements may still interleave. Such a launch has no lists, so pairs are few.
        let all = Vec::from_iter(tensors.clone().map(|(arg, (_, region))| {
            let layout =
                if let Given::Shaped(_, layout) = arg.given { Some(*layout) } else { None };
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

fn two_devices(one: (&str, &Device), other: (&str, &Device)) -> Error {
    Error::invalid(format!(
        "{} is on {} but {} is on {}; put all arguments on one device",
        one.0,
        one.1.name(),
        other.0,
        other.1.name(),
    ))
}

/// Where a reduction goes, and whether it has a result for each tensor.
pub(super) fn totals<'a>(plan: &Plan, out: &Given<'a>) -> Result<(Region<'a>, bool)> {
    let tensors = plan.lens.len();
    let (region, each) = match out {
        Given::Scalar(region) => (*region, false),
        Given::PerTensor(_) if plan.domain != Domain::Elements => {
            return Err(Error::invalid("there are no tensors to reduce one by one; use `reduce`"));
        }
        Given::PerTensor(region) if region.len() == tensors => (*region, true),
        Given::PerTensor(region) => {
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
    let is_lent = tensors == 0 || (!each && plan.device == Device::host());
    if region.device() != plan.device && !is_lent {
        return Err(two_devices(("`out`", region.device()), ("the input", plan.device)));
    }
    Ok((region, each))
}
