//! Finding a position's elements by their strides, and the loop of a reduction along axes.

use super::{Code, Dialect, codec};
use crate::backend::gpu::PackAccess;
use crate::backend::gpu::access::AccessPattern;
use crate::backend::gpu::variant::ListOperand;
use crate::kernel::{Combiner, TypeLayout};

impl<D: Dialect> Code<'_, D> {
    pub(super) fn offset_type(&mut self, pattern: &AccessPattern) {
        self.text += &D::alias("kw_Offset", D::type_name(offset_layout(pattern)));
    }

    /// Adds the shapes and strides, which start at word `first` of the arguments, to the uniforms.
    pub(super) fn numbers(
        &mut self,
        pattern: &AccessPattern,
        first: usize,
        fields: &mut Vec<(String, String)>,
        body: &mut Vec<String>,
    ) {
        let offset = offset_layout(pattern);
        for (at, name) in (first..).step_by(2).zip(pattern.names()) {
            let word = |word| format!("kw_argument(launch, {}u)", at + word);
            body.extend(codec::decode(&format!("result.{name}"), offset, None, word));
            fields.push((name, "kw_Offset".into()));
        }
    }

    /// Defines `kw_locate0` for the elements, and `kw_locate1` for the results of reducing axes.
    pub(super) fn locators(&mut self, pattern: &AccessPattern) {
        let fields =
            (0..pattern.accesses.len()).map(|at| (format!("p{at}"), "kw_Offset".to_owned()));
        self.text += &D::structure("kw_Offsets", &Vec::from_iter(fields));
        for (space, &rank) in pattern.ranks.iter().enumerate() {
            let mut body = Vec::from(["rest", "here"].map(|name| D::variable(name, "kw_Offset")));
            body.push("rest = at;".into());
            body.extend(
                pattern.operands_in(space).map(|at| format!("result.p{at} = uniforms.origin{at};")),
            );
            for axis in (0..rank).rev() {
                body.push("here = rest;".into());
                if axis > 0 {
                    let len = format!("uniforms.len{space}_{axis}");
                    body.push(format!("rest /= {len}; here -= rest * {len};"));
                }
                let moves = |at| format!("result.p{at} += here * uniforms.stride{at}_{axis};");
                body.extend(pattern.operands_in(space).map(moves));
            }
            let params = [("at", "kw_Offset"), ("uniforms", "kw_Uniforms")];
            self.returning(&format!("kw_locate{space}"), &params, "kw_Offsets", body);
        }
    }

    fn reduced(&self) -> Vec<(ListOperand, &'static TypeLayout)> {
        let lists = self.variant.lists().filter(|list| list.pack_access == PackAccess::Reduced);
        lists.map(|list| (list, self.variant.operand(list.operand).1)).collect()
    }

    /// Defines `kw_sums_{name}`, which is a pack of lanes, and the pack of terms that a turn adds to it.
    fn lanes(&mut self, name: &str, width: usize, combiner: &Combiner) {
        let (ty, mut fields, mut identity) = (format!("kw_sums_{name}"), Vec::new(), Vec::new());
        for (ListOperand { operand, .. }, layout) in self.reduced() {
            for sum in (0..width).map(|lane| format!("p{operand}_{lane}")) {
                identity.extend(codec::identity(combiner, layout, &format!("result.{sum}")));
                fields.push((sum, D::type_name(layout).to_owned()));
            }
        }
        self.text += &D::structure(&ty, &fields);
        self.returning(&format!("kw_identity_{name}"), &[], &ty, identity);
        self.pack(&format!("turn_{name}"), width, &ty);
    }

    /// Statements that store the first `width` lanes of `sums` as the results from `at` on.
    fn store_results(&self, pack: &str, width: usize) -> Vec<String> {
        let mut body = self.variables(&format!("kw_{pack}"), width);
        body.push("data.offsets = kw_locate1(kw_Offset(at), uniforms);".into());
        for (output, _) in self.reduced() {
            for lane in 0..width {
                body.push(format!("p{0} = sums.p{0}_{lane};", output.operand));
                body.extend(self.put(&output, lane, width));
            }
        }
        body.extend(self.stores(width, |list| list.pack_access == PackAccess::Reduced));
        body
    }

    /// Like [`Self::pack`], where a pack holds lanes. Running one loads and combines their terms.
    pub(super) fn axis_reduction(
        &mut self,
        name: &str,
        width: usize,
        turns: usize,
        combiner: &Combiner,
    ) {
        self.lanes(name, width, combiner);
        self.define_load(name, &[("unused".into(), D::WORD.into())], Vec::new());
        let start = vec![
            D::variable("sums", &format!("kw_sums_{name}")),
            format!("sums = kw_identity_{name}();"),
        ];
        let turn = format!("turn_{name}");
        let body = [start, turn_loop::<D>(&turn, turns), self.store_results(&turn, width)];
        self.define_run(name, "kw_Total", body.concat());
    }

    /// Defines what a template needs to combine packs of lanes into one result.
    pub(super) fn tree(&mut self, width: usize, combiner: &Combiner) {
        self.lanes("pack", width, combiner);
        self.pack_loader("one", 1);
        let combine = |lanes: [(&str, usize); 3]| {
            let statements = self.reduced().into_iter().flat_map(|(output, layout)| {
                let [result, a, b] =
                    lanes.map(|(pack, lane)| format!("{pack}.p{}_{lane}", output.operand));
                codec::combine(combiner, self.combiner, layout, [&result, &a, &b])
            });
            Vec::from_iter(statements)
        };
        let across = (0..width)
            .flat_map(|lane| combine([("result", lane), ("a", lane), ("b", lane)]))
            .collect();
        let pairs = (0..width.ilog2())
            .rev()
            .flat_map(|power| (0..1 << power).map(move |it| (it, it + (1 << power))));
        let within =
            pairs.flat_map(|(lower, upper)| combine([lower, lower, upper].map(|it| ("sums", it))));
        let store = within.chain(self.store_results("one", 1)).collect();

        let ty = "kw_sums_pack";
        self.returning("kw_combine_packs", &[("a", ty), ("b", ty)], ty, across);
        let params =
            [("row", "kw_Row"), ("at", "kw_Size"), ("sums", ty), ("uniforms", "kw_Uniforms")];
        self.define(D::header("kw_store_tree", &params, None), store);
    }
}

