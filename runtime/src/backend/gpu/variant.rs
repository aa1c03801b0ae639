//! The facts about a launch that its compiled code depends on.

use std::hash::{Hash, Hasher};

use crate::kernel::{Access, Def, Shape};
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
}

/// The key under which a compiled launch is cached.
#[derive(Clone, PartialEq, Eq, Hash)]
pub struct Variant {
    def: ByAddress,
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
    /// tensor the index of its own.
    pub fn all_of(plan: &Plan) -> (Vec<Self>, Vec<usize>) {
        let mut variants: Vec<Self> = Vec::new();
        let indices = (0..plan.lens().len()).map(|tensor| {
            let slots = || plan.operands().iter().map(move |operand| slot(operand, tensor));
            let known = variants.iter().position(|known| known.slots.iter().copied().eq(slots()));
            known.unwrap_or_else(|| {
                variants.push(Self {
                    def: ByAddress(plan.kernel().def),
                    slots: slots().collect(),
                    combiner: plan.reduction().map(|reduce| reduce.combiner),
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
        Self { slots: vec![totals], folds: true, ..*self }
    }

    pub fn def(&self) -> &'static Def {
        self.def.0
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

    /// Where each operand starts among [`arguments`](super::arguments), and then their length.
    pub fn argument_offsets(&self) -> Vec<usize> {
        let mut offsets = vec![0];
        for (operand, slot) in self.slots.iter().enumerate() {
            let words = match slot {
                Slot::Host => self.role(operand).1.words(),
                Slot::Scalar | Slot::PerTensor => 2,
                Slot::Stream(_) | Slot::Index => 0,
            };
            offsets.push(offsets[operand] + words);
        }
        offsets
    }

    /// The words in a total. A launch that reduces nothing carries one, to share the template.
    pub fn total_words(&self) -> usize {
        self.combiner.map_or(1, |_| self.def().result.words())
    }
}

fn slot(operand: &Operand, tensor: usize) -> Slot {
    match operand {
        Operand::Stream(regions) => Slot::Stream(regions[tensor].format()),
        Operand::PerTensor(_) => Slot::PerTensor,
        Operand::Scalar(_) => Slot::Scalar,
        Operand::Host(_) => Slot::Host,
        Operand::Index => Slot::Index,
    }
}

/// Equal addresses mean equal kernels. A second copy of a const only costs a second compilation.
#[derive(Clone, Copy)]
struct ByAddress(&'static Def);

impl PartialEq for ByAddress {
    fn eq(&self, other: &Self) -> bool {
        std::ptr::eq(self.0, other.0)
    }
}

impl Eq for ByAddress {}

impl Hash for ByAddress {
    fn hash<H: Hasher>(&self, state: &mut H) {
        std::ptr::hash(self.0, state);
    }
}
