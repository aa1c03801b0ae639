//! The parallel loops of a row kernel, around its `kw_turn` and `kw_merge` functions.

use super::codec::{decode, encode};
use super::slices::{Slice, when};
use super::{Code, Dialect, Exchange};
use crate::backend::gpu::groups::{Fit, GroupPattern};
use crate::backend::gpu::variant::ListOperand;
use crate::device::LONGEST_RUN;
use crate::kernel::{Access, LoopDef, TypeLayout};

/// One loop, and what the launch has made of the slices whose items it takes.
pub(super) struct Loop<'a> {
    pub number: usize,
    pub def: &'static LoopDef,
    pub groups: &'a GroupPattern,
    items: Vec<(Slice, Access)>,
}

impl Loop<'_> {
    /// The items that are kept anywhere, each with the access of this loop.
    pub fn lists(&self) -> impl Iterator<Item = (&Slice, ListOperand)> {
        self.items.iter().filter_map(|(slice, access)| {
            Some((slice, ListOperand { access: *access, ..slice.packs? }))
        })
    }

    pub fn call_turn(&self, turn: &str, total: &str, is_guarded: bool) -> String {
        let items = self.items.iter().map(|(slice, access)| {
            format!("{}p{}, ", if access.writes() { "&" } else { "" }, slice.operand)
        });
        format!(
            "kw_turn{}(slices, {turn}, {}captures, {total}, {is_guarded});",
            self.number,
            String::from_iter(items)
        )
    }

    /// The length of a packed loop's slices.
    pub fn len(&self) -> String {
        format!("(*slices).len{}", self.def.bounds[0])
    }

    fn merge_part(&self) -> String {
        format!("total = kw_merge{}(slices, total, part, captures);", self.number)
    }
}

/// The place of one of a thread's packs in its round, and whether any of it is among `count` items.
pub(super) fn pack_position(
    groups: &GroupPattern,
    pack: usize,
    count: &str,
) -> (String, Option<String>) {
    let offset = format!("first + {}u", pack * groups.group * groups.width);
    match groups.fit {
        Fit::Exact => (offset, None),
        Fit::Shifted if groups.is_one_round => (
            format!("{offset} - (*slices).shift"),
            Some(format!("{offset} < {count} + (*slices).shift")),
        ),
        _ => (offset.clone(), Some(format!("{offset} < {count}"))),
    }
}

pub(super) fn only_if(condition: Option<String>, body: Vec<String>) -> Vec<String> {
    match condition {
        Some(condition) if !body.is_empty() => when(&condition, body),
        _ => body,
    }
}

fn repeat(condition: &str, body: Vec<String>) -> Vec<String> {
    let mut lines = when(condition, body);
    lines[0] = format!("while ({condition}) {{");
    lines
}

