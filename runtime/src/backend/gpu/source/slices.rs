//! The state of a row, `kw_Slices`, and the functions that reach its items.
//!
//! Each of them checks its position against the slice's length, so no kernel can leave its row.

use super::codec::{decode, encode};
use super::pack::place;
use super::{Code, Dialect};
use crate::backend::gpu::PackAccess;
use crate::backend::gpu::groups::{GroupPattern, SlicePattern};
use crate::backend::gpu::variant::ListOperand;
use crate::base::Format;
use crate::kernel::TypeLayout;

/// A slice parameter, and its list unless it is `Unused`.
#[derive(Clone, Copy)]
pub(super) struct Slice {
    pub operand: usize,
    pub pattern: SlicePattern,
    pub list: Option<ListOperand>,
    /// What its packs are like: its list, or for scratch one that is never loaded or stored.
    pub packs: Option<ListOperand>,
}

impl Slice {
    /// Whether what a loop writes is added to what is there.
    pub fn adds(&self) -> bool {
        self.pattern.is_summed && self.pattern.is_filled
    }

    /// Where the item at the `u32` position `at` lies in the list.
    fn position(&self, at: &str) -> String {
        let (operand, at) = (self.operand, format!("kw_Offset({at})"));
        let distance =
            if self.pattern.is_strided { format!("{at} * (*slices).step{operand}") } else { at };
        format!("kw_Size((*slices).start{operand} + {distance})")
    }
}

pub(super) fn pack_words(list: &ListOperand, width: usize) -> usize {
    (list.format.size() * width).div_ceil(4)
}

pub(super) fn when(condition: &str, body: impl IntoIterator<Item = String>) -> Vec<String> {
    let body = body.into_iter().map(|line| format!("    {line}"));
    [format!("if ({condition}) {{")].into_iter().chain(body).chain(["}".into()]).collect()
}

