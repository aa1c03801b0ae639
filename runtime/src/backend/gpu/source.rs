//! The code that fits a kernel to a back end's launch template.
//!
//! All data reaches it as words, so its statements are the same in WGSL and CUDA C. It calls the
//! back end's `kw_decode_*`, `kw_encode_*`, `kw_sum_*` and so on, and gives the template:
//!
//! - `kw_uniforms`, which gathers the arguments that are the same for a whole tensor;
//! - `kw_load_pack` and `kw_run_pack`, which computes and stores; and the same for `one` element;
//! - `kw_identity` and `kw_combine` on a `kw_Total`, and `kw_to_words` and `kw_from_words`.

use super::variant::Stream;
use super::{Geometry, Slot, Variant};
use crate::kernel::link::link;
use crate::kernel::{Def, Prim, Shape, Source};
use crate::reduction::{Combiner, Fieldwise};
use crate::storage::Format;

/// The syntax in which the two languages differ. Declarations are pairs of a name and a type.
pub trait Dialect {
    const WORD: &str;

    fn source(def: &Def) -> &Source;
    fn type_name(shape: &Shape) -> &'static str;
    fn words(count: usize) -> String;
    fn pointer(ty: &str) -> String;
    fn alias(name: &str, ty: &str) -> String;
    /// Declares a variable that is all zeros.
    fn variable(name: &str, ty: &str) -> String;
    fn structure(name: &str, fields: &[(String, String)]) -> String;
    fn header(name: &str, params: &[(&str, &str)], result: Option<&str>) -> String;
    /// Statements that load `width` elements into `words`, from element `at` of `row`'s stream.
    fn load(words: &str, stream: usize, size: usize, width: usize) -> Vec<String>;
    fn store(words: &str, stream: usize, size: usize, width: usize) -> Vec<String>;
}

/// The kernel, and the code around it.
pub fn generate<D: Dialect>(variant: &Variant, geometry: Geometry) -> String {
    let linked = link(&variant.kernels(), D::source);
    let mut code = Code::<D> { variant, text: linked.text, dialect: std::marker::PhantomData };
    code.totals(linked.names.last().map_or("", String::as_str));
    code.uniforms();
    for (name, width) in [("pack", geometry.width), ("one", 1)] {
        code.load(name, width);
        code.run(name, width, &linked.names[0]);
    }
    code.text
}

struct Code<'a, D> {
    variant: &'a Variant,
    text: String,
    dialect: std::marker::PhantomData<D>,
}

