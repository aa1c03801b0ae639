//! How a GPU shares a row among a group of threads.
//!
//! The longest sweeps over slices of one length are *packed*: in each round a thread takes a few packs
//! of consecutive items, as in any other launch. If one round covers the row, its packs stay in
//! registers from the first loop to the last. Every other loop takes one turn at a time from memory.

use crate::device::{Operand, Plan, Region, Rows, SliceAxis};
use crate::kernel::{Def, LoopDef};

/// The widest load that one instruction makes.
const VECTOR_BYTES: usize = 16;
const WIDEST_PACK: usize = 8;
/// The registers that a thread should spend on a row's packs.
pub const WANTED_WORDS: usize = 56;
/// The most registers that a whole group may spend on them.
const MOST_GROUP_WORDS: usize = 48 << 10;
/// A thread's packs in a row that is read once for each loop. With more, fewer threads hide the waits
/// for memory. With fewer, more rows are under way at once than the cache can hold.
const STREAMED_PACKS: usize = 16;
const LEAST_STREAMING_GROUP: usize = 256;

/// What a back end allows a group.
#[derive(Clone, Copy)]
pub struct GroupLimits {
    /// The threads in a block that holds several groups.
    pub block: usize,
    /// The largest group that may share a block.
    pub shared_group: usize,
    pub largest_group: usize,
    /// The packs that a thread may take in a round, each of which is a copy of the loop's body.
    pub packs: usize,
    /// The most registers that a thread may spend on them.
    pub words: usize,
    /// The words of memory through which a block's threads exchange values, if each needs a place there.
    pub exchange_words: Option<usize>,
}

/// What a program needs to know of a launch's rows when it is compiled.
#[derive(Clone, PartialEq, Eq, Hash)]
pub struct GroupPattern {
    pub block: usize,
    pub group: usize,
    pub width: usize,
    /// A thread's packs in a round.
    pub packs: usize,
    pub is_one_round: bool,
    /// The registers in which a thread keeps its packs.
    pub kept_words: usize,
    pub fit: Fit,
    /// Whether a group stays for several rows.
    pub has_sums: bool,
    /// For each parallel loop, whether it is packed.
    pub packed_loops: Vec<bool>,
    /// One for each operand.
    pub slices: Vec<Option<SlicePattern>>,
}

/// How rows end, in packs.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub enum Fit {
    /// They fill exactly one round.
    Exact,
    WholePacks,
    /// The last pack may be partly beyond the row.
    Ragged,
    /// So may the first, since packs are aligned in memory and rows are not.
    Shifted,
}

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub struct SlicePattern {
    pub as_long_as: usize,
    pub is_strided: bool,
    pub is_chunked: bool,
    pub is_filled: bool,
    pub is_summed: bool,
    /// Whether a packed loop takes its items or its length.
    pub is_packed: bool,
    pub is_in_registers: bool,
    /// Whether it is nowhere else.
    pub is_scratch: bool,
}

/// The words of the largest value that a group's threads exchange.
pub fn exchanged_words(def: &Def) -> usize {
    let totals = def
        .rows
        .iter()
        .flat_map(|rows| rows.parallel.iter().map(|it| &it.totals).chain(rows.broadcasts));
    totals.map(|layout| layout.words()).max().unwrap_or(1)
}

/// The facts about a plan's slices from which the pattern is chosen.
struct SliceFacts<'a> {
    plan: &'a Plan<'a>,
    axes: Vec<SliceAxis>,
    loops: &'static [LoopDef],
    /// The length of the packed slices, or without any that of the longest.
    len: usize,
    packed_loops: Vec<bool>,
    /// The packed slices that have tensors, and one tensor of each.
    packed: Vec<(usize, Region<'a>)>,
}

impl<'a> SliceFacts<'a> {
    fn new(plan: &'a Plan<'a>, rows: &Rows, tensor: usize) -> Self {
        let none = SliceAxis {
            len: 0,
            stride: 1,
            as_long_as: 0,
            like: usize::MAX,
            is_scratch: false,
            is_chunked: false,
            is_filled: false,
            is_summed: false,
        };
        let axes = Vec::from_iter(rows.slices.iter().map(|axis| axis.unwrap_or(none)));
        let loops = plan.kernel.def().rows.map_or(&[][..], |rows| rows.parallel);
        let counted =
            loops.iter().filter_map(|each| each.bounds.iter().min_by_key(|&&at| axes[at].len));
        let lead = counted.max_by_key(|&&at| axes[at].len).copied();
        let is_packed = |each: &LoopDef| {
            !each.bounds.is_empty()
                && lead.is_some_and(|lead| {
                    axes[lead].len > 0 && each.slices().all(|at| axes[at].like == axes[lead].like)
                })
        };
        let packed_loops = Vec::from_iter(loops.iter().map(is_packed));
        let longest = axes.iter().map(|axis| axis.len).max().unwrap_or(0);
        let len =
            lead.filter(|_| packed_loops.contains(&true)).map_or(longest, |lead| axes[lead].len);
        let mut facts = Self { plan, axes, loops, len, packed_loops, packed: Vec::new() };
        let regions = (0..plan.operands.len()).filter(|&at| facts.uses(at, true) > 0);
        facts.packed = regions
            .filter_map(|at| Some((at, *plan.operands[at].regions().get(tensor)?)))
            .collect();
        facts
    }

