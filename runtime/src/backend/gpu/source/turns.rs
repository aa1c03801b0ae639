//! The turns of a parallel loop on one pack of each slice.

use super::loops::{Loop, only_if};
use super::slices::{is_whole, pack_words, when};
use super::{Code, Dialect};
use crate::backend::gpu::groups::Fit;
use crate::kernel::Prim;

impl<D: Dialect> Code<'_, D> {
    /// Defines the function that runs the turns of one pack, and returns its items as they leave them.
    pub(super) fn pack_of_turns(&mut self, each: &Loop) {
        let (width, ty) = (each.groups.width, format!("kw_Items{}", each.number));
        let fields = each
            .lists()
            .map(|(_, list)| (format!("p{}", list.operand), D::words(pack_words(&list, width))));
        self.text +=
            &D::structure(&ty, &Vec::from_iter(fields.chain([("unused".into(), D::WORD.into())])));

        let is_whole = each.groups.has_partial_packs().then(|| is_whole(&each.len(), width));
        let is_partial = is_whole.is_some();
        // In a row of several rounds, the branch on a NaN costs more than a lone guard.
        let is_worthwhile = each.def.guards > usize::from(!each.groups.is_one_round);
        let turns = if D::KEEPS_NAN && is_worthwhile && !each.def.stores {
            [only_if(is_whole, self.unguarded_attempt(each)), self.turns(each, is_partial, true)]
                .concat()
        } else {
            let partial = is_whole
                .iter()
                .flat_map(|it| when(&format!("!({it})"), self.turns(each, true, true)));
            [only_if(is_whole.clone(), self.turns(each, false, true)), partial.collect()].concat()
        };
        let body = [
            self.item_variables(each),
            vec![D::variable("data", &ty), "data = loaded;".into()],
            turns,
            vec!["result = data;".into()],
        ];
        let total = D::pointer(D::type_name(&each.def.totals));
        let params = [
            ("at", D::WORD),
            ("loaded", &ty),
            ("captures", D::type_name(&each.def.captures)),
            ("total", &total),
        ];
        self.on_slices(&format!("kw_turns{}", each.number), &params, Some(&ty), body.concat());
    }

    /// Runs a whole pack without the chain rule's guards, which cost more than its products. It returns
    /// unless that gives a NaN, and otherwise leaves everything as it was.
    fn unguarded_attempt(&self, each: &Loop) -> Vec<String> {
        let floats =
            each.def.totals.placed().filter(|(_, leaf)| matches!(leaf.prim, Prim::F32 | Prim::F64));
        let start = [
            D::variable("probe", "float"),
            D::variable("before", D::type_name(&each.def.totals)),
            "before = *total;".into(),
        ];
        let end = ["*total = before;", "data = loaded;"].map(String::from);
        let probes = floats.map(|(_, leaf)| format!("probe += (*total){};", leaf.path));
        [
            start.into(),
            self.turns(each, false, false),
            probes.collect(),
            when("probe == probe", ["return data;".into()]),
            end.into(),
        ]
        .concat()
    }

    /// The turns of a pack, which may be partly beyond the row. Unguarded ones add what they write to `probe`.
    fn turns(&self, each: &Loop, is_partial: bool, is_guarded: bool) -> Vec<String> {
        let width = each.groups.width;
        let lanes = (0..width).flat_map(|lane| {
            let (turn, mut before, mut after) =
                (format!("at + {lane}u"), self.clear_unused(each), Vec::new());
            for (slice, list) in each.lists() {
                let item = format!("p{}", list.operand);
                after.extend(
                    (!is_guarded && list.access.writes()).then(|| format!("probe += {item};")),
                );
                if slice.adds() {
                    after.extend(self.get(&list, &format!("old{}", list.operand), lane));
                    after.push(format!("{item} += old{};", list.operand));
                } else if list.access.reads() {
                    before.extend(self.get(&list, &item, lane));
                }
                after.extend(
                    list.access
                        .writes()
                        .then(|| self.put(&list, lane, width))
                        .into_iter()
                        .flatten(),
                );
            }
            let is_within = format!("{turn} < {}", each.len());
            before.extend(
                D::assume(&is_within).filter(|_| !is_partial && each.groups.fit != Fit::Exact),
            );
            let call = only_if(
                is_partial.then_some(is_within),
                vec![each.call_turn(&turn, "total", is_guarded)],
            );
            [before, call, after].concat()
        });
        lanes.collect()
    }
}
