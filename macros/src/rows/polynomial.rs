//! Integer expressions as polynomials, so that positions and lengths can be compared.
//!
//! The algebra ignores overflow, where Rust would panic. No access relies on it to stay in bounds.

use std::collections::BTreeMap;

use crate::ir::edit::{self, Locals};
use crate::ir::{Expr, ExprKind, Function, Literal, LocalId, RowOp, Stmt, StmtKind};

/// An expression with more parts than this, counting those of the locals in it, is unknown.
const MOST_PARTS: usize = 2000;
const MOST_TERMS: usize = 16;
/// No slice is longer.
pub const MOST_ITEMS: i128 = 1 << 30;

#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
pub enum Atom {
    Len(usize),
    Constant(usize),
    Local(LocalId),
    Field(Polynomial, usize),
    /// A row of the op table that the algebra does not see through, and its operands.
    Op(&'static str, Vec<Polynomial>),
    /// May have another value each time that it occurs.
    Unknown,
}

/// The coefficient of each product of atoms. None is zero.
#[derive(Clone, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct Polynomial(BTreeMap<Vec<Atom>, i128>);

impl From<Atom> for Polynomial {
    fn from(atom: Atom) -> Self {
        Self([(vec![atom], 1)].into())
    }
}

impl Polynomial {
    pub fn constant(value: i128) -> Self {
        Self::of([(Vec::new(), value)])
    }

    fn of(terms: impl IntoIterator<Item = (Vec<Atom>, i128)>) -> Self {
        let mut sum = BTreeMap::<_, i128>::new();
        for (mut atoms, coefficient) in terms {
            atoms.sort();
            let known = sum.entry(atoms).or_default();
            *known = known.wrapping_add(coefficient);
        }
        sum.retain(|atoms, coefficient| *coefficient != 0 || atoms.contains(&Atom::Unknown));
        if sum.len() > MOST_TERMS { Atom::Unknown.into() } else { Self(sum) }
    }

    pub fn terms(&self) -> impl Iterator<Item = (&[Atom], i128)> {
        self.0.iter().map(|(atoms, coefficient)| (&atoms[..], *coefficient))
    }

    pub fn plus(&self, other: &Self) -> Self {
        Self::of(self.0.clone().into_iter().chain(other.0.clone()))
    }

    pub fn minus(&self, other: &Self) -> Self {
        self.plus(&other.times(&Self::constant(-1)))
    }

    fn times(&self, other: &Self) -> Self {
        Self::of(self.terms().flat_map(|(ours, a)| {
            other.terms().map(move |(theirs, b)| ([ours, theirs].concat(), a.wrapping_mul(b)))
        }))
    }

    pub fn as_constant(&self) -> Option<i128> {
        self.0.keys().all(Vec::is_empty).then(|| self.0.values().sum())
    }

    /// The slice whose length this is.
    pub fn as_len(&self) -> Option<usize> {
        match Vec::from_iter(self.terms())[..] {
            [([Atom::Len(slice)], 1)] => Some(*slice),
            _ => None,
        }
    }

    /// Whether it depends on anything unknown, or on a local that passes `test`.
    pub fn varies(&self, test: &dyn Fn(LocalId) -> bool) -> bool {
        self.0.keys().flatten().any(|atom| match atom {
            Atom::Len(_) | Atom::Constant(_) => false,
            Atom::Local(local) => test(*local),
            Atom::Field(whole, _) => whole.varies(test),
            Atom::Op(_, operands) => operands.iter().any(|operand| operand.varies(test)),
            Atom::Unknown => true,
        })
    }

    /// The `stride` and the `rest` in `stride * turn + rest`. Either may still depend on the turn.
    pub fn along(&self, turn: LocalId) -> (Self, Self) {
        let (mut stride, mut rest) = (Vec::new(), Vec::new());
        for (mut atoms, coefficient) in self.0.clone() {
            let found = atoms.extract_if(.., |atom| *atom == Atom::Local(turn)).next();
            if found.is_some() { &mut stride } else { &mut rest }.push((atoms, coefficient));
        }
        (Self::of(stride), Self::of(rest))
    }

