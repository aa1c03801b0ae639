//! The whole WGSL program for a dispatch.

use std::collections::HashSet;

use crate::backend::gpu::{self, Dialect, Geometry, Variant};
use crate::kernel::{Def, Shape, Source};
use crate::{Error, ErrorKind, Result};

/// The workgroup memory that every adapter has.
const WORKGROUP_BYTES: usize = 16 * 1024;
/// What a thread should have on its way from memory at once.
const WORDS_IN_FLIGHT: usize = 16;
/// The words in `kw_Launch`.
pub const LAUNCH_WORDS: usize = 7;

/// The words in a `kw_Row` that has the places of so many streams.
pub fn row_words(streams: usize) -> usize {
    5 + 2 * streams
}

/// The key under which a pipeline is cached.
#[derive(Clone, PartialEq, Eq, Hash)]
pub struct Program {
    pub variant: Variant,
    /// How many windows onto memory are bound.
    pub windows: usize,
    /// Whether a tensor starts inside a word. Threads then share words, and store with atomics.
    pub ragged: bool,
    /// Whether the driver may end a loop early, which the program must then report.
    pub rations_loops: bool,
}

pub fn geometry(variant: &Variant, ragged: bool) -> Geometry {
    // WGSL stores only whole words, so a pack fills a word of the narrowest stream.
    let narrowest = variant.streams().map(|stream| stream.format.size()).min().unwrap_or(4);
    let width = if ragged { 1 } else { (4 / narrowest).max(1) };
    let loads = variant.streams().filter(|stream| stream.access.reads());
    let loaded: usize = loads.map(|stream| (stream.format.size() * width).div_ceil(4)).sum();
    let room = (WORKGROUP_BYTES / (4 * variant.total_words())).clamp(1, 256);
    let unroll = (WORDS_IN_FLIGHT / loaded.max(1)).clamp(1, variant.most_unroll().min(8));
    Geometry { threads: 1 << room.ilog2(), width, unroll }
}

impl Program {
    pub fn source(&self) -> Result<String> {
        let variant = &self.variant;
        require_wgsl(variant.kernels())?;
        let (geometry, streams) = (geometry(variant, self.ragged), variant.streams().count());
        let constants = [
            ("THREADS", geometry.threads),
            ("WIDTH", geometry.width),
            ("UNROLL", geometry.unroll),
            ("STREAMS", streams),
            ("FIRST_ARGUMENT", LAUNCH_WORDS),
            ("ROW_WORDS", row_words(streams)),
            ("ARGUMENT_WORDS", variant.argument_offsets().pop().unwrap_or(0)),
            ("TOTAL_WORDS", variant.total_words()),
        ];
        let mut text: String = constants
            .iter()
            .map(|(name, value)| format!("const KW_{name} = {value}u;\n"))
            .collect();
        text += &format!("const KW_LOOPS_ARE_RATIONED = {};\n", self.rations_loops);
        text += &format!("const KW_REDUCES = {};\n\n", variant.combiner.is_some());
        text += &self.windows();
        text += include_str!("prelude.wgsl");
        text += &gpu::generate::<Wgsl>(variant, geometry);
        text += &row(streams);
        text += &turns(geometry);
        text += include_str!("launch.wgsl");
        gpu::dump(variant, &text, "wgsl")?;
        Ok(text)
    }

    /// The bindings, and accessors that pick one at run time, since WGSL cannot point at them.
    fn windows(&self) -> String {
        let (word, read, write, write_masked) = if self.ragged {
            let masked = "atomicAnd(&@, ~mask); atomicOr(&@, word);";
            ("atomic<u32>", "return atomicLoad(&@);", "atomicStore(&@, word);", masked)
        } else {
            ("u32", "return @;", "@ = word;", "@ = (@ & ~mask) | word;")
        };
        let mut text = String::new();
        for window in 0..self.windows {
            text += &format!("@group(1) @binding({window}) ");
            text += &format!("var<storage, read_write> kw_window{window}: array<{word}>;\n");
        }
        for (signature, statement) in [
            ("kw_read(window: u32, at: u32) -> u32", read),
            ("kw_write(window: u32, at: u32, word: u32)", write),
            ("kw_write_masked(window: u32, at: u32, word: u32, mask: u32)", write_masked),
        ] {
            text += &format!("\nfn {signature} {{\n    switch window {{\n");
            for window in 0..self.windows {
                let label = if window == 0 { "default".into() } else { format!("case {window}u") };
                let statement = statement.replace('@', &format!("kw_window{window}[at]"));
                text += &format!("        {label} {{ {statement} }}\n");
            }
            text += "    }\n}\n";
        }
        text + "\n"
    }
}

