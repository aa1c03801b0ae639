//! The parallel loops of a row kernel, around its `kw_turn` and `kw_merge` functions.

use super::codec::{decode, encode};
use super::slices::{Slice, is_whole, pack_words, when};
use super::{Code, Dialect, Exchange};
use crate::backend::gpu::groups::{Fit, GroupPattern};
use crate::backend::gpu::variant::ListOperand;
use crate::device::LONGEST_RUN;
use crate::kernel::{Access, LoopDef, Prim, TypeLayout};

/// One loop, and what the launch has made of the slices whose items it takes.
struct Loop<'a> {
    number: usize,
    def: &'static LoopDef,
    groups: &'a GroupPattern,
    items: Vec<(Slice, Access)>,
}

impl Loop<'_> {
    /// The items that are in memory, each with the access of this loop.
    fn lists(&self) -> impl Iterator<Item = (&Slice, ListOperand)> {
        self.items.iter().filter_map(|(slice, access)| {
            Some((slice, ListOperand { access: *access, ..slice.list? }))
        })
    }

    fn call_turn(&self, turn: &str, total: &str, is_guarded: bool) -> String {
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
    fn len(&self) -> String {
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
        Fit::Shifted => (
            format!("{offset} - (*slices).shift"),
            Some(format!("{offset} < {count} + (*slices).shift")),
        ),
        Fit::WholePacks | Fit::Ragged => (offset.clone(), Some(format!("{offset} < {count}"))),
    }
}

pub(super) fn guarded(condition: Option<String>, body: Vec<String>) -> Vec<String> {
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

    fn item_variables(&self, each: &Loop) -> Vec<String> {
        let variables = each.items.iter().flat_map(|(slice, _)| {
            let ty = D::type_name(self.variant.operand(slice.operand).1);
            ["p", "even", "old"].map(|name| D::variable(&format!("{name}{}", slice.operand), ty))
        });
        variables.collect()
    }

    /// Zeros for the items that have no tensor, which an earlier turn may have written.
    fn clear_unused(&self, each: &Loop) -> Vec<String> {
        let unused = each
            .items
            .iter()
            .filter(|(slice, access)| slice.list.is_none() && *access == Access::Update);
        let zeros = unused.flat_map(|(Slice { operand, .. }, _)| {
            decode(&format!("p{operand}"), self.variant.operand(*operand).1, None, |_| "0u".into())
        });
        zeros.collect()
    }

    /// A thread takes every `group`th turn, and each of its items by itself.
    fn single_turns(&self, each: &Loop) -> Vec<String> {
        let (group, mut turn, mut stores) =
            (each.groups.group, self.clear_unused(each), Vec::new());
        for (slice, ListOperand { operand, access, .. }) in each.lists() {
            let item = format!("item{operand}(slices, 0u, (*slices).len{operand}, turn");
            match access {
                Access::Read => turn.push(format!("p{operand} = kw_clamped_{item});")),
                Access::Update => turn.push(format!("p{operand} = kw_{item});")),
                Access::Write => {}
            }
            if slice.adds() {
                stores.extend(when("!(*slices).is_first", [format!("p{operand} += kw_{item});")]));
            }
            stores.extend(access.writes().then(|| format!("kw_set_{item}, p{operand});")));
        }
        turn.extend(
            [each.call_turn("turn", "&part", true)]
                .into_iter()
                .chain(stores)
                .chain([format!("turn += {group}u;")]),
        );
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
            let (at, is_within) = pack_position(groups, pack, "count");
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
            loads.extend(guarded(is_within.clone(), load));
            runs.extend(guarded(is_within, run));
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
        // A loop that goes back through the row begins with what the last one left in the caches.
        let is_backwards = groups.packed_loops[..number].iter().filter(|it| **it).count() % 2 == 1;
        let index = if is_backwards { "(rounds - 1u - done)" } else { "done" };
        let start = vec![format!("first = {index} * {round}u + {own};"), "part = start;".into()];
        lines.extend(when(
            "count > 0u",
            [format!("rounds = (count + (*slices).shift + {}u) / {round}u;", round - 1)],
        ));
        [
            lines,
            repeat(
                "done < rounds",
                [start, loads, runs, vec![each.merge_part(), "done += 1u;".into()]].concat(),
            ),
        ]
        .concat()
    }

    /// Defines the function that runs the turns of one pack, and returns its items as they leave them.
    fn pack_of_turns(&mut self, each: &Loop) {
        let (width, ty) = (each.groups.width, format!("kw_Items{}", each.number));
        let fields = each
            .lists()
            .map(|(_, list)| (format!("p{}", list.operand), D::words(pack_words(&list, width))));
        self.text +=
            &D::structure(&ty, &Vec::from_iter(fields.chain([("unused".into(), D::WORD.into())])));

        let is_whole = matches!(each.groups.fit, Fit::Ragged | Fit::Shifted)
            .then(|| is_whole(&each.len(), width));
        let is_partial = is_whole.is_some();
        let turns = if D::KEEPS_NAN && each.def.has_guards && !each.def.stores {
            [guarded(is_whole, self.unguarded_attempt(each)), self.turns(each, is_partial, true)]
                .concat()
        } else {
            let partial = is_whole
                .iter()
                .flat_map(|it| when(&format!("!({it})"), self.turns(each, true, true)));
            [guarded(is_whole.clone(), self.turns(each, false, true)), partial.collect()].concat()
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
            let call = guarded(
                is_partial.then_some(is_within),
                vec![each.call_turn(&turn, "total", is_guarded)],
            );
            [before, call, after].concat()
        });
        lanes.collect()
    }
}