fn offset_layout(pattern: &AccessPattern) -> &'static TypeLayout {
    if pattern.is_wide { &TypeLayout::U64 } else { &TypeLayout::U32 }
}

/// The loop over the terms of lane `at`. Each is a pack of type `turn`, and `turns` load at once.
fn turn_loop<D: Dialect>(turn: &str, turns: usize) -> Vec<String> {
    let mut lines = Vec::from(["outer", "next", "end"].map(|name| D::variable(name, "kw_Offset")));
    lines.extend((0..turns).map(|at| D::variable(&format!("turn{at}"), &format!("kw_{turn}"))));
    lines.push("outer = kw_Offset(at) / uniforms.width;".into());
    lines.push("next = outer * uniforms.span + (kw_Offset(at) - outer * uniforms.width);".into());
    lines.push("end = (outer + 1u) * uniforms.span;".into());
    lines.push("while (next < end) {".into());
    let positions = || (0..turns).map(|at| (at, format!("next + {at}u * uniforms.width")));
    lines.extend(positions().map(|(at, position)| {
        let load = format!("turn{at} = kw_load_{turn}(row, kw_Size({position}), uniforms);");
        format!("    if ({position} < end) {{ {load} }}")
    }));
    lines.extend(positions().map(|(at, position)| {
        let run = format!("kw_run_{turn}(row, kw_Size({position}), turn{at}, uniforms, &sums);");
        format!("    if ({position} < end) {{ {run} }}")
    }));
    lines.push(format!("    next += {turns}u * uniforms.width;"));
    lines.push("}".into());
    lines
}
