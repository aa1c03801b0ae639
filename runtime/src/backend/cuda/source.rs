//! The whole CUDA C program for a launch.

use crate::Result;
use crate::backend::gpu::{self, Dialect, Geometry, LONGEST_RUN, Path, Variant};
use crate::kernel::{Def, Shape, Source};
use crate::storage::Format;

/// The widest load that one instruction makes.
const VECTOR_BYTES: usize = 16;
pub const THREADS: usize = 256;

pub fn geometry(variant: &Variant) -> Geometry {
    let packed = variant.streams().filter(|stream| stream.path == Path::Packed);
    let widths = packed.map(|stream| match stream.format {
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
    let packs = variant.streams().map(|it| it.format.size() * it.lanes(geometry.width));
    let packs: Vec<_> = packs.map(|bytes| bytes.to_string()).collect();
    let constants = [
        ("THREADS", geometry.threads),
        ("WIDTH", geometry.width),
        ("UNROLL", geometry.unroll),
        ("LONGEST_RUN", LONGEST_RUN),
        ("STREAMS", packs.len()),
        ("ARGUMENT_WORDS", argument_words(variant)),
        ("TOTAL_WORDS", variant.total_words()),
        ("REDUCES", usize::from(variant.combiner.is_some())),
    ];
    let mut text: String =
        constants.iter().map(|(name, value)| format!("#define KW_{name} {value}\n")).collect();
    text += &format!("#define KW_PACK_BYTES {{{}}}\n", packs.join(", "));
    text += &format!("#define KW_NAME {}\n\n", entry_point(variant));
    text += include_str!("prelude.cu");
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

    fn type_name(shape: &Shape) -> &'static str {
        shape.cuda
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

    fn load(words: &str, stream: usize, at: &str, size: usize, width: usize) -> Vec<String> {
        let bytes = size * width;
        vec![format!("{words} = kw_Access<{bytes}>::load(row.address[{stream}] + {at} * {size});")]
    }

    fn store(words: &str, stream: usize, at: &str, size: usize, width: usize) -> Vec<String> {
        let bytes = size * width;
        vec![format!("kw_Access<{bytes}>::store(row.address[{stream}] + {at} * {size}, {words});")]
    }
}
