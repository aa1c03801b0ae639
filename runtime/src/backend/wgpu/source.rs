//! The whole WGSL program for a dispatch.

use std::collections::HashSet;

use crate::backend::gpu::{
    self, Dialect, Exchange, Field, Geometry, GroupLimits, Variant, declare, record,
};
use crate::base::{Error, Result};
use crate::kernel::{Def, Source, TypeLayout};

/// The most elements that a thread takes in a round. Each is a copy of the kernel to compile.
const MOST_LANES: usize = 16;
pub const LAUNCH_WORDS: usize = size_of::<Launch>() / 4;

record! {
    /// The start of a dispatch's table. The arguments follow it.
    struct Launch {
        rows: u32 as "u32",
        workgroups: u32 as "u32",
        /// The workgroups of each row if all rows have as many, or else 0.
        row_workgroups: u32 as "u32",
        rounds: u32 as "u32",
        totals: [u32; 2] as "kw_Place",
        /// A word to set if the driver cut a loop short.
        limit_flag: [u32; 2] as "kw_Place",
    }

    /// The part of a tensor that lies in a dispatch's windows. Its place in each list follows.
    struct Row {
        len: u32 as "u32",
        tensor: u32 as "u32",
        /// The index of its first chunk's total.
        first_total: u32 as "u32",
        /// The position of its first element in the tensor.
        first_index: [u32; 2] as "vec2<u32>",
    }
}

/// The words in a row that has the places of this many lists.
pub fn row_words(lists: usize) -> usize {
    size_of::<Row>() / 4 + 2 * lists
}

/// The key under which a pipeline is cached.
#[derive(Clone, PartialEq, Eq, Hash)]
pub struct Program {
    pub variant: Variant,
    /// How many windows onto memory are bound.
    pub windows: usize,
    /// How many of them, from the first, hold `Scalar`s, `PerTensor`s and totals.
    pub common: usize,
    pub unit: AccessUnit,
    pub quirks: Quirks,
}

/// How much of its tensors' memory a dispatch loads or stores at a time.
#[derive(Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum AccessUnit {
    /// A tensor starts inside a word. Threads then share words, and store with atomics.
    #[default]
    Unaligned,
    Words,
    /// 16 bytes. Writing part of one may rewrite it all, so no two tensors may share one.
    Vectors,
}

/// What a program needs to know of its adapter.
#[derive(Clone, Copy, Default, PartialEq, Eq, Hash)]
pub struct Quirks {
    pub is_software: bool,
    pub workgroup_bytes: usize,
    /// Whether the driver may end a loop early, which the program must then report.
    pub limits_loops: bool,
    /// Whether it uses the adapter's f16 conversions, which a probe has found exact.
    pub converts_f16: bool,
}

impl Quirks {
    pub fn group_limits(self) -> GroupLimits {
        // Barriers are the whole workgroup's, so few rows share one.
        // A few words are kept for `kw_any`. A software adapter is slow to compile copies.
        let (exchange_words, packs) =
            (Some(self.workgroup_bytes / 4 - 16), if self.is_software { 1 } else { 4 });
        GroupLimits {
            block: 32,
            shared_group: 256,
            largest_group: 256,
            packs,
            words: 56,
            exchange_words,
        }
    }

    pub fn geometry(self, variant: &Variant, unit: AccessUnit) -> Geometry {
        // A pack fills one unit of the narrowest list.
        let narrowest = variant.lists().map(|list| list.format.size()).min().unwrap_or(4);
        let width = ([0, 4, 16][unit as usize] / narrowest).max(1);
        let room = (self.workgroup_bytes / (4 * variant.total_words())).clamp(1, 256);
        // A software adapter gains nothing from more copies, and is slow to compile them.
        let lanes = if self.is_software { 1 } else { MOST_LANES };
        Geometry::new(variant, 1 << room.ilog2(), width, (lanes / width).min(8))
    }
}

