//! Finds the `&mut` parameters whose old value a launch need not load.

use super::{Block, Expr, ExprKind, Function, LocalId, StmtKind, walk};

/// Whether every path through `function` overwrites `param` before it could be read.
pub fn is_write_only(function: &Function, param: LocalId) -> bool {
    liveness(&function.body, param) == Liveness::Dead
}

/// Whether a block may need a parameter's value on entry. Branches merge by taking the greatest.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Liveness {
    Dead,
    Untouched,
    Live,
}

fn liveness(block: &Block, param: LocalId) -> Liveness {
    let reads = |expr: &Expr| expr.reads(&|local| local == param);
    for stmt in block {
        let outcome = match &stmt.kind {
            StmtKind::Let(_, Some(value)) | StmtKind::Assign(_, value) if reads(value) => {
                Liveness::Live
            }
            StmtKind::Assign(Expr { kind: ExprKind::Local(local), .. }, _) if *local == param => {
                Liveness::Dead
            }
            StmtKind::Call(_, call) if call.args.iter().any(reads) => Liveness::Live,
            StmtKind::If(condition, ..) if reads(condition) => Liveness::Live,
            StmtKind::If(_, yes, no) => liveness(yes, param).max(liveness(no, param)),
            // The launch stores the parameter, so returning early keeps its old value.
            StmtKind::Return(_) => Liveness::Live,
            // A jump could skip any assignment in here.
            StmtKind::Loop(_, body) | StmtKind::Block(_, body) => {
                let mut is_live = false;
                walk(body, &mut |inner| {
                    is_live |= matches!(inner, StmtKind::Return(_))
                        || inner.exprs().into_iter().any(reads);
                });
                if is_live { Liveness::Live } else { Liveness::Untouched }
            }
            StmtKind::Let(..) | StmtKind::Assign(..) | StmtKind::Call(..) | StmtKind::Jump(_) => {
                Liveness::Untouched
            }
        };
        if outcome != Liveness::Untouched {
            return outcome;
        }
    }
    Liveness::Untouched
}
