//! The facts about a launch that its compiled code depends on.

use super::gait::{Gait, Path};
use crate::kernel::{Access, Def, Entry, Shape};
use crate::plan::{Operand, Plan, role};
use crate::reduction::Combiner;
use crate::storage::Format;

/// An operand without its data.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub enum Slot {
    Stream(Format),
    PerTensor,
    Scalar,
    Host,
    Index,
    Unused,
}

/// The key under which a compiled launch is cached.
#[derive(Clone, PartialEq, Eq, Hash)]
pub struct Variant {
    kernel: Entry,
    pub slots: Vec<Slot>,
    pub combiner: Option<Combiner>,
    /// Whether the only stream holds results to be combined further, and the kernel is not called.
    pub merges: bool,
    pub gait: Option<Gait>,
}

#[derive(Clone, Copy)]
pub struct Stream {
    pub operand: usize,
    pub format: Format,
    pub access: Access,
    pub path: Path,
}

impl Stream {
    /// The elements that it has for a pack.
    pub fn lanes(&self, width: usize) -> usize {
        if self.path == Path::Repeated { 1 } else { width }
    }

    /// GPUs can round two floats into a word with one instruction.
    pub fn is_stored_in_pairs(&self, width: usize) -> bool {
        let is_half = self.format.computed() == Format::F32 && self.format.size() == 2;
        self.access.writes() && is_half && width > 1
    }
}

/// The variants that a plan needs, one for each combination of storage types.
pub struct Variants {
    pub all: Vec<Variant>,
    /// For each tensor the index of its own, unless there is only one.
    indices: Vec<usize>,
}

impl Variants {
    pub fn of_plan(plan: &Plan) -> Self {
        let slots = |tensor| plan.operands().iter().map(move |operand| slot(operand, tensor));
        let variant = |tensor| Variant {
            kernel: plan.kernel(),
            slots: slots(tensor).collect(),
            combiner: plan.reduction().map(|reduce| reduce.combiner.clone()),
            merges: false,
            gait: plan.walk().map(|walk| {
                Gait::of(walk, plan.streams().map(|regions| regions[0].len()).max().unwrap_or(0))
            }),
        };
        let first_filled = plan.lens().iter().position(|&len| len > 0).unwrap_or(0);
        let mut variants = Self::only(variant(first_filled));
        for (tensor, &len) in plan.lens().iter().enumerate().take_while(|_| plan.mixes_formats()) {
            // An empty tensor goes with the first, whatever its types.
            let fits = |known: &Variant| len == 0 || known.slots.iter().copied().eq(slots(tensor));
            let index = variants.all.iter().position(fits).unwrap_or_else(|| {
                variants.all.push(variant(tensor));
                variants.all.len() - 1
            });
            variants.indices.push(index);
        }
        variants
    }

    pub fn only(variant: Variant) -> Self {
        Self { all: vec![variant], indices: Vec::new() }
    }

    /// Each run of a list's `len` tensors that share a variant, after its index.
    #[cfg(feature = "cuda")]
    pub fn runs(&self, len: usize) -> impl Iterator<Item = (usize, std::ops::Range<usize>)> {
        let runs = self.indices.chunk_by(|a, b| a == b).scan(0, |start, run| {
            *start += run.len();
            Some((run[0], *start - run.len()..*start))
        });
        runs.chain(self.indices.is_empty().then_some((0, 0..len)))
    }

    #[cfg(feature = "wgpu")]
    #[inline]
    pub fn index_of(&self, tensor: usize) -> usize {
        self.indices.get(tensor).copied().unwrap_or(0)
    }
}

impl Variant {
    /// The variant that combines this one's totals.
    #[cfg(feature = "wgpu")]
    pub fn merger(&self) -> Self {
        let totals = Slot::Stream(Format::Words(self.def().result.words() as u32));
        Self { slots: vec![totals], merges: true, gait: None, ..self.clone() }
    }

    pub fn def(&self) -> &'static Def {
        self.kernel.def()
    }

    /// The kernel, and then its combiner if that is one too.
    pub fn kernels(&self) -> Vec<&'static Def> {
        match self.combiner.as_ref().or(self.gait.as_ref().and_then(|it| it.combiner.as_ref())) {
            Some(Combiner::Kernel(combiner, _)) => vec![self.def(), combiner.def()],
            _ => vec![self.def()],
        }
    }

    pub fn role(&self, operand: usize) -> (Access, &'static Shape) {
        let (_, access, shape) = role(self.def(), operand);
        if self.merges { (Access::Read, &self.def().result) } else { (access, shape) }
    }

    pub fn streams(&self) -> impl Iterator<Item = Stream> {
        self.slots.iter().enumerate().filter_map(|(operand, slot)| match *slot {
            Slot::Stream(format) => {
                let path = self.gait.as_ref().and_then(|gait| gait.paths[operand]);
                let (access, path) = (self.role(operand).0, path.unwrap_or(Path::Packed));
                Some(Stream { operand, format, access, path })
            }
            _ => None,
        })
    }

    /// The operands that are given as `Unused`.
    pub fn unused(&self) -> impl Iterator<Item = usize> {
        (0..self.slots.len()).filter(|&operand| self.slots[operand] == Slot::Unused)
    }

    /// Where each operand starts among [`arguments`](super::arguments), then where a walk's numbers
    /// do, and then their length.
    pub fn argument_offsets(&self) -> Vec<usize> {
        let mut offsets = vec![0];
        for (operand, slot) in self.slots.iter().enumerate() {
            let words = match slot {
                Slot::Host => self.role(operand).1.words(),
                Slot::Scalar | Slot::PerTensor => 2,
                Slot::Stream(_) | Slot::Index | Slot::Unused => 0,
            };
            offsets.push(offsets[operand] + words);
        }
        let numbers = self.gait.as_ref().map_or(0, |gait| gait.names().len());
        offsets.push(offsets[self.slots.len()] + 2 * numbers);
        offsets
    }

    /// The widest pack that its strides allow.
    #[cfg(feature = "cuda")]
    pub fn most_width(&self) -> usize {
        self.gait.as_ref().map_or(usize::MAX, |gait| gait.width)
    }

    /// The most packs that a thread may take in a round. Each is a copy of the kernel and of the
    /// code for its values, and drivers are slow to compile many copies of a large one.
    pub fn most_unroll(&self) -> usize {
        let def = self.def();
        let largest = def
            .params
            .iter()
            .map(|param| &param.shape)
            .chain([&def.result])
            .map(Shape::words)
            .max();
        (64 / largest.unwrap_or(1).max(1)).max(1)
    }

    /// The words in a total. A launch that reduces nothing carries one, to share the template.
    pub fn total_words(&self) -> usize {
        self.combiner.as_ref().map_or(1, |_| self.def().result.words())
    }
}

fn slot(operand: &Operand, tensor: usize) -> Slot {
    match operand {
        Operand::Stream(regions) => Slot::Stream(regions[tensor].format()),
        Operand::PerTensor(_) => Slot::PerTensor,
        Operand::Scalar(_) => Slot::Scalar,
        Operand::Host(_) => Slot::Host,
        Operand::Index => Slot::Index,
        Operand::Unused => Slot::Unused,
    }
}