impl Program {
    pub fn source(&self) -> Result<String> {
        let variant = &self.variant;
        require_wgsl(variant.kernels())?;
        let geometry = self.quirks.geometry(variant, self.unit);
        let lists = variant.columns();
        let constants = [
            ("THREADS", geometry.threads),
            ("WIDTH", geometry.width),
            ("UNROLL", geometry.unroll),
            ("LISTS", lists),
            ("FIRST_ARGUMENT", LAUNCH_WORDS),
            ("ROW_WORDS", row_words(lists)),
            ("ARGUMENT_WORDS", variant.argument_offsets().pop().unwrap_or(0)),
            ("TOTAL_WORDS", variant.total_words()),
        ];
        let of_groups = variant.groups().into_iter().flat_map(|groups| {
            let words = if groups.group > 1 { gpu::exchanged_words(variant.def()) } else { 1 };
            groups.constants(words)
        });
        let mut text: String = (constants.into_iter().chain(of_groups))
            .map(|(name, value)| format!("const KW_{name} = {value}u;\n"))
            .collect();
        text += &format!("const KW_LIMITS_LOOPS = {};\n", self.quirks.limits_loops);
        text += &format!("const KW_CONVERTS_F16 = {};\n", self.quirks.converts_f16);
        text += &format!("const KW_REDUCES = {};\n\n", variant.combiner().is_some());
        text += &self.windows();
        text += &include_str!("prelude.wgsl").replace("$records$", &records(lists));
        text += include_str!("half.wgsl");
        if variant.has_fp8() {
            text += include_str!("fp8.wgsl");
        }
        text += include_str!("table.wgsl");
        text += &gpu::generate::<Wgsl>(variant, geometry)
            .replace(gpu::GROUP_FUNCTIONS, include_str!("group.wgsl"));
        match variant.groups() {
            Some(_) => text += include_str!("rows.wgsl"),
            None => text.extend([&turns(geometry), include_str!("launch.wgsl")]),
        }
        gpu::dump(variant, &text, "wgsl")?;
        Ok(text)
    }

    /// The bindings, and accessors that pick one at run time, since WGSL cannot point at them.
    fn windows(&self) -> String {
        // Neighbouring values are written by different threads, so they are never in vectors.
        let unit = |window| {
            if window < self.common { self.unit.min(AccessUnit::Words) } else { self.unit }
        };
        let mut text = String::new();
        for window in 0..self.windows {
            let unit = ["atomic<u32>", "u32", "vec4<u32>"][unit(window) as usize];
            text += &format!("@group(1) @binding({window}) ");
            text += &format!("var<storage, read_write> kw_window{window}: array<{unit}>;\n");
        }
        for (signature, forms) in ACCESSORS {
            let count =
                if signature.contains("_value") { self.common.max(1) } else { self.windows };
            text += &format!("\nfn {signature} {{\n    switch window {{\n");
            for window in 0..count {
                let label = if window == 0 { "default".into() } else { format!("case {window}u") };
                let statement =
                    forms[unit(window) as usize].replace('@', &format!("kw_window{window}"));
                text += &format!("        {label} {{ {statement} }}\n");
            }
            text += "    }\n}\n";
        }
        text + "\n"
    }
}

const READ: [&str; 3] =
    ["return atomicLoad(&@[at]);", "return @[at];", "return @[at / 4u][at % 4u];"];
const WRITE: [&str; 3] =
    ["atomicStore(&@[at], word);", "@[at] = word;", "@[at / 4u][at % 4u] = word;"];