    /// How many of the packed loops, or of the others, take a slice's items.
    fn uses(&self, slice: usize, packed: bool) -> usize {
        let loops = self
            .loops
            .iter()
            .zip(&self.packed_loops)
            .filter(|(_, is_packed)| **is_packed == packed);
        loops.filter(|(each, _)| each.items.iter().any(|item| item.0 == slice)).count()
    }

    /// The numbers whose remainders say where a slice's rows start in a pack: the first row's place
    /// in each tensor, and the distances between rows.
    fn starts(&self, slice: usize) -> impl Iterator<Item = usize> {
        let strides = self.plan.strided().and_then(|it| it.strides_of(slice));
        let origin = strides.map_or(0, |(_, strides)| strides.origin);
        let first = self.plan.operands[slice]
            .regions()
            .iter()
            .map(move |it| (it.address() as usize >> it.format().size().ilog2()) + origin);
        let distances =
            strides.into_iter().flat_map(|(space, it)| space.shape.iter().zip(&it.strides));
        let distances = distances.map(|(&len, &stride)| if len > 1 { stride as usize } else { 0 });
        first.chain(distances).chain(self.axes[slice].is_summed.then_some(self.len))
    }

    /// The widest pack that every slice allows, and how rows end in those.
    fn width(&self) -> (usize, Fit) {
        let sizes = self.packed.iter().map(|(at, region)| {
            if self.axes[*at].stride == 1 { region.format().size() } else { 0 }
        });
        let widest =
            VECTOR_BYTES.checked_div(sizes.min().unwrap_or(0)).map_or(1, |it| it.min(WIDEST_PACK));
        let mut widths =
            (1..=widest.ilog2()).rev().map(|power| 1 << power).filter(|&width| width <= self.len);
        let fit = |width: usize| {
            let phases = |slice| self.starts(slice).map(move |start| start & (width - 1));
            if self.packed.iter().all(|(at, _)| phases(*at).all(|phase| phase == 0)) {
                let chunked = self.packed.iter().filter(|(at, _)| self.axes[*at].is_chunked);
                let ends =
                    chunked.flat_map(|(at, _)| self.plan.operands[*at].regions()).map(Region::len);
                let is_whole = ends.chain([self.len]).all(|end| end & (width - 1) == 0);
                return Some(if is_whole { Fit::WholePacks } else { Fit::Ragged });
            }
            let is_alike = |&(at, _): &(usize, _)| {
                !self.axes[at].is_summed
                    && !self.axes[at].is_chunked
                    && phases(at).eq(phases(self.packed[0].0))
            };
            // A short row would be mostly its two partial packs.
            (self.len >= 16 * width && self.packed.iter().all(is_alike)).then_some(Fit::Shifted)
        };
        widths.find_map(|width| Some((width, fit(width)?))).unwrap_or((1, Fit::WholePacks))
    }

    /// Whether no tensor that is in chunks ends with a shorter one.
    fn has_even_rows(&self) -> bool {
        let distinct =
            self.axes.iter().enumerate().filter(|&(at, axis)| axis.is_chunked && axis.like == at);
        let mut regions =
            distinct.map(|(_, axis)| (self.plan.operands[axis.as_long_as].regions(), axis.len));
        regions.all(|(regions, len)| regions.iter().all(|region| region.len().is_multiple_of(len)))
    }

    /// Whether a packed slice is worth keeping in registers, and can be kept there.
    fn suits_registers(&self, slice: usize) -> bool {
        let (def, uses) = (self.plan.kernel.def(), self.uses(slice, true));
        if !def.operand(slice).1.writes() {
            let strides = self.plan.strided().and_then(|it| it.strides_of(slice));
            return uses > 1 || strides.is_some_and(|(_, it)| it.inner_stride() != 0);
        }
        let is_own =
            self.uses(slice, false) == 0 && def.slice(slice).is_some_and(|it| !it.is_indexed);
        // One that is updated is loaded with the others, so that a thread waits for memory only once.
        is_own && (uses > 1 || self.axes[slice].is_summed || def.operand(slice).1.reads())
    }
}

