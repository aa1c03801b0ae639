//! Packs the tensors of a launch into as few dispatches as the limit on bindings allows.

use super::source::{AccessUnit, LAUNCH_WORDS, Launch, Program, Quirks, Row, row_words};
use crate::backend::gpu::{Geometry, MOST_NARROW_POSITIONS, Variant, Variants};
use crate::base::{Error, Format, Result};
use crate::device::{LONGEST_RUN, Plan, Region, Rows};

/// How many of the latest dispatches a segment tries to join.
const OPEN_DISPATCHES: usize = 16;
/// wgpu does not tell a GPU's size, and this many workgroups fill any.
const FILLING_WORKGROUPS: usize = 2048;
/// A launch that stores keeps more workgroups than a reduction, since the last to finish leave the GPU idle.
pub const STORING_WORKGROUPS: usize = 4 * FILLING_WORKGROUPS;
/// Reading the table costs a thread about as much as a round, so a workgroup that stores takes up to this many.
const MOST_STORING_ROUNDS: usize = 8;

/// What the adapter allows a dispatch.
#[derive(Clone, Copy)]
pub struct Limits {
    pub window_bytes: u64,
    /// The most windows that it binds.
    pub windows: usize,
    pub table_words: usize,
    /// A launch that stores takes several rounds to a workgroup only if it keeps this many.
    pub storing_workgroups: usize,
    pub quirks: Quirks,
}

/// One sweep over a list: the kernel's over the plan's tensors, or a merge's over chunks' totals.
pub struct Pass<'a> {
    pub variants: Variants,
    pub lists: Vec<&'a [Region<'a>]>,
    pub lens: &'a [usize],
    /// The lists whose lengths are in the table too.
    pub chunked: Vec<&'a [Region<'a>]>,
    /// For a row kernel, the most rows that a group takes.
    pub rows_in_group: Option<usize>,
}

/// The part of a tensor in which every list stays within one window.
pub struct Segment {
    pub tensor: usize,
    pub chunks: usize,
    start: usize,
    len: usize,
    first_total: usize,
    rounds: usize,
    unit: AccessUnit,
}

/// Segments that share a program and a bind group.
#[derive(Default)]
pub struct Dispatch {
    variant: usize,
    unit: AccessUnit,
    rounds: usize,
    /// The address at which each window starts.
    pub windows: Vec<u64>,
    pub workgroups: usize,
    first_workgroups: Vec<u32>,
    /// See [`Launch::row_workgroups`].
    row_workgroups: usize,
    rows: Vec<u32>,
}

impl Limits {
    fn window_of(self, address: u64) -> u64 {
        address & !(self.window_bytes - 1)
    }

    /// The `kw_Place` of an address, after adding its window to `windows`.
    pub fn place(self, address: u64, windows: &mut Vec<u64>) -> [u32; 2] {
        let window = self.window_of(address);
        let index = windows.iter().position(|&known| known == window).unwrap_or_else(|| {
            windows.push(window);
            windows.len() - 1
        });
        [index as u32, (address - window) as u32]
    }

    /// The elements of `region` that lie in its first window.
    pub fn within_window(self, region: Region) -> usize {
        let room = self.window_of(region.address()) + self.window_bytes - region.address();
        if region.bytes() as u64 <= room {
            region.len()
        } else {
            room as usize / region.format().size()
        }
    }

    pub fn check_strided(self, region: Region) -> Result<()> {
        match self.within_window(region) {
            within if within == region.len() => Ok(()),
            within => Err(too_large_for_strides(format!(
                "each tensor must lie within one binding of {} bytes, and one that spans {} \
                 elements leaves its binding after {within}",
                self.window_bytes,
                region.len()
            ))),
        }
    }
}

fn too_large_for_strides(limit: String) -> Error {
    let message = format!(
        "with strides or broadcasting on wgpu, {limit}; `narrow` the outermost axis, and launch \
         for each part"
    );
    Error::unsupported(message)
}

pub fn too_large(what: &str) -> Error {
    let message = format!("{what} too large for one binding on this adapter; split the launch");
    Error::unsupported(message)
}

/// The widest unit that can access a region without touching its neighbours.
fn widest_unit(region: Region) -> AccessUnit {
    // Only our own allocations are padded to whole vectors.
    let ends_well = region.borrow().is_none() || region.bytes().is_multiple_of(16);
    // A vector of bytes would take 16 copies of the kernel.
    let suits = region.format().size() > 1 && !matches!(region.format(), Format::Words(_));
    match region.address() % 16 {
        0 if ends_well && suits => AccessUnit::Vectors,
        offset if offset % 4 == 0 => AccessUnit::Words,
        _ => AccessUnit::Unaligned,
    }
}