/// The signature of each accessor, and its statement for a window of each [`AccessUnit`]. `at` counts words.
const ACCESSORS: [(&str, [&str; 3]); 7] = [
    ("kw_read_value(window: u32, at: u32) -> u32", READ),
    ("kw_write_value(window: u32, at: u32, word: u32)", WRITE),
    ("kw_read(window: u32, at: u32) -> u32", READ),
    ("kw_write(window: u32, at: u32, word: u32)", WRITE),
    (
        "kw_write_masked(window: u32, at: u32, word: u32, mask: u32)",
        [
            "atomicAnd(&@[at], ~mask); atomicOr(&@[at], word);",
            "@[at] = (@[at] & ~mask) | word;",
            "@[at / 4u][at % 4u] = (@[at / 4u][at % 4u] & ~mask) | word;",
        ],
    ),
    (
        "kw_read_four(window: u32, at: u32) -> vec4<u32>",
        [
            "return vec4(atomicLoad(&@[at]), atomicLoad(&@[at + 1u]), atomicLoad(&@[at + 2u]), atomicLoad(&@[at + 3u]));",
            "return vec4(@[at], @[at + 1u], @[at + 2u], @[at + 3u]);",
            "return @[at / 4u];",
        ],
    ),
    (
        "kw_write_four(window: u32, at: u32, words: vec4<u32>)",
        [
            "for (var word = 0u; word < 4u; word++) { atomicStore(&@[at + word], words[word]); }",
            "@[at] = words.x; @[at + 1u] = words.y; @[at + 2u] = words.z; @[at + 3u] = words.w;",
            "@[at / 4u] = words;",
        ],
    ),
];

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
            return Err(Error::unsupported(format!(
                "`{name}` computes with {ty}, which wgpu lacks; use CUDA or the CPU, or 32-bit types{hint}"
            )));
        }
        kernels
            .extend(def.callees.iter().filter(|&&callee| seen.insert(std::ptr::from_ref(callee))));
    }
    Ok(())
}

// The next two write no loops: naga's guard against endless loops keeps a driver from unrolling.

/// Declares `kw_Launch` and `kw_Row`, and the functions that read them from the table.
fn records(lists: usize) -> String {
    let reader = |name: &str, fields: &[Field], tail: Option<String>| {
        let fields = fields.iter().scan(0, |at, &(_, _, bytes)| {
            let word = std::mem::replace(at, *at + bytes / 4);
            Some(if bytes == 4 {
                format!("kw_table[at + {word}u]")
            } else {
                format!("kw_place(at + {word}u)")
            })
        });
        let (function, fields) =
            (name.to_lowercase(), Vec::from_iter(fields.chain(tail)).join(", "));
        format!("fn {function}(at: u32) -> {name} {{ return {name}({fields}); }}\n\n")
    };
    let places =
        Vec::from_iter((0..lists).map(|list| format!("kw_place(at + {}u)", row_words(list))));
    declare::<Wgsl>("kw_Launch", Launch::FIELDS, &[])
        // For an array of `kw_Place`, naga would write an HLSL constructor that clashes with a kernel's own.
        + &declare::<Wgsl>("kw_Row", Row::FIELDS, &[("place", "array<vec2<u32>, KW_LISTS>")])
        + &reader("kw_Launch", Launch::FIELDS, None)
        + &reader("kw_Row", Row::FIELDS, Some(format!("array({})", places.join(", "))))
}

/// A full round: every load, and then every computation.
fn turns(geometry: Geometry) -> String {
    let starts = (0..geometry.unroll).map(|turn| (turn, turn * geometry.threads * geometry.width));
    let (loads, runs): (String, String) = starts
        .map(|(turn, start)| {
            let at = format!("row, at + {start}u");
            let load = format!("    let pack{turn} = kw_load_pack({at}, uniforms);\n");
            (load, format!("    kw_run_pack({at}, pack{turn}, uniforms, total);\n"))
        })
        .unzip();
    let params = "row: kw_Row, at: u32, uniforms: kw_Uniforms, total: ptr<function, kw_Total>";
    format!("fn kw_run_turns({params}) {{\n{loads}{runs}}}\n\n")
}

struct Wgsl;

impl Dialect for Wgsl {
    const WORD: &str = "u32";
    const KEEPS_NAN: bool = false;

    fn source(def: &Def) -> &Source {
        &def.wgsl
    }

    fn type_name(layout: &TypeLayout) -> &'static str {
        layout.wgsl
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

