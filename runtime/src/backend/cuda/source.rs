//! The whole CUDA C program for a launch.

use crate::backend::gpu::{
    self, Dialect, Exchange, Geometry, GroupLimits, GroupPattern, PackAccess, Variant, declare,
    record,
};
use crate::base::{Format, Result};
use crate::device::LONGEST_RUN;
use crate::kernel::{Def, Source, TypeLayout};

/// The widest load that one instruction makes.
const VECTOR_BYTES: usize = 16;
pub const THREADS: usize = 256;
const WARP: usize = 32;
pub const GROUP_LIMITS: GroupLimits = GroupLimits {
    block: 128,
    shared_group: WARP,
    largest_group: 1024,
    packs: 4,
    words: 84,
    exchange_words: None,
};

record! {
    /// The start of the kernel's one parameter. A row and the arguments follow it.
    struct Launch {
        /// A column of each row's first block, and then one for each of a row's words. A list of
        /// one tensor has no table, and uses the row in the parameter.
        table: u64 as "const kw_Size*",
        rows: u64 as "kw_Size",
        rounds: u64 as "kw_Size",
        /// The chunks of the whole reduction, or 0 if each tensor has a result of its own.
        all_chunks: u64 as "kw_Size",
        chunk_totals: u64 as "unsigned*",
        /// For each result, the chunks that are done. The last one sets it back to 0.
        counters: u64 as "unsigned*",
        results: u64 as "kw_TotalWords*",
    }

    /// One tensor of the list. Its address in each list operand follows.
    struct Row {
        len: u64 as "kw_Size",
        tensor: u64 as "kw_Size",
        /// The index of its first chunk's total.
        first_total: u64 as "kw_Size",
    }
}

pub fn geometry(variant: &Variant) -> Geometry {
    let packed = variant.lists().filter(|list| {
        list.pack_access == PackAccess::Packed || matches!(list.format, Format::Words(_))
    });
    let widths = packed.map(|list| match list.format {
        Format::Words(_) => 1,
        format => VECTOR_BYTES / format.size(),
    });
    let widest = widths.min().unwrap_or(1);
    let width = variant.pattern.as_ref().map_or(widest, |pattern| widest.min(pattern.width));
    let most_packs = if widest == 1 { 1 } else { (LONGEST_RUN / width).min(4) };
    let geometry = Geometry::new(variant, THREADS, width, most_packs);
    // One warp holds all of a tree's lanes.
    let Some(unroll) = variant.tree().map(|lanes| lanes.div_ceil(WARP * width)) else {
        return geometry;
    };
    Geometry { unroll, turns: geometry.turns.div_ceil(unroll), ..geometry }
}

/// The name of the `__global__` function, which profilers show.
pub fn entry_point(variant: &Variant) -> String {
    format!("kernwise_{}", variant.def().symbol)
}

pub fn program(variant: &Variant) -> Result<String> {
    let geometry = geometry(variant);
    let packs = variant.lists().map(|it| it.format.size() * it.lanes(geometry.width));
    let packs: Vec<_> = packs.map(|bytes| bytes.to_string()).collect();
    let constants = [
        ("THREADS", geometry.threads),
        ("WIDTH", geometry.width),
        ("UNROLL", geometry.unroll),
        ("LONGEST_RUN", LONGEST_RUN),
        ("LISTS", variant.columns()),
        ("ARGUMENT_WORDS", argument_words(variant)),
        ("TOTAL_WORDS", variant.total_words()),
        ("REDUCES", usize::from(variant.combiner().is_some())),
    ];
    let exchange_words = gpu::exchanged_words(variant.def());
    let of_groups = variant.groups().into_iter().flat_map(|it| it.constants(exchange_words));
    let of_groups = of_groups.chain(variant.groups().into_iter().flat_map(|it| {
        [("LEAST_BLOCKS", least_blocks(it)), ("IN_CHUNKS", it.is_in_chunks().into())]
    }));
    let of_trees =
        variant.tree().into_iter().flat_map(|it| [("TREE", it), ("TURNS", geometry.turns)]);
    let constants = constants.into_iter().chain(of_groups).chain(of_trees);
    let mut text: String =
        constants.map(|(name, value)| format!("#define KW_{name} {value}\n")).collect();
    text += &format!("#define KW_PACK_BYTES {{{}}}\n", packs.join(", "));
    text += &format!("#define KW_NAME {}\n\n", entry_point(variant));
    let tail = [("only", "kw_Row"), ("arguments[KW_ARGUMENT_WORDS]", "unsigned")];
    let records = declare::<CudaC>("kw_Row", Row::FIELDS, &[("address[KW_LISTS]", "kw_Size")])
        + &declare::<CudaC>("kw_Launch", Launch::FIELDS, &tail);
    text += &include_str!("prelude.cu").replace("$records$", &records);
    if variant.has_fp8() {
        text += include_str!("fp8.cu");
    }
    text += include_str!("table.cu");
    text += &gpu::generate::<CudaC>(variant, geometry)
        .replace(gpu::GROUP_FUNCTIONS, include_str!("group.cu"));
    text += if variant.groups().is_some() {
        include_str!("rows.cu")
    } else if variant.tree().is_some() {
        include_str!("trees.cu")
    } else {
        include_str!("launch.cu")
    };
    gpu::dump(variant, &text, "cu")?;
    Ok(text)
}

