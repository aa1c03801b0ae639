//! The facts about a launch that its compiled code depends on.

use super::access::{AccessPattern, PackAccess};
use super::groups::{GroupLimits, GroupPattern};
use crate::base::Format;
use crate::device::{Mode, Operand, Plan};
use crate::kernel::{Access, Combiner, Def, Entry, TypeLayout};

/// An operand without its data.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub enum OperandKind {
    List(Format),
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
    pub operands: Vec<OperandKind>,
    pub epilogue: Epilogue,
    /// `None` if the tensors are consecutive elements.
    pub pattern: Option<AccessPattern>,
}

/// What a program does with the kernel's results: a [`Mode`] without its data.
#[derive(Clone, PartialEq, Eq, Hash)]
pub enum Epilogue {
    Store,
    /// Combines them into a total for each chunk.
    Reduce(Combiner),
    /// Combines the totals of an earlier pass, which are its only list. It does not call the kernel.
    Merge(Combiner),
    Axes(Combiner),
    /// Stores them, for a kernel whose rows each have a group of threads.
    Rows(GroupPattern),
}

/// An operand that is a list of tensors.
#[derive(Clone, Copy)]
pub struct ListOperand {
    pub operand: usize,
    /// Its place among the lists in a table's row.
    pub column: usize,
    pub format: Format,
    pub access: Access,
    pub pack_access: PackAccess,
}

impl ListOperand {
    /// How many elements it loads for a pack.
    pub fn lanes(&self, width: usize) -> usize {
        if self.pack_access == PackAccess::Repeated { 1 } else { width }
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
    /// Each tensor's index in `all`. It is empty if no list mixes storage types.
    indices: Vec<usize>,
}

impl Variants {
    pub fn of_plan(plan: &Plan, limits: GroupLimits) -> Self {
        let operands = |tensor| plan.operands.iter().map(move |operand| kind(operand, tensor));
        let variant = |tensor| Variant {
            kernel: plan.kernel,
            operands: operands(tensor).collect(),
            epilogue: match plan.mode {
                Mode::Elements => Epilogue::Store,
                Mode::Reduce(reduction) => Epilogue::Reduce(reduction.combiner.clone()),
                Mode::Axes(axes) => Epilogue::Axes(axes.combiner.clone()),
                Mode::Rows(rows) => Epilogue::Rows(GroupPattern::new(plan, rows, tensor, limits)),
            },
            pattern: AccessPattern::of_plan(plan),
        };
        let first_filled = plan.lens.iter().position(|&len| len > 0).unwrap_or(0);
        let mut variants = Self::only(variant(first_filled));
        if !plan.summary.mixes_formats {
            return variants;
        }
        for (tensor, &len) in plan.lens.iter().enumerate() {
            // An empty tensor goes with the first, whatever its types.
            let fits =
                |known: &Variant| len == 0 || known.operands.iter().copied().eq(operands(tensor));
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

    /// Cuts a list of `len` tensors into runs with one variant, and gives each its index in `all`.
    pub fn runs(&self, len: usize) -> impl Iterator<Item = (usize, std::ops::Range<usize>)> {
        let runs = self.indices.chunk_by(|a, b| a == b).scan(0, |start, run| {
            *start += run.len();
            Some((run[0], *start - run.len()..*start))
        });
        runs.chain(self.indices.is_empty().then_some((0, 0..len)))
    }

    #[inline]
    pub fn index_of(&self, tensor: usize) -> usize {
        self.indices.get(tensor).copied().unwrap_or(0)
    }
}

impl Variant {
    /// The variant that combines this one's totals.
    pub fn merger(&self) -> Self {
        let totals = OperandKind::List(Format::Words(self.def().result.words() as u32));
        let epilogue = self.combiner().cloned().map_or(Epilogue::Store, Epilogue::Merge);
        Self { kernel: self.kernel, operands: vec![totals], epilogue, pattern: None }
    }

    pub fn def(&self) -> &'static Def {
        self.kernel.def()
    }

    /// How a chunk's results are combined into its total, if they are.
    pub fn combiner(&self) -> Option<&Combiner> {
        if let Epilogue::Reduce(it) | Epilogue::Merge(it) = &self.epilogue {
            Some(it)
        } else {
            None
        }
    }

    pub fn axis_combiner(&self) -> Option<&Combiner> {
        if let Epilogue::Axes(combiner) = &self.epilogue { Some(combiner) } else { None }
    }

    /// The lanes in a tree, if it is a reduction along axes that has trees.
    pub fn tree(&self) -> Option<usize> {
        self.pattern.as_ref().map(|pattern| pattern.tree).filter(|&lanes| lanes > 1)
    }

    pub fn merges(&self) -> bool {
        matches!(self.epilogue, Epilogue::Merge(_))
    }

    /// The kernel, and then its combiner if that is one too.
    pub fn kernels(&self) -> Vec<&'static Def> {
        match self.combiner().or(self.axis_combiner()) {
            Some(Combiner::Kernel(combiner, _)) => vec![self.def(), combiner.def()],
            _ => vec![self.def()],
        }
    }