    fn load(words: &str, list: usize, at: &str, size: usize, width: usize) -> Vec<String> {
        let start = |word: usize| format!("row.place[{list}], {at} * {size}u + {}u", word * 4);
        let count = size * width / 4;
        if count == 0 {
            return vec![format!("{words}[0] = kw_load_narrow({});", start(0))];
        }
        let fours = (0..count / 4 * 4).step_by(4).map(|word| {
            let parts = (0..4).map(|part| format!(" {words}[{}] = four[{part}];", word + part));
            format!("{{ let four = kw_load_four({});{} }}", start(word), String::from_iter(parts))
        });
        let ones = (count / 4 * 4..count)
            .map(|word| format!("{words}[{word}] = kw_load_word({});", start(word)));
        fours.chain(ones).collect()
    }

    fn store(words: &str, list: usize, at: &str, size: usize, width: usize) -> Vec<String> {
        let start = |word: usize| format!("row.place[{list}], {at} * {size}u + {}u", word * 4);
        let count = size * width / 4;
        if count == 0 {
            return vec![format!("kw_store_narrow({}, {words}[0], {}u);", start(0), size * 8)];
        }
        let fours = (0..count / 4 * 4).step_by(4).map(|word| {
            let parts = [0, 1, 2, 3].map(|part| format!("{words}[{}]", word + part));
            format!("kw_store_four({}, vec4({}));", start(word), parts.join(", "))
        });
        let ones = (count / 4 * 4..count)
            .map(|word| format!("kw_store_word({}, {words}[{word}]);", start(word)));
        fours.chain(ones).collect()
    }

    fn prefetch(_: usize, _: &str, _: usize) -> Option<String> {
        None
    }

    fn assume(_: &str) -> Option<String> {
        None
    }

    fn length(column: usize) -> String {
        format!("row.place[{column}].x")
    }

    fn address(list: usize) -> String {
        format!("row.place[{list}].y")
    }

    // In each step a few threads combine eight shares each, and at last all combine the rest alike.
    fn all_reduce(group: usize, exchange: &Exchange) -> Vec<String> {
        const RADIX: usize = 8;

        let Exchange { decode, merge, .. } = exchange;
        let (mut lines, mut live) =
            (vec![format!("{BARRIER} {} {BARRIER}", share(exchange))], group);
        while live > RADIX {
            live /= RADIX;
            let others = (1..RADIX).map(|at| {
                format!(
                    "{} {merge} ",
                    fetch(exchange, &format!("(*slices).thread + {}u", at * live))
                )
            });
            lines.push(format!(
                "if (*slices).lane < {live}u {{ {}{} }} {BARRIER}",
                String::from_iter(others),
                share(exchange)
            ));
        }
        let last = (0..live).map(|at| {
            format!(
                "{} {}",
                fetch(exchange, &format!("{FIRST_THREAD} + {at}u")),
                if at == 0 { decode } else { merge }
            )
        });
        lines.into_iter().chain(last).collect()
    }

    fn broadcast(_: usize, exchange: &Exchange) -> Vec<String> {
        vec![
            format!("{BARRIER} {} {BARRIER}", share(exchange)),
            format!("{} {}", fetch(exchange, FIRST_THREAD), exchange.decode),
        ]
    }
}

const BARRIER: &str = "workgroupBarrier();";
const FIRST_THREAD: &str = "(*slices).thread - (*slices).lane";

/// Puts this thread's `total` in workgroup memory.
fn share(Exchange { words, encode, .. }: &Exchange) -> String {
    let stores = (0..*words).map(|word| {
        format!(" kw_exchange[{word}u * KW_THREADS + (*slices).thread] = words[{word}];")
    });
    format!("{encode}{}", String::from_iter(stores))
}

/// Sets `words` to what another thread has shared.
fn fetch(exchange: &Exchange, thread: &str) -> String {
    let loads = (0..exchange.words)
        .map(|word| format!("words[{word}] = kw_exchange[{word}u * KW_THREADS + {thread}];"));
    Vec::from_iter(loads).join(" ")
}
