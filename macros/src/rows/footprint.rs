//! Proves that the turns of a loop keep to their own items of the slices that they write.

use super::polynomial::{Algebra, Atom, Polynomial};
use crate::ir::edit::{self, Locals};
use crate::ir::{Expr, For, LocalId, StmtKind, all_exprs};

/// The items that one expression reaches, in one turn of a loop and over all of them.
pub struct Footprint {
    /// A range that holds what a turn reaches: its start, and its length.
    view: [Polynomial; 2],
    position: Polynomial,
    /// The loop's turn and its count, unless the expression is in none.
    turns: Option<(LocalId, Polynomial)>,
}

impl Footprint {
    /// `item` is anywhere in the body of `each`.
    pub fn new(algebra: &Algebra, item: &Expr, each: Option<&For>) -> Self {
        let [start, len, index] = [0, 1, 2].map(|at| algebra.of(&item.operands()[at]));
        let position = start.plus(&index);
        // `y[i * width + j]`, for `j` up to `width`, reaches what a view of that width would.
        let inner: Vec<&For> = each.map_or(Vec::new(), |each| {
            edit::gather(
                &each.body,
                |it| if let StmtKind::For(it) = it { Some(&**it) } else { None },
            )
        });
        let of_inner = inner.into_iter().find_map(|inner| {
            let (stride, rest) = position.along(inner.turn);
            (stride.as_constant() == Some(1)).then(|| [rest, algebra.of(&inner.count)])
        });
        let is_whole = start.as_constant() == Some(0);
        let view = of_inner.filter(|_| is_whole).unwrap_or([start, len]);
        Self { view, position, turns: each.map(|each| (each.turn, algebra.of(&each.count))) }
    }

    /// `polynomial` as a stride for each turn and a first value, if neither varies.
    fn linear(
        &self,
        polynomial: &Polynomial,
        varying: &Locals,
    ) -> Option<(Polynomial, Polynomial)> {
        let parts = match &self.turns {
            Some((turn, _)) => polynomial.along(*turn),
            None => (Polynomial::default(), polynomial.clone()),
        };
        (is_fixed(&parts.0, varying) && is_fixed(&parts.1, varying)).then_some(parts)
    }

    /// Ranges that each hold all that the whole loop reaches, as their starts and lengths.
    fn extents(&self, varying: &Locals) -> Vec<[Polynomial; 2]> {
        let mut extents = vec![self.view.clone()];
        if let Some((stride, first)) = self.linear(&self.position, varying) {
            let one = Polynomial::constant(1);
            match (stride.as_constant(), &self.turns) {
                (Some(0), _) => extents.push([first, one]),
                (Some(1), Some((_, count))) => extents.push([first, count.clone()]),
                (Some(-1), Some((_, count))) => {
                    extents.push([first.plus(&one).minus(count), count.clone()])
                }
                _ => {}
            }
        }
        extents.retain(|extent| extent.iter().all(|it| is_fixed(it, varying)));
        extents
    }

    /// Whether the two reach no item in common, in any turns. `varying` are the locals whose values
    /// may differ between them.
    pub fn is_apart_from(&self, other: &Self, varying: &Locals) -> bool {
        let precedes = |[start, len]: &[Polynomial; 2], [later, _]: &[Polynomial; 2]| {
            let gap = |len: Polynomial| later.minus(&start.plus(&len)).as_constant();
            len.minimands().into_iter().chain([len.clone()]).filter_map(gap).any(|gap| gap >= 0)
        };
        let (ours, theirs) = (self.extents(varying), other.extents(varying));
        let interleave = || {
            let (stride, first) = self.linear(&self.position, varying)?;
            let (other_stride, other_first) = other.linear(&other.position, varying)?;
            let offset =
                first.minus(&other_first).as_constant()?.checked_rem(stride.as_constant()?)?;
            Some(stride == other_stride && offset != 0)
        };
        ours.iter().any(|a| theirs.iter().any(|b| precedes(a, b) || precedes(b, a)))
            || interleave() == Some(true)
    }

    /// Whether the two, which are in one loop, can meet only within a turn.
    fn moves_with(&self, other: &Self, varying: &Locals) -> bool {
        let is_same_item = self.position == other.position
            && (self.linear(&self.position, varying))
                .is_some_and(|(stride, _)| stride.as_constant().is_some_and(|it| it != 0));
        let is_same_view = self.view[0] == other.view[0]
            && self.linear(&self.view[0], varying).is_some_and(|(stride, _)| {
                let steps = [Polynomial::default().minus(&stride), stride];
                [self, other]
                    .iter()
                    .all(|it| steps.iter().any(|step| is_at_most(&it.view[1], step)))
            });
        is_same_item || is_same_view
    }
}

fn is_fixed(polynomial: &Polynomial, varying: &Locals) -> bool {
    !polynomial.varies(&|local| varying.contains(&local))
}

fn is_at_most(value: &Polynomial, limit: &Polynomial) -> bool {
    let mut bounds = value.minimands().into_iter().chain([value.clone()]);
    bounds.any(|bound| limit.minus(&bound).as_constant().is_some_and(|room| room >= 0))
}

/// The locals whose values may differ from one turn to the next.
pub fn varying(each: &For) -> Locals {
    let mut locals = &edit::declared(&each.body) | &edit::assigned(&each.body);
    locals.insert(each.turn);
    locals
}

/// A slice of which one turn may write an item that another uses.
pub fn contended_slice(algebra: &Algebra, each: &For) -> Option<usize> {
    let varying = varying(each);
    edit::stores(&each.body).into_iter().find(|&slice| {
        let footprint = |item| Footprint::new(algebra, item, Some(each));
        let uses = all_exprs(&each.body).filter(|expr| expr.slice() == Some(slice));
        let uses = Vec::from_iter(uses.map(footprint));
        let writes: Vec<_> = edit::gather(&each.body, |stmt| match stmt {
            StmtKind::Assign(item, _) if item.slice() == Some(slice) => Some(footprint(item)),
            _ => None,
        });
        let is_own = |write: &Footprint| {
            uses.iter()
                .all(|it| write.moves_with(it, &varying) || write.is_apart_from(it, &varying))
        };
        !writes.iter().all(is_own)
    })
}

/// Whether `item` is its slice's at the turn of a sweep that has these `bounds`.
pub fn is_at_turn(algebra: &Algebra, item: &Expr, turn: LocalId, bounds: &[usize]) -> bool {
    let [start, len, index] = [0, 1, 2].map(|at| algebra.of(&item.operands()[at]));
    let reaches = |it: &Polynomial| {
        it.as_len().is_some_and(|it| Some(it) == item.slice() || bounds.contains(&it))
    };
    !bounds.is_empty()
        && start.as_constant() == Some(0)
        && index == Atom::Local(turn).into()
        && len.minimands().iter().all(reaches)
}