    pub fn operand(&self, operand: usize) -> (Access, &'static TypeLayout) {
        let (_, access, layout) = self.def().operand(operand);
        if self.merges() { (Access::Read, &self.def().result) } else { (access, layout) }
    }

    pub fn groups(&self) -> Option<&GroupPattern> {
        if let Epilogue::Rows(groups) = &self.epilogue { Some(groups) } else { None }
    }

    /// Whether the program needs the conversions of the 8-bit floats.
    pub fn has_fp8(&self) -> bool {
        self.all_lists().any(|list| matches!(list.format, Format::F8E4M3 | Format::F8E5M2))
    }

    /// Every operand that is a list, those for slices included.
    pub fn all_lists(&self) -> impl Iterator<Item = ListOperand> {
        let lists = self.operands.iter().enumerate().filter_map(|(operand, kind)| match *kind {
            OperandKind::List(format) => Some((operand, format)),
            _ => None,
        });
        lists.enumerate().map(|(column, (operand, format))| {
            let pack_access = self.pattern.as_ref().and_then(|pattern| pattern.accesses[operand]);
            let (access, pack_access) =
                (self.operand(operand).0, pack_access.unwrap_or(PackAccess::Packed));
            ListOperand { operand, column, format, access, pack_access }
        })
    }

    /// The lists that have an element for each call of the kernel.
    pub fn lists(&self) -> impl Iterator<Item = ListOperand> {
        self.all_lists().filter(|list| self.def().slice(list.operand).is_none())
    }

    /// The lists whose lengths follow all lists' addresses in a table's row.
    pub fn chunked_lists(&self) -> impl Iterator<Item = ListOperand> {
        self.all_lists().filter(|list| {
            self.groups().and_then(|it| it.slices[list.operand]).is_some_and(|it| it.is_chunked)
        })
    }

    /// The addresses and lengths in a table's row.
    pub fn columns(&self) -> usize {
        self.all_lists().count() + self.chunked_lists().count()
    }

    /// The operands whose argument is `Unused`.
    pub fn unused(&self) -> impl Iterator<Item = usize> {
        (0..self.operands.len()).filter(|&operand| self.operands[operand] == OperandKind::Unused)
    }

    /// Where each operand starts among [`arguments`](super::arguments), then where the shapes and
    /// strides do, and then their length.
    pub fn argument_offsets(&self) -> Vec<usize> {
        let mut offsets = vec![0];
        for (operand, kind) in self.operands.iter().enumerate() {
            let words = match kind {
                OperandKind::Host => self.operand(operand).1.words(),
                OperandKind::Scalar | OperandKind::PerTensor => 2,
                OperandKind::List(_) | OperandKind::Index | OperandKind::Unused => 0,
            };
            offsets.push(offsets[operand] + words);
        }
        let numbers = self.pattern.as_ref().map_or(0, |pattern| pattern.names().len());
        offsets.push(offsets[self.operands.len()] + 2 * numbers);
        offsets
    }

    /// The words in a total. A launch that reduces nothing carries one, to share the template.
    pub fn total_words(&self) -> usize {
        self.combiner().map_or(1, |_| self.def().result.words())
    }
}

fn kind(operand: &Operand, tensor: usize) -> OperandKind {
    match operand {
        Operand::List(regions) => OperandKind::List(regions[tensor].format()),
        Operand::PerTensor(_) => OperandKind::PerTensor,
        Operand::Scalar(_) => OperandKind::Scalar,
        Operand::Host(_) => OperandKind::Host,
        Operand::Index => OperandKind::Index,
        Operand::Unused => OperandKind::Unused,
    }
}
