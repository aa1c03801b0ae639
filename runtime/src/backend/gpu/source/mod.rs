//! The code that fits a kernel to a back end's launch template.
//!
//! All data reaches it as words, so its statements are the same in WGSL and CUDA C. It calls the
//! back end's `kw_decode_*`, `kw_encode_*`, `kw_sum_*` and so on, and gives the template:
//!
//! - `kw_uniforms`, which gathers the arguments that are the same for a whole tensor;
//! - `kw_load_pack`, then `kw_run_pack` to compute and store; `kw_*_one` do so for one element;
//! - `kw_identity` and `kw_combine` on a `kw_Total`, and `kw_to_words` and `kw_from_words`;
//! - for a row kernel, `kw_begin_group`, `kw_prefetch_row`, `kw_run_row` and `kw_end_group` instead;
//! - for trees, `kw_identity_pack`, `kw_combine_packs` and `kw_store_tree` on a pack of lanes.

mod codec;
mod groups;
mod loops;
mod pack;
mod slices;
mod strided;
mod turns;

use std::marker::PhantomData;

use self::codec::{decode, encode};
pub use self::groups::GROUP_FUNCTIONS;
use super::{Geometry, OperandKind, Variant};
use crate::kernel::link::{Linked, link};
use crate::kernel::{Def, Source, TypeLayout};

/// The syntax in which the two languages differ. Declarations are pairs of a name and a type.
pub trait Dialect {
    const WORD: &str;
    /// Whether a NaN is sure to pass through arithmetic, and to differ from itself.
    const KEEPS_NAN: bool;

    fn source(def: &Def) -> &Source;
    fn type_name(layout: &TypeLayout) -> &'static str;
    fn words(count: usize) -> String;
    fn pointer(ty: &str) -> String;
    fn alias(name: &str, ty: &str) -> String;
    /// Declares a variable that is all zeros.
    fn variable(name: &str, ty: &str) -> String;
    fn structure(name: &str, fields: &[(String, String)]) -> String;
    fn header(name: &str, params: &[(&str, &str)], result: Option<&str>) -> String;
    /// Statements that load `width` elements into `words`, from element `at` of `row`'s list.
    fn load(words: &str, list: usize, at: &str, size: usize, width: usize) -> Vec<String>;
    fn store(words: &str, list: usize, at: &str, size: usize, width: usize) -> Vec<String>;
    /// A statement that has the cache fetch the pack at element `at`, if the language has one.
    fn prefetch(list: usize, at: &str, size: usize) -> Option<String>;
    /// A statement that tells the compiler of a condition that holds, if the language has one.
    fn assume(condition: &str) -> Option<String>;
    /// The length that is in this column of `row`.
    fn length(column: usize) -> String;
    /// The byte at which this list of `row` starts, as far as its alignment goes.
    fn address(list: usize) -> String;
    /// Statements that leave in each thread's `total` the combination of its whole group's.
    fn all_reduce(group: usize, exchange: &Exchange) -> Vec<String>;
    /// Statements that leave in each thread's `total` that of its group's first thread.
    fn broadcast(group: usize, exchange: &Exchange) -> Vec<String>;
}

/// The statements from which an exchange between a group's threads is made.
pub struct Exchange {
    /// The number of `words`, which is a variable.
    pub words: usize,
    /// Sets `words` from `total`.
    pub encode: String,
    /// Sets `total` from `words`.
    pub decode: String,
    /// Combines `words` into `total`.
    pub merge: String,
}

/// The kernel, and the code around it.
pub fn generate<D: Dialect>(variant: &Variant, geometry: Geometry) -> String {
    let Linked { text, names } = link(&variant.kernels(), D::source);
    let (kernel, combiner) = (&names[0], &names[names.len() - 1]);
    let mut code =
        Code::<D> { variant, kernel, combiner, text: String::new(), dialect: PhantomData };
    if let Some(groups) = variant.groups() {
        code.row_kernel(groups, &text);
        return code.text;
    }
    code.text = text;
    code.totals();
    variant.pattern.iter().for_each(|pattern| code.offset_type(pattern));
    code.uniforms();
    variant.pattern.iter().for_each(|pattern| code.locators(pattern));
    if let Some(combiner) = variant.axis_combiner().filter(|_| variant.tree().is_some()) {
        code.tree(geometry.width, combiner);
        return code.text;
    }
    for (name, width) in [("pack", geometry.width), ("one", 1)] {
        match variant.axis_combiner() {
            Some(combiner) => code.axis_reduction(name, width, geometry.turns, combiner),
            None => code.pack(name, width, "kw_Total"),
        }
    }
    code.text
}

/// The program's text so far.
struct Code<'a, D> {
    variant: &'a Variant,
    /// The linker's names for the kernel and, if that is a kernel too, for its combiner.
    kernel: &'a str,
    combiner: &'a str,
    text: String,
    dialect: PhantomData<D>,
}

impl<D: Dialect> Code<'_, D> {
    /// Defines a function whose `body` fills in the variable `result`, which it returns.
    fn returning(&mut self, name: &str, params: &[(&str, &str)], ty: &str, mut body: Vec<String>) {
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
        let (result, reduction) = (&self.variant.def().result, self.variant.combiner());
        self.text += &D::alias("kw_Total", reduction.map_or(D::WORD, |_| D::type_name(result)));

        let (mut identity, mut combine, mut to_words, mut from_words) = Default::default();
        if let Some(reduction) = reduction {
            identity = codec::identity(reduction, result, "result");
            from_words = decode("result", result, None, |word| format!("words[{word}]"));
            to_words =
                encode("total", result, None, |word, bits| format!("result[{word}] = {bits};"));
            combine = codec::combine(reduction, self.combiner, result, ["result", "a", "b"]);
        }
        self.returning("kw_identity", &[], "kw_Total", identity);
        self.returning("kw_combine", &[("a", "kw_Total"), ("b", "kw_Total")], "kw_Total", combine);
        self.returning("kw_to_words", &[("total", "kw_Total")], "kw_TotalWords", to_words);
        self.returning("kw_from_words", &[("words", "kw_TotalWords")], "kw_Total", from_words);
    }

    fn uniforms(&mut self) {
        // WGSL has no empty structs.
        let mut fields = vec![("unused".to_owned(), D::WORD.to_owned())];
        let mut body = Vec::new();
        let offsets = self.variant.argument_offsets();
        for (operand, kind) in self.variant.operands.iter().enumerate() {
            let (layout, at) = (self.variant.operand(operand).1, offsets[operand]);
            let words = layout.words();
            let word = |word: usize| match kind {
                OperandKind::Host => format!("kw_argument(launch, {}u)", at + word),
                OperandKind::Scalar => format!("kw_fetch(launch, {at}u, 0u, {words}u, {word}u)"),
                _ => format!("kw_fetch(launch, {at}u, tensor, {words}u, {word}u)"),
            };
            if matches!(kind, OperandKind::Host | OperandKind::Scalar | OperandKind::PerTensor) {
                fields.push((format!("p{operand}"), D::type_name(layout).to_owned()));
                body.extend(decode(&format!("result.p{operand}"), layout, None, word));
            }
        }
        if let Some(pattern) = &self.variant.pattern {
            self.numbers(pattern, offsets[self.variant.operands.len()], &mut fields, &mut body);
        }
        self.text += &D::structure("kw_Uniforms", &fields);
        let params = [("launch", "kw_Launch"), ("tensor", D::WORD)];
        self.returning("kw_uniforms", &params, "kw_Uniforms", body);
    }
}