/// For each tensor that a row kernel writes, the widest unit of which it writes only whole ones.
fn units_of_rows(variant: &Variant) -> impl Iterator<Item = AccessUnit> {
    variant.all_lists().filter(|list| list.access.writes()).map(|list| {
        let width =
            variant.groups().map_or(1, |groups| groups.stored_width(variant.def(), list.operand));
        match (list.format, list.format.size() * width) {
            (Format::Words(_), _) => AccessUnit::Words,
            (_, 16..) => AccessUnit::Vectors,
            (_, 4..) => AccessUnit::Words,
            _ => AccessUnit::Unaligned,
        }
    })
}

impl<'a> Pass<'a> {
    pub fn of_plan(plan: &Plan<'a>, quirks: Quirks) -> Self {
        Self {
            variants: Variants::of_plan(plan, quirks.group_limits()),
            lists: plan.lists().collect(),
            lens: plan.lens,
            chunked: plan.chunked_lists().collect(),
            rows_in_group: plan.rows().map(Rows::rows_in_group),
        }
    }

    /// The unit of a launch with strides. Such a launch cannot be cut into segments.
    fn strided_unit(&self, limits: Limits) -> Result<Option<AccessUnit>> {
        let variant = &self.variants.all[0];
        let Some(pattern) = &variant.pattern else { return Ok(None) };
        let regions = self.lists.iter().copied().flatten().copied();
        regions.clone().try_for_each(|region| limits.check_strided(region))?;
        if pattern.is_wide {
            return Err(too_large_for_strides(format!(
                "a launch has at most {MOST_NARROW_POSITIONS} elements"
            )));
        }
        if variant.groups().is_some() {
            // A binding's last vector may be cut off, unless the buffer is ours.
            let ends_well = |it: Region| {
                it.borrow().is_none() || (it.address() + it.bytes() as u64).is_multiple_of(16)
            };
            let widest = if regions.clone().all(ends_well) {
                AccessUnit::Vectors
            } else {
                AccessUnit::Words
            };
            return Ok(self.variants.all.iter().flat_map(units_of_rows).chain([widest]).min());
        }
        let finest = regions.map(widest_unit).min().unwrap_or(AccessUnit::Unaligned);
        let fits = |&unit: &AccessUnit| {
            unit <= finest && limits.quirks.geometry(variant, unit).width <= pattern.width
        };
        Ok([AccessUnit::Vectors, AccessUnit::Words, AccessUnit::Unaligned].into_iter().find(fits))
    }

    /// The segments, in the list's order. Their chunks' totals are numbered in that order too.
    pub fn segments(&self, limits: Limits) -> Result<Vec<Segment>> {
        let lens = self.lens.iter().copied();
        let elements: usize = lens.clone().sum();
        let geometries = self.variants.all.iter().map(|variant| {
            [AccessUnit::Unaligned, AccessUnit::Words, AccessUnit::Vectors].map(|unit| {
                let geometry = limits.quirks.geometry(variant, unit);
                let of_elements = || rounds(variant, geometry, elements, limits);
                (geometry, self.rows_in_group.unwrap_or_else(of_elements))
            })
        });
        let geometries: Vec<_> = geometries.collect();
        let (reduces, strided_unit) =
            (self.variants.all[0].combiner().is_some(), self.strided_unit(limits)?);

        let (mut segments, mut first_total) = (Vec::with_capacity(lens.len()), 0);
        for (tensor, whole) in lens.enumerate() {
            let mut start = 0;
            loop {
                let rests = self.lists.iter().map(|regions| regions[tensor].part(start, whole));
                let (len, unit) = match strided_unit {
                    Some(unit) => (whole, unit),
                    None => rests.fold((whole, AccessUnit::Vectors), |(len, finest), rest| {
                        (len.min(limits.within_window(rest)), finest.min(widest_unit(rest)))
                    }),
                };
                let (geometry, rounds) = geometries[self.variants.index_of(tensor)][unit as usize];
                // A group's rounds go through its own rows, and take in no further groups.
                let covered = if self.rows_in_group.is_some() { 1 } else { rounds };
                let chunks = geometry.chunks(len, covered, reduces);
                if chunks > 0 {
                    segments.push(Segment {
                        tensor,
                        chunks,
                        start,
                        len,
                        first_total,
                        rounds,
                        unit,
                    });
                }
                (start, first_total) = (start + len, first_total + chunks);
                if start == whole {
                    break;
                } else if len == 0 {
                    return Err(too_large("a `PerTensor` is"));
                }
            }
        }
        Ok(segments)
    }

