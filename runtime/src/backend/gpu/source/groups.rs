//! Running a row kernel on a group's rows: finding each row, and moving what stays in registers.

use super::loops::{only_if, pack_position};
use super::slices::{Slice, when};
use super::{Code, Dialect};
use crate::backend::gpu::PackAccess;
use crate::backend::gpu::groups::{Fit, GroupPattern};
use crate::backend::gpu::variant::ListOperand;
use crate::kernel::Access;

/// Where the kernel's text has room for its loops, after what they call.
const LOOPS: &str = "$loops$";
/// Where the back end's `group` functions go, which need `kw_Slices` and which the kernel calls.
pub const GROUP_FUNCTIONS: &str = "$group$";

impl<D: Dialect> Code<'_, D> {
    /// `kernel` is the linked text.
    pub(super) fn row_kernel(&mut self, groups: &GroupPattern, kernel: &str) {
        let (Some(pattern), Some(rows)) = (&self.variant.pattern, self.variant.def().rows) else {
            return;
        };
        let (before, after) = kernel.split_once(LOOPS).unwrap_or((kernel, ""));
        self.offset_type(pattern);
        self.row_state(groups);
        self.text.extend([GROUP_FUNCTIONS, before]);
        rows.parallel
            .iter()
            .enumerate()
            .for_each(|(number, each)| self.parallel_loop(groups, number, each));
        rows.broadcasts
            .iter()
            .enumerate()
            .for_each(|(number, layout)| self.broadcast(groups, number, layout));
        self.text += after;
        self.uniforms();
        self.locators(pattern);
        self.pack_loader("one", 1);

        let slices = self.slices(groups);
        let sums = Vec::from_iter(slices.iter().copied().filter(|slice| slice.pattern.is_summed));
        let starts = sums.iter().flat_map(|Slice { operand, .. }| {
            let len = format!("uniforms.items{operand}");
            [
                format!("(*slices).start{operand} = group * {len};"),
                format!("(*slices).len{operand} = {}({len});", D::WORD),
            ]
        });
        let begin =
            starts.chain(self.transfer(groups, &sums, |slice| !slice.adds(), false)).collect();
        self.on_slices(
            "kw_begin_group",
            &[("group", "kw_Offset"), ("uniforms", "kw_Uniforms")],
            None,
            begin,
        );
        self.run_row(groups, &slices);
        self.prefetch_row(groups, &slices);
        let end = self.transfer(groups, &sums, |_| true, true);
        self.on_slices("kw_end_group", &[], None, end);
    }

    fn run_row(&mut self, groups: &GroupPattern, slices: &[Slice]) {
        let mut body = self.locate_row();
        let own = Vec::from_iter(slices.iter().copied().filter(|slice| !slice.pattern.is_summed));
        for Slice { operand, .. } in own.iter().filter(|slice| slice.list.is_some()) {
            body.push(format!("(*slices).start{operand} = data.offsets.p{operand};"));
            body.push(format!("(*slices).step{operand} = uniforms.step{operand};"));
        }
        // With one expression for all the packed lengths, a compiler knows that they are equal.
        let packed = slices.iter().find(|slice| slice.pattern.is_packed);
        for slice in slices {
            let len = match packed.filter(|_| slice.pattern.is_packed) {
                Some(_) if groups.fit == Fit::Exact => format!("{}u", groups.round()),
                packed => self.length(packed.unwrap_or(slice)),
            };
            body.push(format!("(*slices).len{} = {len};", slice.operand));
        }
        let is_swept = |operand| {
            self.variant
                .def()
                .rows
                .iter()
                .flat_map(|it| it.parallel)
                .zip(&groups.packed_loops)
                .any(|(each, is_packed)| *is_packed && each.items.iter().any(|it| it.0 == operand))
        };
        let lead =
            slices.iter().filter(|slice| is_swept(slice.operand)).find_map(|slice| slice.list);
        if let Some(list) = lead.filter(|_| groups.fit == Fit::Shifted) {
            let (address, size) = (D::address(list.column), list.format.size());
            let start = format!("{}((*slices).start{})", D::WORD, list.operand);
            body.push(format!(
                "(*slices).shift = ({address} / {size}u + {start}) % {}u;",
                groups.width
            ));
        }

        body.extend(self.transfer(groups, &own, |slice| !slice.pattern.is_filled, false));
        // The first thread must not store a value before the others have loaded it.
        if self.variant.lists().any(|list| list.access == Access::Update) {
            body.push("kw_barrier(slices);".into());
        }
        self.lane(&mut body, 0, 1);
        let is_written = |slice: &Slice| self.variant.operand(slice.operand).0.writes();
        body.extend(self.transfer(groups, &own, is_written, true));
        body.extend(when(
            "(*slices).is_live && (*slices).lane == 0u",
            self.stores(1, |list| list.access.writes()),
        ));
        self.on_slices(
            "kw_run_row",
            &[("at", "kw_Offset"), ("uniforms", "kw_Uniforms")],
            None,
            body,
        );
    }

    /// Defines the function that has the cache fetch what the row `at` will load into registers.
    fn prefetch_row(&mut self, groups: &GroupPattern, slices: &[Slice]) {
        let kept = slices.iter().filter(|Slice { pattern, .. }| {
            groups.has_sums && pattern.is_in_registers && !pattern.is_strided
        });
        let inputs = kept
            .filter_map(|slice| slice.list)
            .filter(|list| !list.access.writes() && list.pack_access == PackAccess::Packed);
        let fetches = inputs.flat_map(|ListOperand { operand, column, format, .. }| {
            (0..groups.packs).filter_map(move |pack| {
                let item =
                    format!("((*slices).lane + {}u) * {}u", pack * groups.group, groups.width);
                let fetch = D::prefetch(
                    column,
                    &format!("kw_Size(data.offsets.p{operand} + {item})"),
                    format.size(),
                )?;
                let is_within = format!("{item} < uniforms.items{operand}");
                Some(only_if((groups.fit != Fit::Exact).then_some(is_within), vec![fetch]))
            })
        });
        let mut body = Vec::from_iter(fetches.flatten());
        if !body.is_empty() {
            body.splice(..0, self.locate_row());
        }
        self.on_slices(
            "kw_prefetch_row",
            &[("at", "kw_Offset"), ("uniforms", "kw_Uniforms")],
            None,
            body,
        );
    }

    /// Statements that load the elements of the row `at`, and the offsets of its slices, into `data`.
    fn locate_row(&self) -> Vec<String> {
        let load = [
            D::variable("row", "kw_Row"),
            "row = (*slices).row;".into(),
            "data = kw_load_one(row, kw_Size(at), uniforms);".into(),
        ];
        [self.variables("kw_one", 1), load.into()].concat()
    }

    /// The `u32` length of a slice in the row `at`.
    fn length(&self, slice: &Slice) -> String {
        let (model, word) = (slice.pattern.as_long_as, D::WORD);
        let len = format!("uniforms.items{model}");
        match self.variant.chunked_lists().position(|list| list.operand == model) {
            Some(place) => {
                let all = D::length(self.variant.all_lists().count() + place);
                format!("{word}(min({len}, kw_Offset({all}) - at * {len}))")
            }
            None => format!("{word}({len})"),
        }
    }

    /// Loads or stores the registers of those slices that have any, and are `wanted`.
    fn transfer(
        &self,
        groups: &GroupPattern,
        slices: &[Slice],
        wanted: impl Fn(&Slice) -> bool,
        stores: bool,
    ) -> Vec<String> {
        let kept = slices
            .iter()
            .filter(|it| it.pattern.is_in_registers && it.list.is_some() && wanted(it));
        let moves = kept.flat_map(|Slice { operand, .. }| {
            (0..groups.packs).flat_map(move |pack| {
                let (at, is_within) =
                    pack_position(groups, pack, &format!("(*slices).len{operand}"));
                let kept = format!("(*slices).kept{operand}_{pack}");
                only_if(
                    is_within,
                    vec![match stores {
                        true => format!("kw_store_pack{operand}(slices, {at}, {kept});"),
                        false => format!("{kept} = kw_load_pack{operand}(slices, {at});"),
                    }],
                )
            })
        });
        let moves = Vec::from_iter(moves);
        let first =
            [D::variable("first", D::WORD), format!("first = (*slices).lane * {}u;", groups.width)];
        if moves.is_empty() {
            moves
        } else {
            when("(*slices).is_live", first.into_iter().chain(moves))
        }
    }
}