    /// The polynomials that this is the least of. Each is an upper bound.
    pub fn minimands(&self) -> Vec<Self> {
        let minimum = self.terms().find_map(|term| match term {
            ([atom @ Atom::Op("min", operands)], 1) => Some((atom, operands)),
            _ => None,
        });
        let Some((atom, operands)) = minimum else { return vec![self.clone()] };
        let rest = self.minus(&atom.clone().into());
        operands.iter().flat_map(|operand| operand.plus(&rest).minimands()).collect()
    }
}

/// The values of a function's immutable locals.
pub struct Definitions(BTreeMap<LocalId, Expr>);

impl Definitions {
    pub fn of(function: &Function, block: &[Stmt]) -> Self {
        let mut all = Self(BTreeMap::new());
        all.add(function, block);
        all
    }

    pub fn add(&mut self, function: &Function, block: &[Stmt]) {
        self.0.extend(edit::gather::<_, _, Vec<_>>(block, |stmt| match stmt {
            StmtKind::Let(local, Some(value)) if !function.can_change(*local) => {
                Some((*local, value.clone()))
            }
            _ => None,
        }));
    }

    pub fn get(&self, local: LocalId) -> Option<&Expr> {
        self.0.get(&local)
    }
}

/// Makes polynomials of the expressions in some code.
pub struct Algebra<'a> {
    pub function: &'a Function,
    definitions: &'a Definitions,
    /// The locals that the code declares. An older one may have been computed from a variable's
    /// earlier value, and so is not always replaced by its definition.
    own: Locals,
    /// The variables and slices that the code changes. A local may hold an earlier value of one.
    changed: Locals,
}

impl<'a> Algebra<'a> {
    pub fn new(function: &'a Function, definitions: &'a Definitions, code: &[Stmt]) -> Self {
        let mut changed = edit::assigned(code);
        changed.extend(edit::stores(code).into_iter().map(LocalId));
        Self { function, definitions, own: edit::declared(code), changed }
    }

    pub fn of(&self, expr: &Expr) -> Polynomial {
        self.within(expr, &mut { MOST_PARTS })
    }

    /// `expr`, or its definition if it has one.
    pub fn defined(&self, expr: &'a Expr) -> &'a Expr {
        self.definition(expr).map_or(expr, |it| self.defined(it))
    }

    /// What a local was computed from, or a field of one that was built from its fields.
    fn definition(&self, expr: &Expr) -> Option<&'a Expr> {
        let (local, value) = match &expr.kind {
            ExprKind::Local(local) => (*local, self.definitions.get(*local)?),
            ExprKind::Field(whole, index) => {
                let local = whole.as_local()?;
                let ExprKind::Construct(fields) = &self.definitions.get(local)?.kind else {
                    return None;
                };
                (local, fields.get(*index)?)
            }
            _ => return None,
        };
        let may_differ = |it| match self.own.contains(&local) {
            true => self.changed.contains(&it),
            false => self.function.can_change(it),
        };
        let is_stale = value.reads(&may_differ) || value.reads_items(&|it| may_differ(LocalId(it)));
        (!is_stale).then_some(value)
    }

    /// Whether two expressions have the same value, where no assignment comes between them.
    pub fn are_same(&self, a: &'a Expr, b: &'a Expr) -> bool {
        if a.as_local().is_some() && a.as_local() == b.as_local() {
            return true;
        }
        let (a, b, ops) = (self.defined(a), self.defined(b), &self.function.ops);
        let is_alike = match (&a.kind, &b.kind) {
            (ExprKind::Literal(a), ExprKind::Literal(b)) => a == b,
            (ExprKind::Local(a), ExprKind::Local(b)) => a == b,
            (ExprKind::Field(_, a), ExprKind::Field(_, b)) => a == b,
            (ExprKind::Op(a, _), ExprKind::Op(b, _)) => ops[*a].symbol() == ops[*b].symbol(),
            (ExprKind::Row(a, _), ExprKind::Row(b, _)) => a == b,
            _ => false,
        };
        is_alike && a.operands().iter().zip(b.operands()).all(|(a, b)| self.are_same(a, b))
    }

