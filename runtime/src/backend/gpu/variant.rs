//! The facts about a launch that its compiled code depends on.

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
    pub folds: bool,
}

pub struct Stream {
    pub operand: usize,
    pub format: Format,
    pub access: Access,
}

impl Variant {
    /// The variants that a plan needs, one for each combination of storage types, and for each
    /// tensor the index of its own. Empty tensors take the first, whatever their types.
    pub fn all_of(plan: &Plan) -> (Vec<Self>, Vec<usize>) {
        let mut variants: Vec<Self> = Vec::new();
        let lens = plan.lens();
        let first_filled = lens.iter().position(|&len| len > 0).unwrap_or(0);
        let indices = (0..lens.len()).map(|tensor| {
            let tensor = if lens[tensor] == 0 { first_filled } else { tensor };
            let slots = || plan.operands().iter().map(move |operand| slot(operand, tensor));
            let known = variants.iter().position(|known| known.slots.iter().copied().eq(slots()));
            known.unwrap_or_else(|| {
                variants.push(Self {
                    kernel: plan.kernel(),
                    slots: slots().collect(),
                    combiner: plan.reduction().map(|reduce| reduce.combiner.clone()),
                    folds: false,
                });
                variants.len() - 1
            })
        });
        let indices = indices.collect();
        (variants, indices)
    }

    /// The variant that combines this one's totals.
    #[cfg(feature = "wgpu")]
    pub fn fold(&self) -> Self {
        let totals = Slot::Stream(Format::Words(self.def().result.words() as u32));
        Self { slots: vec![totals], folds: true, ..self.clone() }
    }

    pub fn def(&self) -> &'static Def {
        self.kernel.def()
    }

    /// The kernel, and then its combiner if that is one too.
    pub fn kernels(&self) -> Vec<&'static Def> {
        match &self.combiner {
            Some(Combiner::Kernel(combiner, _)) => vec![self.def(), combiner.def()],
            _ => vec![self.def()],
        }
    }

    pub fn role(&self, operand: usize) -> (Access, &'static Shape) {
        let (_, access, shape) = role(self.def(), operand);
        if self.folds { (Access::Read, &self.def().result) } else { (access, shape) }
    }

    pub fn streams(&self) -> impl Iterator<Item = Stream> {
        self.slots.iter().enumerate().filter_map(|(operand, slot)| match *slot {
            Slot::Stream(format) => Some(Stream { operand, format, access: self.role(operand).0 }),
            _ => None,
        })
    }

    /// The operands that are given as `Unused`.
    pub fn unused(&self) -> impl Iterator<Item = usize> {
        (0..self.slots.len()).filter(|&operand| self.slots[operand] == Slot::Unused)
    }

    /// Where each operand starts among [`arguments`](super::arguments), and then their length.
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
        offsets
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