impl<D: Dialect> Code<'_, D> {
    fn function(&mut self, name: &str, params: &[(&str, &str)], body: Vec<String>) {
        self.define(D::header(name, params, None), body);
    }

    /// A function whose `body` fills in `result`.
    fn maker(&mut self, name: &str, params: &[(&str, &str)], ty: &str, mut body: Vec<String>) {
        body.insert(0, D::variable("result", ty));
        body.push("return result;".into());
        self.define(D::header(name, params, Some(ty)), body);
    }

    fn define(&mut self, header: String, body: Vec<String>) {
        self.text += &format!("{header} {{\n");
        self.text.extend(body.iter().map(|line| format!("    {line}\n")));
        self.text += "}\n\n";
    }

    /// `combiner` is the name of the reduction's kernel, if it has one.
    fn totals(&mut self, combiner: &str) {
        let (result, reduction) = (&self.variant.def().result, self.variant.combiner.as_ref());
        self.text += &D::alias("kw_Total", reduction.map_or(D::WORD, |_| D::type_name(result)));

        let (mut identity, mut combine, mut to_words, mut from_words) = Default::default();
        if let Some(reduction) = reduction {
            let words = reduction.identity(result);
            identity = decode("result", result, None, |word| format!("{:#x}u", words[word]));
            from_words = decode("result", result, None, |word| format!("words[{word}]"));
            to_words =
                encode("total", result, None, |word, bits| format!("result[{word}] = {bits};"));
            combine = match reduction {
                Combiner::Kernel(..) => vec![format!("result = {combiner}(a, b);")],
                Combiner::ByField(operation) => combine_fields(*operation, result),
            };
        }
        self.maker("kw_identity", &[], "kw_Total", identity);
        self.maker("kw_combine", &[("a", "kw_Total"), ("b", "kw_Total")], "kw_Total", combine);
        self.maker("kw_to_words", &[("total", "kw_Total")], "kw_TotalWords", to_words);
        self.maker("kw_from_words", &[("words", "kw_TotalWords")], "kw_Total", from_words);
    }

    fn uniforms(&mut self) {
        // WGSL has no empty structs.
        let mut fields = vec![("unused".to_owned(), D::WORD.to_owned())];
        let mut body = Vec::new();
        let offsets = self.variant.argument_offsets();
        for (operand, slot) in self.variant.slots.iter().enumerate() {
            let (shape, at) = (self.variant.role(operand).1, offsets[operand]);
            let words = shape.words();
            let word = |word: usize| match slot {
                Slot::Host => format!("kw_argument(launch, {}u)", at + word),
                Slot::Scalar => format!("kw_fetch(launch, {at}u, 0u, {words}u, {word}u)"),
                _ => format!("kw_fetch(launch, {at}u, tensor, {words}u, {word}u)"),
            };
            if matches!(slot, Slot::Host | Slot::Scalar | Slot::PerTensor) {
                fields.push((format!("p{operand}"), D::type_name(shape).to_owned()));
                body.extend(decode(&format!("result.p{operand}"), shape, None, word));
            }
        }
        self.text += &D::structure("kw_Uniforms", &fields);
        let params = [("launch", "kw_Launch"), ("tensor", D::WORD)];
        self.maker("kw_uniforms", &params, "kw_Uniforms", body);
    }

    fn load(&mut self, name: &str, width: usize) {
        let (mut fields, mut body) = (Vec::new(), Vec::new());
        for (index, Stream { operand, format, access }) in self.variant.streams().enumerate() {
            fields.push((format!("p{operand}"), D::words((format.size() * width).div_ceil(4))));
            if access.reads() {
                body.extend(D::load(&format!("result.p{operand}"), index, format.size(), width));
            }
        }
        let ty = format!("kw_{name}");
        self.text += &D::structure(&ty, &fields);
        self.maker(&format!("kw_load_{name}"), &[("row", "kw_Row"), ("at", "kw_Size")], &ty, body);
    }

    fn run(&mut self, name: &str, width: usize, kernel: &str) {
        let ty = format!("kw_{name}");
        let mut body = vec![D::variable("data", &ty), "data = loaded;".into()];
        let streams = self.variant.streams().map(|stream| stream.operand);
        for operand in streams.chain(self.variant.unused()) {
            body.push(D::variable(
                &format!("p{operand}"),
                D::type_name(self.variant.role(operand).1),
            ));
        }
        for stream in self.variant.streams().filter(|stream| stream.is_stored_in_pairs(width)) {
            body.push(D::variable(&format!("even{}", stream.operand), D::type_name(&Shape::F32)));
        }
        for lane in 0..width {
            self.lane(&mut body, lane, width, kernel);
        }
        for (index, Stream { operand, format, access }) in self.variant.streams().enumerate() {
            if access.writes() {
                body.extend(D::store(&format!("data.p{operand}"), index, format.size(), width));
            }
        }
        let params = [
            ("row", "kw_Row"),
            ("at", "kw_Size"),
            ("loaded", &ty),
            ("uniforms", "kw_Uniforms"),
            ("total", &D::pointer("kw_Total")),
        ];
        self.function(&format!("kw_run_{name}"), &params, body);
    }

    /// Runs the kernel on one element of `data`.
    fn lane(&self, body: &mut Vec<String>, lane: usize, width: usize, kernel: &str) {
        let variant = self.variant;
        // Where word `word` of this lane's element lies in `data`, and how many bits it has.
        let place = |stream: &Stream, word: usize| {
            let (byte, bits) =
                (lane * stream.format.size() + word * 4, stream.format.size().min(4) * 8);
            (
                format!("data.p{}[{}]", stream.operand, byte / 4),
                format!("{}u, {bits}u", byte % 4 * 8),
            )
        };
        for stream in variant.streams().filter(|stream| stream.access.reads()) {
            let (variable, shape) =
                (format!("p{}", stream.operand), variant.role(stream.operand).1);
            body.extend(decode(&variable, shape, Some(stream.format), |word| {
                let (word, field) = place(&stream, word);
                format!("kw_bits({word}, {field})")
            }));
        }
        for operand in variant.unused() {
            body.extend(decode(&format!("p{operand}"), variant.role(operand).1, None, |_| {
                "0u".into()
            }));
        }

        let params = variant.def().params;
        let args =
            variant.slots.iter().zip(params).enumerate().map(
                |(operand, (slot, param))| match slot {
                    Slot::Stream(_) | Slot::Unused if param.access.writes() => {
                        format!("&p{operand}")
                    }
                    Slot::Stream(_) | Slot::Unused => format!("p{operand}"),
                    Slot::Index => {
                        format!("kw_index{}(row, at + {lane}u)", 32 * param.shape.words())
                    }
                    _ => format!("uniforms.p{operand}"),
                },
            );
        let call = match variant.folds {
            true => "p0".to_owned(),
            false => format!("{kernel}({})", args.collect::<Vec<_>>().join(", ")),
        };
        body.push(match &variant.combiner {
            Some(_) => format!("*total = kw_combine(*total, {call});"),
            None if variant.slots.len() > params.len() => format!("p{} = {call};", params.len()),
            None => format!("{call};"),
        });

        for stream in variant.streams().filter(|stream| stream.access.writes()) {
            let (variable, shape) =
                (format!("p{}", stream.operand), variant.role(stream.operand).1);
            if stream.is_stored_in_pairs(width) {
                let (even, codec) =
                    (format!("even{}", stream.operand), codec(Prim::F32, Some(stream.format)));
                body.push(match lane % 2 {
                    0 => format!("{even} = {variable};"),
                    _ => format!(
                        "{} = kw_encode_two_{codec}({even}, {variable});",
                        place(&stream, 0).0
                    ),
                });
                continue;
            }
            body.extend(encode(&variable, shape, Some(stream.format), |word, bits| {
                let (word, field) = place(&stream, word);
                format!("{word} = kw_with_bits({word}, {bits}, {field});")
            }));
        }
    }
}