    /// The polynomial of `expr`'s definition, if all of that is known.
    fn expanded(&self, expr: &Expr, parts: &mut usize) -> Option<Polynomial> {
        self.definition(expr).map(|it| self.within(it, parts)).filter(|it| !it.varies(&|_| false))
    }

    fn within(&self, expr: &Expr, parts: &mut usize) -> Polynomial {
        *parts = parts.saturating_sub(1);
        if *parts == 0 {
            return Atom::Unknown.into();
        }
        let integer = self.function.ty(expr.ty).as_prim().filter(|prim| prim.is_integer());
        match (&expr.kind, integer) {
            (ExprKind::Literal(Literal::Int(value)), Some(prim)) => {
                Polynomial::constant(prim.wrap(*value))
            }
            (ExprKind::Literal(Literal::Zero), Some(_)) => Polynomial::default(),
            (ExprKind::Constant(index), _) => Atom::Constant(*index).into(),
            (ExprKind::Row(RowOp::Len(slice), _), _) => Atom::Len(*slice).into(),
            (ExprKind::Field(whole, index), _) => self
                .expanded(expr, parts)
                .unwrap_or_else(|| Atom::Field(self.within(whole, parts), *index).into()),
            (ExprKind::Local(local), _) => {
                self.expanded(expr, parts).unwrap_or(Atom::Local(*local).into())
            }
            (ExprKind::Op(row, operands), Some(result)) => {
                let row = self.function.ops[*row];
                if !row.on.is_integer() || row.on.is_narrow() || result.is_narrow() {
                    return Atom::Unknown.into();
                }
                let operands = Vec::from_iter(operands.iter().map(|it| self.within(it, parts)));
                // A counter is read as unsigned, and that of an endless range ends at -1.
                let unsigned = |it: &Polynomial| {
                    it.as_constant()
                        .map_or(it.clone(), |it| Polynomial::constant(row.on.unsigned().wrap(it)))
                };
                match (row.op.name, &operands[..]) {
                    ("add", [a, b]) => a.plus(b),
                    ("sub", [a, b]) => a.minus(b),
                    ("mul", [a, b]) => a.times(b),
                    ("as" | "slice_index", [a]) => a.clone(),
                    ("position", [a]) => unsigned(a),
                    ("turns", [last, _]) => last.plus(&Polynomial::constant(1)),
                    ("at_most", [a, b]) => Atom::Op("min", vec![unsigned(a), b.clone()]).into(),
                    (name, _) => Atom::Op(name, operands).into(),
                }
            }
            _ => Atom::Unknown.into(),
        }
    }

    /// The slices whose least length `count` is, or none if it is anything else.
    pub fn bounds(&self, count: &'a Expr) -> Vec<usize> {
        if let Some(("turns", [_, any])) = self.function.op(self.defined(count))
            && !self.holds_unless_empty(any)
        {
            return Vec::new();
        }
        let minimands = self.of(count).minimands();
        let finite =
            minimands.iter().filter(|it| it.as_constant().is_none_or(|it| it < MOST_ITEMS));
        let mut slices: Vec<_> =
            finite.map(Polynomial::as_len).collect::<Option<_>>().unwrap_or_default();
        slices.sort_unstable();
        slices.dedup();
        slices
    }

    /// Whether a condition is sure to hold if no slice is empty.
    fn holds_unless_empty(&self, condition: &'a Expr) -> bool {
        let condition = self.defined(condition);
        let (greater, lesser, gap) = match self.function.op(condition) {
            Some(("bitand", both)) => return both.iter().all(|it| self.holds_unless_empty(it)),
            Some(("gt", [a, b]) | ("lt", [b, a])) => (a, b, 1),
            Some(("ge", [a, b]) | ("le", [b, a])) => (a, b, 0),
            _ => return matches!(condition.kind, ExprKind::Literal(Literal::Bool(true))),
        };
        self.of(greater).minus(&self.of(lesser)).minimands().iter().all(|difference| {
            let least = difference.terms().map(|term| match term {
                ([], constant) | ([Atom::Len(_)], constant @ 1) => Some(constant),
                _ => None,
            });
            least.sum::<Option<i128>>().is_some_and(|least| least >= gap)
        })
    }
}
