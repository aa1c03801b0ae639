//! Finds the `&mut` parameters whose old value a launch need not load.

use super::{Block, Expr, ExprKind, Function, LocalId, StmtKind, walk};

/// Whether every path through `function` overwrites `param` before it could be read.
pub fn is_write_only(function: &Function, param: LocalId) -> bool {
    fate(&function.body, param) == Fate::Overwritten
}

/// What a block does with the value that a parameter had on entry. The worst is the greatest.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Fate {
    Overwritten,
    Untouched,
    Needed,
}

fn fate(block: &Block, param: LocalId) -> Fate {
    let reads = |expr: &Expr| expr.reads(&|local| local == param);
    for stmt in block {
        let outcome = match &stmt.kind {
            StmtKind::Let(_, Some(value)) | StmtKind::Assign(_, value) if reads(value) => {
                Fate::Needed
            }
            StmtKind::Assign(Expr { kind: ExprKind::Local(local), .. }, _) if *local == param => {
                Fate::Overwritten
            }
            StmtKind::Call(_, call) if call.args.iter().any(reads) => Fate::Needed,
            StmtKind::If(condition, ..) if reads(condition) => Fate::Needed,
            StmtKind::If(_, yes, no) => fate(yes, param).max(fate(no, param)),
            // The launch stores the parameter, so returning early keeps its old value.
            StmtKind::Return(_) => Fate::Needed,
            // A jump could skip any assignment in here.
            StmtKind::Loop(_, body) | StmtKind::Scope(_, body) => {
                let mut needed = false;
                walk(body, &mut |inner| {
                    needed |= matches!(inner, StmtKind::Return(_))
                        || inner.exprs().into_iter().any(reads);
                });
                if needed { Fate::Needed } else { Fate::Untouched }
            }
            StmtKind::Let(..) | StmtKind::Assign(..) | StmtKind::Call(..) | StmtKind::Jump(_) => {
                Fate::Untouched
            }
        };
        if outcome != Fate::Untouched {
            return outcome;
        }
    }
    Fate::Untouched
}