/// The ending of the prelude's functions for a primitive, which a tensor may store in a `format`.
fn codec(prim: Prim, format: Option<Format>) -> String {
    match (format, prim) {
        (Some(format), _) if !matches!(format, Format::Words(_)) => {
            format!("{format:?}").to_lowercase()
        }
        (_, Prim::Usize) => "u64".into(),
        _ => format!("{prim:?}").to_lowercase(),
    }
}

/// Statements that set `variable` from its words.
fn decode(
    variable: &str,
    shape: &Shape,
    format: Option<Format>,
    word: impl Fn(usize) -> String,
) -> Vec<String> {
    let lines = shape.placed().map(|(at, leaf)| {
        let words: Vec<_> = (at..at + leaf.prim.words()).map(&word).collect();
        format!(
            "{variable}{} = kw_decode_{}({});",
            leaf.path,
            codec(leaf.prim, format),
            words.join(", ")
        )
    });
    lines.collect()
}

/// A statement for each word of `variable`, which `store` makes from the word's index and bits.
fn encode(
    variable: &str,
    shape: &Shape,
    format: Option<Format>,
    store: impl Fn(usize, String) -> String,
) -> Vec<String> {
    let mut lines = Vec::new();
    for (at, leaf) in shape.placed() {
        for (word, half) in (at..).zip(["", "high_"]).take(leaf.prim.words()) {
            lines.push(store(
                word,
                format!("kw_encode_{half}{}({variable}{})", codec(leaf.prim, format), leaf.path),
            ));
        }
    }
    lines
}

fn combine_fields(operation: Fieldwise, shape: &Shape) -> Vec<String> {
    let operation = match operation {
        Fieldwise::Sum => "sum",
        Fieldwise::Max => "greatest",
        Fieldwise::Min => "least",
    };
    let lines = shape.leaves.iter().map(|leaf| {
        let (path, prim) = (leaf.path, codec(leaf.prim, None));
        format!("result{path} = kw_{operation}_{prim}(a{path}, b{path});")
    });
    lines.collect()
}
