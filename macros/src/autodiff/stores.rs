//! Finds which of a row kernel's stores overwrite others, since only an item's last value has a slope.

use super::activity::Activity;
use super::replay::BY_HAND;
use super::slices::{ORDINAL, Slices};
use crate::diagnostic::{Result, refuse_at};
use crate::ir::edit::{self, Locals};
use crate::ir::{Expr, For, Function, IrBuilder, LocalId, LocalKind, Stmt, StmtKind};
use crate::rows::footprint::{self, Footprint};
use crate::rows::polynomial::{Algebra, Definitions};

/// Declares a variable for the position of each store outside loops, and tells the stores that it may
/// overwrite of it. A store within a loop has many positions, so one that may overwrite is refused.
pub fn track_overwrites(
    out: &mut IrBuilder,
    definitions: &Definitions,
    body: &[Stmt],
    activity: &Activity,
    slices: &mut Slices,
) -> Result<()> {
    let stores = find_stores(body, None, &[]);
    for store in stores.iter().filter(|store| store.outer.is_none()) {
        let ordinal = out.local("written", &ORDINAL, LocalKind::Mutable);
        out.emit(StmtKind::Let(ordinal, None));
        slices.writes.entry(store.value).or_default().ordinal = Some(out.read(ordinal));
    }
    for (at, store) in stores.iter().enumerate().filter(|(_, it)| activity.has(it.value)) {
        for later in stores[at + 1..].iter().filter(|it| it.item.slice() == store.item.slice()) {
            if store.is_apart_from(later, &out.function, definitions) {
                continue;
            }
            let Some(ordinal) = slices.writes[&later.value].ordinal.clone() else {
                let fault = "this may overwrite an item that has a derivative";
                return refuse_at(
                    later.item.span,
                    format!("{fault}; write each item once, or {BY_HAND}"),
                );
            };
            slices.writes.entry(store.value).or_default().later.push(ordinal);
        }
    }
    Ok(())
}

/// A store to an output outside its sweeps.
struct Store<'a> {
    item: &'a Expr,
    value: LocalId,
    /// The outermost loop around it.
    outer: Option<&'a StmtKind>,
    /// The arm that it is in, of each `if` around it.
    arms: Vec<(*const Stmt, usize)>,
}

fn find_stores<'a>(
    block: &'a [Stmt],
    outer: Option<&'a StmtKind>,
    arms: &[(*const Stmt, usize)],
) -> Vec<Store<'a>> {
    let of_stmt = |stmt: &'a Stmt| match &stmt.kind {
        StmtKind::Assign(item, value) if item.slice().is_some() => {
            Vec::from_iter(value.as_local().map(|value| Store {
                item,
                value,
                outer,
                arms: arms.into(),
            }))
        }
        kind => {
            let outer =
                outer.or(matches!(kind, StmtKind::For(_) | StmtKind::Loop(..)).then_some(kind));
            let blocks = kind.blocks().enumerate();
            blocks
                .flat_map(|(arm, it)| find_stores(it, outer, &[arms, &[(stmt, arm)]].concat()))
                .collect()
        }
    };
    block.iter().flat_map(of_stmt).collect()
}

impl Store<'_> {
    fn each(&self) -> Option<&For> {
        if let Some(StmtKind::For(each)) = self.outer { Some(each) } else { None }
    }

    /// Whether the two can never write one item.
    fn is_apart_from(&self, other: &Self, function: &Function, definitions: &Definitions) -> bool {
        let variables =
            (0..function.locals.len()).map(LocalId).filter(|it| function.can_change(*it));
        let mut varying = Locals::from_iter(variables);
        let footprints = [self, other].map(|store| {
            let body = store.outer.and_then(|it| it.blocks().next()).map_or(&[][..], |it| it);
            varying.extend(store.each().map_or_else(|| edit::declared(body), footprint::varying));
            Footprint::new(&Algebra::new(function, definitions, body), store.item, store.each())
        });
        // Two turns of an independent loop never meet, so its arms exclude each other too.
        let is_other_arm = self.arms.iter().zip(&other.arms).any(|(a, b)| a.0 == b.0 && a.1 != b.1);
        is_other_arm || footprints[0].is_apart_from(&footprints[1], &varying)
    }
}
