//! Finding a position's elements by their strides, and the loop of a reduction along axes.

use super::{Code, Dialect, codec};
use crate::backend::gpu::PackAccess;
use crate::backend::gpu::access::AccessPattern;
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

    /// Like [`Self::pack`], where a pack holds results. Running one loads and combines their terms.
    pub(super) fn axis_reduction(
        &mut self,
        name: &str,
        width: usize,
        turns: usize,
        combiner: &Combiner,
    ) {
        let variant = self.variant;
        let reduced = || variant.lists().filter(|list| list.pack_access == PackAccess::Reduced);
        let sums = reduced().flat_map(|output| {
            let layout = variant.operand(output.operand).1;
            (0..width).map(move |lane| (format!("p{}_{lane}", output.operand), layout))
        });
        let (sums, turn, sums_type) =
            (Vec::from_iter(sums), format!("turn_{name}"), format!("kw_sums_{name}"));
        let fields =
            sums.iter().map(|(sum, layout)| (sum.clone(), D::type_name(layout).to_owned()));
        self.text += &D::structure(&sums_type, &Vec::from_iter(fields));
        self.pack(&turn, width, &sums_type);
        self.define_load(name, &[("unused".into(), D::WORD.into())], Vec::new());

        let mut body = self.variables(&format!("kw_{turn}"), width);
        body.push(D::variable("sums", &sums_type));
        body.extend(
            sums.iter().flat_map(|(sum, it)| codec::identity(combiner, it, &format!("sums.{sum}"))),
        );
        body.extend(turn_loop::<D>(&turn, turns));
        body.push("data.offsets = kw_locate1(kw_Offset(at), uniforms);".into());
        for (output, lane) in
            reduced().flat_map(|output| (0..width).map(move |lane| (output, lane)))
        {
            body.push(format!("p{0} = sums.p{0}_{lane};", output.operand));
            body.extend(self.put(&output, lane, width));
        }
        body.extend(self.stores(width, |list| list.pack_access == PackAccess::Reduced));
        self.define_run(name, "kw_Total", body);
    }
}

fn offset_layout(pattern: &AccessPattern) -> &'static TypeLayout {
    if pattern.is_wide { &TypeLayout::U64 } else { &TypeLayout::U32 }
}

/// The loop over the terms of result `at`. Each is a pack of type `turn`, and `turns` load at once.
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
