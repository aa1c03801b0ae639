//! Fills in the array lengths that only rustc knows, in the layouts of a kernel's definition.

use std::collections::BTreeMap;
use std::sync::Mutex;

use super::{Def, Leaf, LoopDef, ParamDef, Prim, RowDef, TypeLayout, link};
use crate::base::lock;

/// The length of an array that is not at hand, such as a row of a table.
pub const fn array_len<T, const LEN: usize>(_: &[T; LEN]) -> usize {
    LEN
}

/// `template` with a leaf for each item of each array, where it has one leaf for `items[$len0$]`.
/// The result is made once and kept, as a definition that is const data would be.
pub fn with_lengths(template: &'static Def) -> &'static Def {
    static DEFS: Mutex<BTreeMap<usize, &'static Def>> = Mutex::new(BTreeMap::new());

    let address = std::ptr::from_ref(template).addr();
    if let Some(def) = lock(&DEFS).get(&address) {
        return def;
    }
    // This may run a `Default` of the user's, so it is done outside the lock.
    let constants = template.constant_words();
    let params = template.params.iter();
    let params = params.map(|it| ParamDef { layout: layout(&it.layout, &constants), ..*it });
    let (params, result) = (Vec::from_iter(params).leak(), layout(&template.result, &constants));
    let rows = template.rows.map(|rows| {
        let parallel = rows.parallel.iter().map(|it| {
            let [captures, totals] = [&it.captures, &it.totals].map(|it| layout(it, &constants));
            LoopDef { captures, totals, ..*it }
        });
        let broadcasts =
            Vec::from_iter(rows.broadcasts.iter().map(|it| layout(it, &constants))).leak();
        &*Box::leak(Box::new(RowDef {
            parallel: Vec::from_iter(parallel).leak(),
            broadcasts,
            ..*rows
        }))
    });
    lock(&DEFS).entry(address).or_insert(Box::leak(Box::new(Def {
        params,
        result,
        rows,
        ..*template
    })))
}

fn layout(template: &TypeLayout, constants: &[Vec<u32>]) -> TypeLayout {
    let [wgsl, cuda] =
        [template.wgsl, template.cuda].map(|name| &*link::fill(name, &[], constants).leak());
    let leaves =
        Vec::from_iter(template.leaves.iter().map(|leaf| (leaf.path.to_owned(), leaf.prim)));
    let leaves = unrolled(&leaves, constants)
        .into_iter()
        .map(|(path, prim)| Leaf { path: path.leak(), prim });
    TypeLayout { wgsl, cuda, leaves: Vec::from_iter(leaves).leak(), ..*template }
}

/// Repeats the leaves within each array of unknown length, item by item.
fn unrolled(leaves: &[(String, Prim)], constants: &[Vec<u32>]) -> Vec<(String, Prim)> {
    let array = |path: &str| path.split_once('$').map(|(before, _)| before.to_owned());
    let mut all = Vec::new();
    for within in leaves.chunk_by(|a, b| array(&a.0) == array(&b.0)) {
        let Some(hole) = within[0].0.split('$').nth(1).map(|name| format!("${name}$")) else {
            all.extend_from_slice(within);
            continue;
        };
        for at in 0..link::fill(&hole, &[], constants).parse().unwrap_or(0_usize) {
            let item =
                within.iter().map(|(path, prim)| (path.replacen(&hole, &at.to_string(), 1), *prim));
            all.extend(unrolled(&Vec::from_iter(item), constants));
        }
    }
    all
}