impl GroupPattern {
    /// The pattern for the storage types of one of the plan's tensors.
    pub fn new(plan: &Plan, rows: &Rows, tensor: usize, limits: GroupLimits) -> Self {
        let facts = SliceFacts::new(plan, rows, tensor);
        let (width, mut fit) = facts.width();
        let all_packs =
            (facts.len + if fit == Fit::Shifted { width - 1 } else { 0 }).div_ceil(width);
        let kept = Vec::from_iter(facts.packed.iter().filter(|(at, _)| facts.suits_registers(*at)));
        let is_scratch = |at: usize| plan.is_scratch(at) && facts.uses(at, true) > 0;
        let scratch = (0..plan.operands.len()).filter(|&at| is_scratch(at));
        let scratch_words: usize =
            scratch.map(|at| plan.kernel.def().operand(at).2.words() * width).sum();
        let words: usize =
            kept.iter().map(|(_, region)| (region.format().size() * width).div_ceil(4)).sum();
        // Scratch partly takes over the registers of the packs that it is computed from.
        let words = words + scratch_words / 2;

        let room = limits
            .exchange_words
            .map_or(usize::MAX, |words| words / exchanged_words(plan.kernel.def()));
        let [block, largest] =
            [limits.block, limits.largest_group].map(|it| 1 << it.min(room).max(1).ilog2());
        let largest = if facts.loops.is_empty() { 1 } else { largest };
        let most_packs = limits.packs;
        let wanted = (WANTED_WORDS / words.max(1)).clamp(1, most_packs);
        let packs_in = |group: usize| all_packs.div_ceil(group).max(1);
        let fits = |&group: &usize| {
            packs_in(group) <= most_packs
                && packs_in(group) * words <= limits.words.min(MOST_GROUP_WORDS / group)
        };
        // Half the threads are better if fewer of their packs lie beyond the row.
        let group = all_packs.div_ceil(wanted).next_power_of_two().min(largest);
        let best =
            [group, group.div_ceil(2)].into_iter().filter(fits).min_by_key(|&it| it * packs_in(it));
        let group = best.or((scratch_words > 0).then_some(group));
        let is_one_round = group.is_some();
        let streaming =
            all_packs.div_ceil(STREAMED_PACKS).next_power_of_two().max(LEAST_STREAMING_GROUP);
        let (group, packs) =
            group.map_or((streaming.min(largest), most_packs), |it| (it, packs_in(it)));
        if is_one_round
            && fit == Fit::WholePacks
            && all_packs == group * packs
            && facts.has_even_rows()
        {
            fit = Fit::Exact;
        }

        let packed_loops =
            facts.loops.iter().zip(&facts.packed_loops).filter(|(_, is_packed)| **is_packed);
        let packed = Vec::from_iter(packed_loops.flat_map(|(each, _)| each.slices()));
        let slices = rows.slices.iter().enumerate().map(|(at, axis)| {
            let SliceAxis { as_long_as, stride, is_chunked, is_filled, is_summed, .. } = (*axis)?;
            let is_scratch = is_scratch(at);
            let is_in_registers = is_scratch || (is_one_round && kept.iter().any(|it| it.0 == at));
            let (is_strided, is_packed) = (stride != 1, packed.contains(&at));
            let is_summed = is_summed && matches!(plan.operands[at], Operand::List(_));
            Some(SlicePattern {
                as_long_as,
                is_strided,
                is_chunked,
                is_filled,
                is_summed,
                is_packed,
                is_in_registers,
                is_scratch,
            })
        });
        let block = if group > limits.shared_group { group } else { block.max(group) };
        let (slices, has_sums) = (slices.collect(), rows.span > 1);
        Self {
            block,
            group,
            width,
            packs,
            is_one_round,
            kept_words: if is_one_round { packs * words } else { 0 },
            fit,
            has_sums,
            packed_loops: facts.packed_loops,
            slices,
        }
    }

    /// The fewest of an operand's elements that are ever stored together.
    pub fn stored_width(&self, def: &Def, operand: usize) -> usize {
        let mut loops = def.rows.iter().flat_map(|rows| rows.parallel).zip(&self.packed_loops);
        let is_whole = def.slice(operand).is_some_and(|slice| !slice.is_indexed)
            && !self.is_ragged()
            && loops.all(|(each, is_packed)| {
                *is_packed || each.items.iter().all(|item| item.0 != operand)
            });
        if is_whole { self.width } else { 1 }
    }

    /// The constants that both back ends' templates for rows use.
    pub fn constants(&self, exchange_words: usize) -> [(&'static str, usize); 3] {
        [
            ("GROUP", self.group),
            ("HAS_SUMS", self.has_sums.into()),
            ("EXCHANGE_WORDS", exchange_words),
        ]
    }

    pub fn is_in_chunks(&self) -> bool {
        self.slices.iter().flatten().any(|slice| slice.is_chunked)
    }

    /// Whether a row's first or last pack may be partly beyond it.
    pub fn is_ragged(&self) -> bool {
        matches!(self.fit, Fit::Ragged | Fit::Shifted)
    }

    /// Whether such packs are taken too. A row of several rounds takes their items one by one instead.
    pub fn has_partial_packs(&self) -> bool {
        self.is_ragged() && self.is_one_round
    }

    /// The items that a group takes in a round.
    pub fn round(&self) -> usize {
        self.group * self.packs * self.width
    }
}