    /// Every dispatch binds `common` first, and has `argument_words` in its table. It binds more than
    /// `usual` windows only if one tensor needs that.
    pub fn dispatches(
        &self,
        segments: &[Segment],
        common: &[u64],
        argument_words: usize,
        limits: Limits,
        usual: usize,
    ) -> Result<Vec<Dispatch>> {
        let room = limits.table_words.saturating_sub(LAUNCH_WORDS + argument_words);
        let most_rows = room / (1 + row_words(self.lists.len() + self.chunked.len()));
        let mut dispatches: Vec<Dispatch> = Vec::new();
        let (mut addresses, mut needed) = (Vec::new(), Vec::new());
        for segment in segments {
            let variant = self.variants.index_of(segment.tensor);
            addresses.clear();
            needed.clear();
            // An empty tensor has no memory, and so no window.
            for regions in &self.lists {
                let part = regions[segment.tensor].part(segment.start, segment.len);
                let address = (part.len() > 0).then(|| part.address());
                address.inspect(|address| _ = limits.place(*address, &mut needed));
                addresses.push(address);
            }

            let fits = |dispatch: &Dispatch| {
                let new = needed.iter().filter(|window| !dispatch.windows.contains(window)).count();
                (dispatch.variant, dispatch.unit) == (variant, segment.unit)
                    && (new == 0 || dispatch.windows.len() + new <= usual.min(limits.windows))
                    && dispatch.first_workgroups.len() < most_rows
                    && dispatch.workgroups + segment.chunks <= i32::MAX as usize
            };
            let open = dispatches.len().saturating_sub(OPEN_DISPATCHES);
            let index = dispatches[open..].iter().rposition(fits).map(|index| open + index);
            let index = index.unwrap_or_else(|| {
                let (unit, rounds, windows) = (segment.unit, segment.rounds, common.to_vec());
                dispatches.push(Dispatch { variant, unit, rounds, windows, ..Dispatch::default() });
                dispatches.len() - 1
            });

            let Dispatch { windows, workgroups, first_workgroups, row_workgroups, rows, .. } =
                &mut dispatches[index];
            let is_even = *workgroups == 0 || *row_workgroups == segment.chunks;
            *row_workgroups = if is_even { segment.chunks } else { 0 };
            first_workgroups.push(*workgroups as u32);
            *workgroups += segment.chunks;
            let [len, tensor, first_total] =
                [segment.len, segment.tensor, segment.first_total].map(|it| it as u32);
            let row =
                Row { len, tensor, first_total, first_index: bytemuck::cast(segment.start as u64) };
            rows.extend_from_slice(bytemuck::cast_slice(&[row]));
            for address in &addresses {
                rows.extend(address.map_or([0; 2], |at| limits.place(at, windows)));
            }
            rows.extend(
                self.chunked.iter().flat_map(|regions| [regions[segment.tensor].len() as u32, 0]),
            );
            if windows.len() > limits.windows {
                return Err(Error::unsupported(format!(
                    "its arguments lie in {} buffers, and this adapter binds {}; split the kernel",
                    windows.len(),
                    limits.windows
                )));
            }
        }
        Ok(dispatches)
    }
}

fn rounds(variant: &Variant, geometry: Geometry, elements: usize, limits: Limits) -> usize {
    if variant.merges() {
        // A merge of totals is small, and another pass would cost more than its idle threads do.
        LONGEST_RUN
    } else if variant.combiner().is_some() {
        geometry.rounds(elements, true, FILLING_WORKGROUPS)
    } else {
        (elements / geometry.round() / limits.storing_workgroups).clamp(1, MOST_STORING_ROUNDS)
    }
}

impl Dispatch {
    /// The first `common` windows hold values.
    pub fn program(&self, pass: &Pass, common: usize, quirks: Quirks) -> Program {
        let variant = pass.variants.all[self.variant].clone();
        Program { variant, windows: self.windows.len(), common, unit: self.unit, quirks }
    }

    /// The start of `kw_table`. `shared` has the fields that all dispatches of a pass have in common.
    pub fn header(&self, shared: Launch, arguments: &[u32]) -> Vec<u32> {
        let own = [self.first_workgroups.len(), self.workgroups, self.row_workgroups, self.rounds];
        let [rows, workgroups, row_workgroups, rounds] = own.map(|field| field as u32);
        let launch = Launch { rows, workgroups, row_workgroups, rounds, ..shared };
        [bytemuck::cast_slice(&[launch]), arguments].concat()
    }

    pub fn table(&self, header: &[u32]) -> Vec<u32> {
        [header, &self.first_workgroups, &self.rows].concat()
    }
}
