//! Fills in the op table's templates.

use crate::ir::Prim;

pub const OPERANDS: [&str; 3] = ["a", "b", "c"];

pub fn is_body(template: &str) -> bool {
    template.contains("return")
}

/// `template` with each `$a`, `$b` and `$c` replaced. The operands are not searched again.
pub fn with_operands(template: &str, operands: &[impl AsRef<str>]) -> String {
    let mut pieces = template.split('$');
    let mut text = pieces.next().unwrap_or_default().to_owned();
    for piece in pieces {
        let (name, rest) = piece.split_at(1);
        let index = OPERANDS.iter().position(|operand| *operand == name);
        let operand = index.and_then(|index| operands.get(index)).map_or("", AsRef::as_ref);
        let stands_alone = text.ends_with('(') && rest.starts_with(')');
        text += if stands_alone { strip_parens(operand) } else { operand };
        text += rest;
    }
    text
}

/// `expr` without the parentheses around all of it, if it has them.
pub fn strip_parens(expr: &str) -> &str {
    let Some(inner) = expr.strip_prefix('(').and_then(|rest| rest.strip_suffix(')')) else {
        return expr;
    };
    let depth = inner.bytes().try_fold(0_usize, |depth, byte| match byte {
        b'(' => Some(depth + 1),
        b')' => depth.checked_sub(1),
        _ => Some(depth),
    });
    if depth.is_some() { inner } else { expr }
}

/// The rows that `template` calls, as in `kw_is_nan_f32(..)`.
pub fn calls(template: &str) -> impl Iterator<Item = (&str, Prim)> {
    template.split("kw_").skip(1).filter_map(|call| {
        let (name, on) = call.split_once('(')?.0.rsplit_once('_')?;
        Some((name, Prim::named(on)?))
    })
}
