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
use crate::kernel::{Def, Leaf, Shape, Source};
use crate::reduction::Combiner;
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
    let linked = link(variant.def(), D::source);
    let mut code = Code::<D> { variant, text: linked.text, dialect: std::marker::PhantomData };
    code.totals();
    code.uniforms();
    for (name, width) in [("pack", geometry.width), ("one", 1)] {
        code.load(name, width);
        code.run(name, width, &linked.name);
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

    fn totals(&mut self) {
        let (result, combiner) = (&self.variant.def().result, self.variant.combiner);
        let ty = combiner.map_or(D::WORD, |_| D::type_name(result));
        self.text += &D::alias("kw_Total", ty);

        let (mut identity, mut combine, mut to_words, mut from_words) = Default::default();
        if let Some(combiner) = combiner {
            let operation = match combiner {
                Combiner::Sum => "sum",
                Combiner::Max => "greatest",
                Combiner::Min => "least",
            };
            let words = combiner.identity(result);
            identity = decode("result", result, |word| format!("{:#x}u", words[word]));
            combine = each_leaf(result, |_, path, prim| {
                format!("result{path} = kw_{operation}_{prim}(a{path}, b{path});")
            });
            to_words = each_leaf(result, |word, path, prim| {
                format!("result[{word}] = kw_encode_{prim}(total{path});")
            });
            from_words = decode("result", result, |word| format!("words[{word}]"));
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
                Slot::Scalar => format!("kw_fetch(launch, {at}u, {word}u)"),
                _ => format!("kw_fetch(launch, {at}u, tensor * {words}u + {word}u)"),
            };
            if !matches!(slot, Slot::Stream(_) | Slot::Index) {
                fields.push((format!("p{operand}"), D::type_name(shape).to_owned()));
                body.extend(decode(&format!("result.p{operand}"), shape, word));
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
        for Stream { operand, .. } in self.variant.streams() {
            body.push(D::variable(
                &format!("p{operand}"),
                D::type_name(self.variant.role(operand).1),
            ));
        }
        for lane in 0..width {
            self.lane(&mut body, lane, kernel);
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
    fn lane(&self, body: &mut Vec<String>, lane: usize, kernel: &str) {
        let variant = self.variant;
        for stream in variant.streams().filter(|stream| stream.access.reads()) {
            body.extend(self.each_field(
                &stream,
                lane,
                |Field { value, codec, word, shift, bits }| {
                    format!("{value} = kw_decode_{codec}(kw_bits({word}, {shift}u, {bits}u));")
                },
            ));
        }

        let params = variant.def().params;
        let args =
            variant.slots.iter().zip(params).enumerate().map(
                |(operand, (slot, param))| match slot {
                    Slot::Stream(_) if param.access.writes() => format!("&p{operand}"),
                    Slot::Stream(_) => format!("p{operand}"),
                    Slot::Index => format!("kw_index(row, at) + {lane}u"),
                    _ => format!("uniforms.p{operand}"),
                },
            );
        let call = match variant.folds {
            true => "p0".to_owned(),
            false => format!("{kernel}({})", args.collect::<Vec<_>>().join(", ")),
        };
        body.push(match variant.combiner {
            Some(_) => format!("*total = kw_combine(*total, {call});"),
            None if variant.slots.len() > params.len() => format!("p{} = {call};", params.len()),
            None => format!("{call};"),
        });

        for stream in variant.streams().filter(|stream| stream.access.writes()) {
            body
                .extend(self.each_field(&stream, lane, |Field { value, codec, word, shift, bits }| {
                format!(
                    "{word} = kw_with_bits({word}, kw_encode_{codec}({value}), {shift}u, {bits}u);"
                )
            }));
        }
    }

    fn each_field(
        &self,
        stream: &Stream,
        lane: usize,
        line: impl Fn(Field) -> String,
    ) -> Vec<String> {
        let Stream { operand, format, .. } = *stream;
        each_leaf(self.variant.role(operand).1, |word, path, prim| {
            let byte = lane * format.size() + word * 4;
            line(Field {
                value: format!("p{operand}{path}"),
                codec: match format {
                    Format::Words(_) => prim.to_owned(),
                    _ => format!("{format:?}").to_lowercase(),
                },
                word: format!("data.p{operand}[{}]", byte / 4),
                shift: byte % 4 * 8,
                bits: format.size().min(4) * 8,
            })
        })
    }
}

/// A primitive in a variable, and the bits of a pack that store it.
struct Field {
    value: String,
    codec: String,
    word: String,
    shift: usize,
    bits: usize,
}

/// A line for each leaf, made from its word's index, its path and its type's name.
fn each_leaf(shape: &Shape, line: impl Fn(usize, &str, &str) -> String) -> Vec<String> {
    let leaves = shape.leaves.iter().enumerate();
    leaves
        .map(|(word, Leaf { path, prim })| line(word, path, &format!("{prim:?}").to_lowercase()))
        .collect()
}

/// Statements that set `variable` from its words.
fn decode(variable: &str, shape: &Shape, word: impl Fn(usize) -> String) -> Vec<String> {
    each_leaf(shape, |index, path, prim| {
        format!("{variable}{path} = kw_decode_{prim}({});", word(index))
    })
}