impl<D: Dialect> Code<'_, D> {
    pub(super) fn slices(&self, groups: &GroupPattern) -> Vec<Slice> {
        let slices = groups.slices.iter().enumerate().filter_map(|(operand, pattern)| {
            let list = self.variant.all_lists().find(|list| list.operand == operand);
            let (pattern, (access, layout)) = ((*pattern)?, self.variant.operand(operand));
            let (format, pack_access) = (Format::Words(layout.words() as u32), PackAccess::Packed);
            let scratch = ListOperand { operand, column: 0, format, access, pack_access };
            Some(Slice {
                operand,
                pattern,
                list,
                packs: list.or(pattern.is_scratch.then_some(scratch)),
            })
        });
        slices.collect()
    }

    /// Defines a function whose first parameter is the row's state.
    pub(super) fn on_slices(
        &mut self,
        name: &str,
        params: &[(&str, &str)],
        result: Option<&str>,
        body: Vec<String>,
    ) {
        let slices = D::pointer("kw_Slices");
        let params = [&[("slices", &*slices)], params].concat();
        match result {
            Some(ty) => self.returning(name, &params, ty, body),
            None => self.define(D::header(name, &params, None), body),
        }
    }

    pub(super) fn row_state(&mut self, groups: &GroupPattern) {
        let fixed = [
            ("row", "kw_Row"),
            ("thread", D::WORD),
            ("lane", D::WORD),
            ("shift", D::WORD),
            ("is_live", "bool"),
            ("is_first", "bool"),
        ];
        let mut fields = Vec::from(fixed.map(|(name, ty)| (name.to_owned(), ty.to_owned())));
        for Slice { operand, pattern, packs, .. } in self.slices(groups) {
            let own = [("start", "kw_Offset"), ("step", "kw_Offset"), ("len", D::WORD)];
            fields.extend(own.map(|(name, ty)| (format!("{name}{operand}"), ty.to_owned())));
            if let Some(list) = packs.filter(|_| pattern.is_in_registers) {
                let words = D::words(pack_words(&list, groups.width));
                fields.extend(
                    (0..groups.packs).map(|pack| (format!("kept{operand}_{pack}"), words.clone())),
                );
            }
        }
        self.text += &D::structure("kw_Slices", &fields);
        for slice in self.slices(groups) {
            self.item_accessors(&slice);
            if let Some(list) = slice.list.filter(|_| slice.pattern.is_packed) {
                self.pack_accessors(&slice, &list, groups);
            }
        }
    }

    fn item_accessors(&mut self, slice: &Slice) {
        let (operand, layout) = (slice.operand, self.variant.operand(slice.operand).1);
        let (ty, len) = (D::type_name(layout), format!("(*slices).len{operand}"));
        let (mut load, mut store, mut round) =
            (Vec::new(), Vec::new(), vec!["result = value;".into()]);
        if let Some(list) = slice.list {
            let (size, at) = (list.format.size(), slice.position("start + index"));
            let is_within = format!("index < len && start + index < {len}");
            let declare = [
                D::variable("words", &D::words(size.div_ceil(4))),
                D::variable("row", "kw_Row"),
                "row = (*slices).row;".into(),
            ];
            let [decode, encode] = item_codec(layout, &list);
            load = [
                &declare[..],
                &when(
                    &is_within,
                    [D::load("words", list.column, &at, size, 1), decode.clone()].concat(),
                ),
            ]
            .concat();
            store = [
                &declare[..],
                &encode,
                &when(&is_within, D::store("words", list.column, &at, size, 1)),
            ]
            .concat();
            round = [&declare[..1], &encode, &decode].concat();
        }
        let view = [("start", D::WORD), ("len", D::WORD), ("index", D::WORD)];
        let clamped =
            format!("result = kw_item{operand}(slices, start, len, min(index, len - 1u));");
        self.on_slices(
            &format!("kw_len{operand}"),
            &[],
            Some(D::WORD),
            vec![format!("result = {len};")],
        );
        self.on_slices(&format!("kw_item{operand}"), &view, Some(ty), load);
        self.on_slices(&format!("kw_clamped_item{operand}"), &view, Some(ty), vec![clamped]);
        if self.variant.operand(operand).0.writes() {
            self.on_slices(
                &format!("kw_set_item{operand}"),
                &[&view[..], &[("value", ty)]].concat(),
                None,
                store,
            );
            self.on_slices(&format!("kw_rounded{operand}"), &[("value", ty)], Some(ty), round);
        }
    }

    /// Defines the load and the store of the pack that starts at item `at`, which has some in the row.
    fn pack_accessors(&mut self, slice: &Slice, list: &ListOperand, groups: &GroupPattern) {
        let (operand, size, width) = (slice.operand, list.format.size(), groups.width);
        let (ty, len) = (D::words(pack_words(list, width)), format!("(*slices).len{operand}"));
        let wrapper = format!("kw_Pack{operand}");
        self.text += &D::structure(&wrapper, &[(format!("p{operand}"), ty.clone())]);
        let declare = [
            D::variable("data", &wrapper),
            D::variable("words", &D::words(size.div_ceil(4))),
            D::variable("row", "kw_Row"),
            "row = (*slices).row;".into(),
        ];
        let pack = format!("data.p{operand}");
        let access = |stores: bool| {
            let transfer = if stores { D::store } else { D::load };
            let whole = transfer(&pack, list.column, &slice.position("at"), size, width);
            if !groups.has_partial_packs() {
                return whole;
            }
            let lanes = (0..width).flat_map(|lane| {
                let at = format!("at + {lane}u");
                let copies =
                    (0..size.div_ceil(4)).map(|word| match (place(list, lane, word), stores) {
                        ((from, field), true) => {
                            format!("words[{word}] = kw_bits({from}, {field});")
                        }
                        ((to, field), false) => {
                            format!("{to} = kw_with_bits({to}, words[{word}], {field});")
                        }
                    });
                let mut steps = [
                    transfer("words", list.column, &slice.position(&at), size, 1),
                    copies.collect(),
                ];
                steps.rotate_left(usize::from(stores));
                when(&format!("{at} < {len}"), steps.concat())
            });
            let is_whole = is_whole(&len, width);
            [when(&is_whole, whole), when(&format!("!({is_whole})"), lanes)].concat()
        };
        let load = [&declare[..], &access(false), &[format!("result = {pack};")]].concat();
        let store = [&declare[..], &[format!("{pack} = pack;")], &access(true)].concat();
        self.on_slices(&format!("kw_load_pack{operand}"), &[("at", D::WORD)], Some(&ty), load);
        if list.access.writes() {
            self.on_slices(
                &format!("kw_store_pack{operand}"),
                &[("at", D::WORD), ("pack", &ty)],
                None,
                store,
            );
        }
    }
}

/// Whether all of the pack at `at` is in a row of `len`. One that starts before the row has wrapped.
pub(super) fn is_whole(len: &str, width: usize) -> String {
    format!("at < {len} && {len} - at >= {width}u")
}

/// Statements that set `result` from one item's `words`, and those from `value`.
fn item_codec(layout: &TypeLayout, list: &ListOperand) -> [Vec<String>; 2] {
    let (format, bits) = (Some(list.format), list.format.size().min(4) * 8);
    [
        decode("result", layout, format, |word| format!("kw_bits(words[{word}], 0u, {bits}u)")),
        encode("value", layout, format, |word, value| format!("words[{word}] = {value};")),
    ]
}
