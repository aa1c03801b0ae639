//! The whole CUDA C program for a launch.

use crate::backend::gpu::{self, Dialect, Geometry, PackAccess, Variant, declare, record};
use crate::base::{Format, Result};
use crate::device::LONGEST_RUN;
use crate::kernel::{Def, Source, TypeLayout};

/// The widest load that one instruction makes.
const VECTOR_BYTES: usize = 16;
pub const THREADS: usize = 256;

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
    let packed = variant.lists().filter(|list| list.pack_access == PackAccess::Packed);
    let widths = packed.map(|list| match list.format {
        Format::Words(_) => 1,
        format => VECTOR_BYTES / format.size(),
    });
    let widest = widths.min().unwrap_or(1);
    let width = widest.min(variant.most_width());
    Geometry::new(
        variant,
        THREADS,
        width,
        if widest == 1 { 1 } else { (LONGEST_RUN / width).min(4) },
    )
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
        ("LISTS", packs.len()),
        ("ARGUMENT_WORDS", argument_words(variant)),
        ("TOTAL_WORDS", variant.total_words()),
        ("REDUCES", usize::from(variant.combiner().is_some())),
    ];
    let mut text: String =
        constants.iter().map(|(name, value)| format!("#define KW_{name} {value}\n")).collect();
    text += &format!("#define KW_PACK_BYTES {{{}}}\n", packs.join(", "));
    text += &format!("#define KW_NAME {}\n\n", entry_point(variant));
    let tail = [("only", "kw_Row"), ("arguments[KW_ARGUMENT_WORDS]", "unsigned")];
    let records = declare::<CudaC>("kw_Row", Row::FIELDS, &[("address[KW_LISTS]", "kw_Size")])
        + &declare::<CudaC>("kw_Launch", Launch::FIELDS, &tail);
    text += &include_str!("prelude.cu").replace("$records$", &records);
    text += &gpu::generate::<CudaC>(variant, geometry);
    text += include_str!("launch.cu");
    gpu::dump(variant, &text, "cu")?;
    Ok(text)
}

/// The length of `kw_Launch::arguments`: not 0, and whole 64-bit words.
pub fn argument_words(variant: &Variant) -> usize {
    variant.argument_offsets().pop().unwrap_or(0).max(1).next_multiple_of(2)
}

struct CudaC;

impl Dialect for CudaC {
    const WORD: &str = "unsigned";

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
}
