//! Loading a pack of elements, running the kernel on each, and storing what it writes.

use super::codec::{self, codec, decode, encode};
use super::{Code, Dialect};
use crate::backend::gpu::variant::ListOperand;
use crate::backend::gpu::{OperandKind, PackAccess};
use crate::kernel::{Prim, TypeLayout};

/// Locates a word of a lane's element: the word of `data`, and its shift and width in bits there.
pub(super) fn place(list: &ListOperand, lane: usize, word: usize) -> (String, String) {
    let size = list.format.size();
    let (byte, bits) = (lane * size + word * 4, size.min(4) * 8);
    (format!("data.p{}[{}]", list.operand, byte / 4), format!("{}u, {bits}u", byte % 4 * 8))
}

impl<D: Dialect> Code<'_, D> {
    /// Defines the type `kw_{name}`, and the functions that load and run one. Results and reduced
    /// outputs are combined into a variable of the type `total`.
    pub(super) fn pack(&mut self, name: &str, width: usize, total: &str) {
        self.pack_loader(name, width);
        let mut body = self.variables(&format!("kw_{name}"), width);
        body.push("data = loaded;".into());
        (0..width).for_each(|lane| self.lane(&mut body, lane, width));
        body.extend(
            self.stores(width, |list| {
                list.access.writes() && list.pack_access != PackAccess::Reduced
            }),
        );
        self.define_run(name, total, body);
    }

    pub(super) fn pack_loader(&mut self, name: &str, width: usize) {
        let (mut fields, mut body) = (Vec::new(), Vec::new());
        if self.variant.pattern.is_some() {
            fields.push(("offsets".to_owned(), "kw_Offsets".to_owned()));
            body.push("result.offsets = kw_locate0(kw_Offset(at), uniforms);".to_owned());
        }
        for list in self.variant.lists() {
            let (operand, size, lanes) = (list.operand, list.format.size(), list.lanes(width));
            fields.push((format!("p{operand}"), D::words((size * lanes).div_ceil(4))));
            if list.access.reads() {
                let at = self.position("result", operand);
                body.extend(D::load(&format!("result.p{operand}"), list.column, &at, size, lanes));
            }
        }
        self.define_load(name, &fields, body);
    }

    pub(super) fn define_load(
        &mut self,
        name: &str,
        fields: &[(String, String)],
        body: Vec<String>,
    ) {
        let ty = format!("kw_{name}");
        self.text += &D::structure(&ty, fields);
        let params = [("row", "kw_Row"), ("at", "kw_Size"), ("uniforms", "kw_Uniforms")];
        self.returning(&format!("kw_load_{name}"), &params, &ty, body);
    }

    pub(super) fn define_run(&mut self, name: &str, total: &str, body: Vec<String>) {
        let params = [
            ("row", "kw_Row"),
            ("at", "kw_Size"),
            ("loaded", &format!("kw_{name}")),
            ("uniforms", "kw_Uniforms"),
            ("total", &D::pointer(total)),
        ];
        self.define(D::header(&format!("kw_run_{name}"), &params, None), body);
    }

    /// Where a pack's first element lies in an operand.
    fn position(&self, pack: &str, operand: usize) -> String {
        match self.variant.pattern {
            Some(_) => format!("kw_Size({pack}.offsets.p{operand})"),
            None => "at".into(),
        }
    }

    /// Declares the pack `data`, and room for one lane's values.
    pub(super) fn variables(&self, pack: &str, width: usize) -> Vec<String> {
        let variant = self.variant;
        let operands = variant.lists().map(|list| list.operand).chain(variant.unused());
        let values =
            operands.map(|at| D::variable(&format!("p{at}"), D::type_name(variant.operand(at).1)));
        let paired = variant.lists().filter(|list| list.is_stored_in_pairs(width));
        let evens = paired
            .map(|it| D::variable(&format!("even{}", it.operand), D::type_name(&TypeLayout::F32)));
        [D::variable("data", pack)].into_iter().chain(values).chain(evens).collect()
    }

    pub(super) fn stores(
        &self,
        width: usize,
        wanted: impl Fn(&ListOperand) -> bool,
    ) -> Vec<String> {
        let lists = self.variant.lists().filter(wanted);
        let stores = lists.flat_map(|ListOperand { operand, column, format, .. }| {
            let at = self.position("data", operand);
            D::store(&format!("data.p{operand}"), column, &at, format.size(), width)
        });
        stores.collect()
    }

    /// Runs the kernel on one element of `data`.
    pub(super) fn lane(&self, body: &mut Vec<String>, lane: usize, width: usize) {
        let variant = self.variant;
        for list in variant.lists().filter(|list| list.access.reads()) {
            body.extend(self.get(&list, &format!("p{}", list.operand), lane % list.lanes(width)));
        }
        for operand in variant.unused() {
            let layout = variant.operand(operand).1;
            body.extend(decode(&format!("p{operand}"), layout, None, |_| "0u".into()));
        }

        let (call, params) = (self.call(lane), variant.def().params.len());
        body.push(match variant.combiner() {
            Some(_) => format!("*total = kw_combine(*total, {call});"),
            None if variant.operands.len() > params => format!("p{params} = {call};"),
            None => format!("{call};"),
        });

        let axis_combiner = variant.axis_combiner();
        for list in variant.lists().filter(|list| list.access.writes()) {
            let (value, layout) = (format!("p{}", list.operand), variant.operand(list.operand).1);
            let sum = format!("(*total).{value}_{lane}");
            body.extend(match axis_combiner.filter(|_| list.pack_access == PackAccess::Reduced) {
                Some(combiner) => {
                    codec::combine(combiner, self.combiner, layout, [&sum, &sum, &value])
                }
                None => self.put(&list, lane, width),
            });
        }
    }

    fn call(&self, lane: usize) -> String {
        if self.variant.merges() {
            return "p0".into();
        }
        let params = self.variant.operands.iter().zip(self.variant.def().params).enumerate();
        let params = params.filter(|(operand, _)| self.variant.def().slice(*operand).is_none());
        let args = params.map(|(operand, (kind, param))| match kind {
            OperandKind::List(_) | OperandKind::Unused if param.access.writes() => {
                format!("&p{operand}")
            }
            OperandKind::List(_) | OperandKind::Unused => format!("p{operand}"),
            OperandKind::Index => {
                let (bits, at) = (32 * param.layout.words(), self.position("data", operand));
                format!("kw_index{bits}(row, {at} + {lane}u)")
            }
            _ => format!("uniforms.p{operand}"),
        });
        let slices = self.variant.groups().map(|_| "slices".into());
        format!("{}({})", self.kernel, Vec::from_iter(slices.into_iter().chain(args)).join(", "))
    }

    /// Sets `variable` from one lane of `data`.
    pub(super) fn get(&self, list: &ListOperand, variable: &str, lane: usize) -> Vec<String> {
        decode(variable, self.variant.operand(list.operand).1, Some(list.format), |word| {
            let (word, field) = place(list, lane, word);
            format!("kw_bits({word}, {field})")
        })
    }

    /// Puts a list's value into one lane of `data`. The lanes must come in order.
    pub(super) fn put(&self, list: &ListOperand, lane: usize, width: usize) -> Vec<String> {
        let (variable, layout) =
            (format!("p{}", list.operand), self.variant.operand(list.operand).1);
        if !list.is_stored_in_pairs(width) {
            return encode(&variable, layout, Some(list.format), |word, bits| {
                let (word, field) = place(list, lane, word);
                format!("{word} = kw_with_bits({word}, {bits}, {field});")
            });
        }
        let (even, codec) = (format!("even{}", list.operand), codec(Prim::F32, Some(list.format)));
        vec![match lane % 2 {
            0 => format!("{even} = {variable};"),
            _ => {
                format!("{} = kw_encode_two_{codec}({even}, {variable});", place(list, lane, 0).0)
            }
        }]
    }
}