/// The blocks that must fit on a multiprocessor, or 0. Left to itself, the compiler would spend its registers on
/// decoded copies of the packs, and leave too few threads to hide the waits between loops.
fn least_blocks(groups: &GroupPattern) -> usize {
    const REGISTERS: usize = 64 << 10;
    let has_scratch = groups.slices.iter().flatten().any(|slice| slice.is_scratch);
    let each = match groups.kept_words {
        ..=gpu::WANTED_WORDS if groups.has_sums => 128,
        _ if groups.has_sums => 168,
        ..=gpu::WANTED_WORDS if has_scratch => 80,
        _ => return 0,
    };
    (REGISTERS / each / groups.block).max(1)
}

/// The length of `kw_Launch::arguments`: not 0, and whole 64-bit words.
pub fn argument_words(variant: &Variant) -> usize {
    variant.argument_offsets().pop().unwrap_or(0).max(1).next_multiple_of(2)
}

struct CudaC;

impl Dialect for CudaC {
    const WORD: &str = "unsigned";
    const KEEPS_NAN: bool = true;

    fn source(def: &Def) -> &Source {
        &def.cuda
    }

    fn type_name(layout: &TypeLayout) -> &'static str {
        layout.cuda
    }

    fn words(count: usize) -> String {
        format!("kw_Words<{count}>")
    }

    fn pointer(ty: &str) -> String {
        format!("{ty}*")
    }

    fn alias(name: &str, ty: &str) -> String {
        format!("typedef {ty} {name};\n\n")
    }

    fn variable(name: &str, ty: &str) -> String {
        format!("{ty} {name} = {{}};")
    }

    fn structure(name: &str, fields: &[(String, String)]) -> String {
        let fields: String = fields.iter().map(|(name, ty)| format!(" {ty} {name};")).collect();
        format!("struct {name} {{{fields} }};\n\n")
    }

    fn header(name: &str, params: &[(&str, &str)], result: Option<&str>) -> String {
        let params: Vec<_> = params.iter().map(|(name, ty)| format!("{ty} {name}")).collect();
        format!("KW_INLINE {} {name}({})", result.unwrap_or("void"), params.join(", "))
    }

    fn load(words: &str, list: usize, at: &str, size: usize, width: usize) -> Vec<String> {
        let bytes = size * width;
        vec![format!("{words} = kw_Access<{bytes}>::load(row.address[{list}] + {at} * {size});")]
    }

    fn store(words: &str, list: usize, at: &str, size: usize, width: usize) -> Vec<String> {
        let bytes = size * width;
        vec![format!("kw_Access<{bytes}>::store(row.address[{list}] + {at} * {size}, {words});")]
    }

    fn prefetch(list: usize, at: &str, size: usize) -> Option<String> {
        Some(format!("kw_prefetch(row.address[{list}] + {at} * {size});"))
    }

    fn assume(condition: &str) -> Option<String> {
        Some(format!("__builtin_assume({condition});"))
    }

    fn length(column: usize) -> String {
        format!("row.address[{column}]")
    }

    fn address(list: usize) -> String {
        format!("unsigned(row.address[{list}])")
    }

    // Every thread ends with the first one's bits, even if the combiner is not quite commutative.
    fn all_reduce(group: usize, Exchange { encode, decode, merge, .. }: &Exchange) -> Vec<String> {
        let tree = |lanes: usize| {
            (0..lanes.ilog2())
                .rev()
                .map(|power| format!("{encode} kw_shuffle_down(words, {}); {merge}", 1 << power))
        };
        let warps = group.div_ceil(WARP);
        let across = (warps > 1)
            .then(|| format!("{encode} kw_from_warp(words, threadIdx.x % {warps}); {decode}"));
        let last = format!("{encode} kw_shuffle_first(words); {decode}");
        tree(group.min(WARP)).chain(across).chain(tree(warps)).chain([last]).collect()
    }

    fn broadcast(group: usize, Exchange { encode, decode, .. }: &Exchange) -> Vec<String> {
        let step =
            if group > WARP { "kw_from_warp(words, 0);" } else { "kw_shuffle_first(words);" };
        vec![format!("{encode} {step} {decode}")]
    }
}