impl<D: Dialect> Code<'_, D> {
    pub(super) fn parallel_loop(
        &mut self,
        groups: &GroupPattern,
        number: usize,
        def: &'static LoopDef,
    ) {
        let slices = self.slices(groups);
        let items = def.items.iter().flat_map(|&(at, access)| {
            slices.iter().find(|it| it.operand == at).map(|it| (*it, access))
        });
        let each = Loop { number, def, groups, items: items.collect() };
        let (captures, totals) = (D::type_name(&def.captures), D::type_name(&def.totals));

        let mut body = Vec::from(["total", "part"].map(|name| D::variable(name, totals)));
        body.push("total = start;".into());
        let writes_memory = def.stores || each.lists().any(|(_, list)| list.access.writes());
        if def.has_totals || writes_memory {
            let turns = if groups.packed_loops[number] {
                self.packed_turns(&each)
            } else {
                self.single_turns(&each)
            };
            // Another thread may use an item before or after the one that writes it here.
            let is_shared = def.stores
                || each.lists().any(|(slice, list)| {
                    list.access.writes() && !self.stays_with_its_thread(groups, slice)
                });
            let barrier = Vec::from_iter(is_shared.then(|| "kw_barrier(slices);".to_owned()));
            body.extend([barrier.clone(), turns, barrier].concat());
        }
        if def.has_totals && groups.group > 1 {
            let exchange = self.exchange(&format!("totals{number}"), &def.totals, |value| {
                format!("total = kw_merge{number}(slices, total, {value}, captures);")
            });
            body.push(D::variable("words", &D::words(exchange.words)));
            body.extend(D::all_reduce(groups.group, &exchange));
        }
        body.push("result = total;".into());
        let params = [("count", D::WORD), ("captures", captures), ("start", totals)];
        self.on_slices(&format!("kw_loop{number}"), &params, Some(totals), body);
    }

    pub(super) fn broadcast(&mut self, groups: &GroupPattern, number: usize, layout: &TypeLayout) {
        let ty = D::type_name(layout);
        let mut body =
            vec![D::variable("total", ty), "total = own;".into(), "kw_barrier(slices);".into()];
        if groups.group > 1 {
            let exchange = self.exchange(&format!("broadcast{number}"), layout, |_| String::new());
            body.push(D::variable("words", &D::words(exchange.words)));
            body.extend(D::broadcast(groups.group, &exchange));
        }
        body.push("result = total;".into());
        self.on_slices(&format!("kw_broadcast{number}"), &[("own", ty)], Some(ty), body);
    }

    fn exchange(
        &mut self,
        name: &str,
        layout: &TypeLayout,
        merge: impl FnOnce(&str) -> String,
    ) -> Exchange {
        let (ty, words) = (D::type_name(layout), D::words(layout.words()));
        let to_words =
            encode("value", layout, None, |word, bits| format!("result[{word}] = {bits};"));
        self.returning(&format!("kw_encode_{name}"), &[("value", ty)], &words, to_words);
        let from_words = decode("result", layout, None, |word| format!("words[{word}]"));
        self.returning(&format!("kw_decode_{name}"), &[("words", &words)], ty, from_words);
        let value = format!("kw_decode_{name}(words)");
        let (encode, decode) =
            (format!("words = kw_encode_{name}(total);"), format!("total = {value};"));
        Exchange { words: layout.words(), encode, decode, merge: merge(&value) }
    }

    /// Whether each of a slice's items is used by one thread throughout.
    fn stays_with_its_thread(&self, groups: &GroupPattern, slice: &Slice) -> bool {
        let def = self.variant.def();
        let loops = def.rows.iter().flat_map(|rows| rows.parallel).zip(&groups.packed_loops);
        let kinds = Vec::from_iter(
            loops
                .filter(|(each, _)| each.items.iter().any(|it| it.0 == slice.operand))
                .map(|it| *it.1),
        );
        def.slice(slice.operand).is_some_and(|it| !it.is_indexed)
            && kinds.windows(2).all(|pair| pair[0] == pair[1])
    }

    pub(super) fn item_variables(&self, each: &Loop) -> Vec<String> {
        let variables = each.items.iter().flat_map(|(slice, _)| {
            let ty = D::type_name(self.variant.operand(slice.operand).1);
            ["p", "even", "old"].map(|name| D::variable(&format!("{name}{}", slice.operand), ty))
        });
        variables.collect()
    }

    /// Zeros for the items that have no tensor, which an earlier turn may have written.
    pub(super) fn clear_unused(&self, each: &Loop) -> Vec<String> {
        let unused = each
            .items
            .iter()
            .filter(|(slice, access)| slice.packs.is_none() && *access == Access::Update);
        let zeros = unused.flat_map(|(Slice { operand, .. }, _)| {
            decode(&format!("p{operand}"), self.variant.operand(*operand).1, None, |_| "0u".into())
        });
        zeros.collect()
    }

    /// Runs the turn `turn`, with each of its items loaded and stored by itself.
    fn single_turn(&self, each: &Loop) -> Vec<String> {
        let (mut loads, mut stores) = (self.clear_unused(each), Vec::new());
        for (slice, ListOperand { operand, access, .. }) in each.lists() {
            let item = format!("item{operand}(slices, 0u, (*slices).len{operand}, turn");
            match access {
                Access::Read => loads.push(format!("p{operand} = kw_clamped_{item});")),
                Access::Update => loads.push(format!("p{operand} = kw_{item});")),
                Access::Write => {}
            }
            if slice.adds() {
                stores.extend(when("!(*slices).is_first", [format!("p{operand} += kw_{item});")]));
            }
            stores.extend(access.writes().then(|| format!("kw_set_{item}, p{operand});")));
        }
        [loads, vec![each.call_turn("turn", "&part", true)], stores].concat()
    }

    /// A thread takes every `group`th turn.
    fn single_turns(&self, each: &Loop) -> Vec<String> {
        let group = each.groups.group;
        let turn = [self.single_turn(each), vec![format!("turn += {group}u;")]].concat();
        let run = [
            vec![
                "part = start;".into(),
                format!("end = turn + min(count - turn, {}u);", group * LONGEST_RUN),
            ],
            repeat("turn < end", turn),
            vec![each.merge_part()],
        ];
        let counters = ["turn", "end"].map(|name| D::variable(name, D::WORD));
        [
            self.item_variables(each),
            counters.into(),
            vec!["turn = (*slices).lane;".into()],
            repeat("turn < count", run.concat()),
        ]
        .concat()
    }

    /// A thread loads all its packs of a round, and then runs the turns of each.
    fn packed_turns(&mut self, each: &Loop) -> Vec<String> {
        let (groups, number) = (each.groups, each.number);
        self.pack_of_turns(each);
        let (mut loads, mut runs) = (Vec::new(), Vec::new());
        for pack in 0..groups.packs {
            let (at, is_within) =
                pack_position(groups, pack, if groups.is_one_round { "count" } else { "end" });
            let (mut load, mut run) = (
                Vec::new(),
                vec![format!(
                    "data{pack} = kw_turns{number}(slices, {at}, data{pack}, captures, &part);"
                )],
            );
            for (slice, ListOperand { operand, access, .. }) in each.lists() {
                let (data, kept) =
                    (format!("data{pack}.p{operand}"), format!("(*slices).kept{operand}_{pack}"));
                let from_memory = vec![format!("{data} = kw_load_pack{operand}(slices, {at});")];
                load.extend(match slice.pattern.is_in_registers {
                    true => vec![format!("{data} = {kept};")],
                    false if slice.adds() => [
                        vec![format!("{data} = zeros.p{operand};")],
                        when("!(*slices).is_first", from_memory),
                    ]
                    .concat(),
                    false if access.reads() => from_memory,
                    false => Vec::new(),
                });
                run.extend(access.writes().then(|| match slice.pattern.is_in_registers {
                    true => format!("{kept} = {data};"),
                    false => format!("kw_store_pack{operand}(slices, {at}, {data});"),
                }));
            }
            loads.extend(only_if(is_within.clone(), load));
            runs.extend(only_if(is_within, run));
        }

        let names = (0..groups.packs).map(|pack| format!("data{pack}")).chain(["zeros".into()]);
        let mut lines =
            Vec::from_iter(names.map(|name| D::variable(&name, &format!("kw_Items{number}"))));
        lines.extend(["first", "done", "rounds"].map(|name| D::variable(name, D::WORD)));
        let (own, round) = (format!("(*slices).lane * {}u", groups.width), groups.round());
        if groups.is_one_round {
            let round = [
                vec![format!("first = {own};"), "part = start;".into()],
                loads,
                runs,
                vec!["total = part;".into()],
            ];
            return [lines, when("count > 0u", round.concat())].concat();
        }
        // The whole packs lie from `head` to `end`.
        let width = groups.width;
        lines.extend(["head", "end"].map(|name| D::variable(name, D::WORD)));
        lines.extend([
            format!("head = min(count, ({width}u - (*slices).shift) % {width}u);"),
            format!("end = count - (count - head) % {width}u;"),
            format!("rounds = (end - head + {}u) / {round}u;", round - 1),
        ]);
        lines.extend(groups.is_ragged().then(|| self.edge_turns(each)).into_iter().flatten());
        // A loop that goes back through the row begins with what the last one left in the caches.
        let is_backwards = groups.packed_loops[..number].iter().filter(|it| **it).count() % 2 == 1;
        let index = if is_backwards { "(rounds - 1u - done)" } else { "done" };
        let start =
            vec![format!("first = head + {index} * {round}u + {own};"), "part = start;".into()];
        let next = vec![each.merge_part(), "done += 1u;".into()];
        [lines, repeat("done < rounds", [start, loads, runs, next].concat())].concat()
    }

    /// The turns before `head` and from `end` on.
    fn edge_turns(&self, each: &Loop) -> Vec<String> {
        let place = [
            "turn = edge;".into(),
            "if (edge >= head) { turn += end - head; }".into(),
            "part = start;".into(),
        ];
        let next = [each.merge_part(), format!("edge += {}u;", each.groups.group)];
        let turn = [&place[..], &self.single_turn(each), &next].concat();
        let start = [
            D::variable("turn", D::WORD),
            D::variable("edge", D::WORD),
            "edge = (*slices).lane;".into(),
        ];
        [self.item_variables(each), start.into(), repeat("edge < count - (end - head)", turn)]
            .concat()
    }
}