/// Refuses kernels that use a type that WGSL lacks, or call one that does.
fn require_wgsl(mut kernels: Vec<&'static Def>) -> Result<()> {
    let mut seen = HashSet::new();
    while let Some(def) = kernels.pop() {
        let (name, ty) = (def.name, def.wide_type);
        if !ty.is_empty() {
            let hint = if ty == "f64" {
                " (a float literal is an f64 if nothing makes it an f32)"
            } else {
                ""
            };
            return Err(Error::new(
                ErrorKind::Unsupported,
                format!(
                    "`{name}` computes with {ty}, which wgpu lacks; use CUDA or the CPU, or 32-bit types{hint}"
                ),
            ));
        }
        kernels
            .extend(def.callees.iter().filter(|&&callee| seen.insert(std::ptr::from_ref(callee))));
    }
    Ok(())
}

// These two are written out: naga's guard against endless loops keeps a driver from unrolling.

fn row(streams: usize) -> String {
    let places = (0..streams).map(|stream| format!("kw_place(at + {}u)", row_words(stream)));
    let places = places.collect::<Vec<_>>().join(", ");
    let fields = "kw_table[at], kw_table[at + 1u], kw_table[at + 2u], kw_place(at + 3u)";
    format!(
        "fn kw_row(at: u32) -> kw_Row {{\n    return kw_Row({fields}, array({places}));\n}}\n\n"
    )
}

/// A full round: every load, and then every computation.
fn turns(geometry: Geometry) -> String {
    let starts = (0..geometry.unroll).map(|turn| (turn, turn * geometry.threads * geometry.width));
    let (loads, runs): (String, String) = starts
        .map(|(turn, start)| {
            let at = format!("row, at + {start}u");
            let load = format!("    let pack{turn} = kw_load_pack({at});\n");
            (load, format!("    kw_run_pack({at}, pack{turn}, uniforms, total);\n"))
        })
        .unzip();
    let params = "row: kw_Row, at: u32, uniforms: kw_Uniforms, total: ptr<function, kw_Total>";
    format!("fn kw_run_turns({params}) {{\n{loads}{runs}}}\n\n")
}

struct Wgsl;

impl Dialect for Wgsl {
    const WORD: &str = "u32";

    fn source(def: &Def) -> &Source {
        &def.wgsl
    }

    fn type_name(shape: &Shape) -> &'static str {
        shape.wgsl
    }

    fn words(count: usize) -> String {
        format!("array<u32, {count}>")
    }

    fn pointer(ty: &str) -> String {
        format!("ptr<function, {ty}>")
    }

    fn alias(name: &str, ty: &str) -> String {
        format!("alias {name} = {ty};\n\n")
    }

    fn variable(name: &str, ty: &str) -> String {
        format!("var {name}: {ty};")
    }

    fn structure(name: &str, fields: &[(String, String)]) -> String {
        let fields: Vec<_> = fields.iter().map(|(name, ty)| format!("{name}: {ty}")).collect();
        format!("struct {name} {{ {} }}\n\n", fields.join(", "))
    }

    fn header(name: &str, params: &[(&str, &str)], result: Option<&str>) -> String {
        let params: Vec<_> = params.iter().map(|(name, ty)| format!("{name}: {ty}")).collect();
        let result = result.map(|ty| format!(" -> {ty}")).unwrap_or_default();
        format!("fn {name}({}){result}", params.join(", "))
    }

    fn load(words: &str, stream: usize, size: usize, width: usize) -> Vec<String> {
        let start = format!("row.place[{stream}], at * {size}u");
        match size * width / 4 {
            0 => vec![format!("{words}[0] = kw_load_narrow({start});")],
            count => (0..count)
                .map(|word| format!("{words}[{word}] = kw_load_word({start} + {}u);", word * 4))
                .collect(),
        }
    }

    fn store(words: &str, stream: usize, size: usize, width: usize) -> Vec<String> {
        let start = format!("row.place[{stream}], at * {size}u");
        match size * width / 4 {
            0 => vec![format!("kw_store_narrow({start}, {words}[0], {}u);", size * 8)],
            count => (0..count)
                .map(|word| format!("kw_store_word({start} + {}u, {words}[{word}]);", word * 4))
                .collect(),
        }
    }
}
