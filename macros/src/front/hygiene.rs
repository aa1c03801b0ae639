//! Macro hygiene: tells the `x` or `'a` that a `macro_rules` wrote from one that was passed to it.

use syn::Ident;

/// A name that could refer to declarations from more than one macro expansion.
pub struct Ambiguity<Name> {
    pub name: Name,
    /// The declarations that are spelled like it, innermost first.
    pub candidates: Vec<Name>,
    pub chosen: usize,
}

/// Picks the declaration of `name` among those spelled like it, which come innermost first. If the
/// choice is in any doubt, it is returned too, for rustc to confirm.
pub fn lookup<'a, Name: Clone + 'a, T>(
    name: &Name,
    declarations: impl Iterator<Item = (&'a Name, T)>,
    ident: fn(&Name) -> &Ident,
) -> Option<(T, Option<Ambiguity<Name>>)> {
    let own = expansion(ident(name));
    // Within one expansion, the innermost hides the others.
    let (mut expansions, mut candidates, mut targets) = (Vec::new(), Vec::new(), Vec::new());
    for (declared, target) in declarations {
        let from = expansion(ident(declared));
        if !expansions.contains(&from) {
            expansions.push(from);
            candidates.push(declared.clone());
            targets.push(target);
        }
        if expansions.last() == Some(&own) {
            break;
        }
    }
    // A procedural macro's names may belong to an expansion and yet see those around it.
    let chosen = expansions.iter().position(|from| *from == own).unwrap_or(0);
    let is_sure = expansions.first() == Some(&own);
    let ambiguity = (!is_sure).then(|| Ambiguity { name: name.clone(), candidates, chosen });
    Some((targets.into_iter().nth(chosen)?, ambiguity))
}

/// The macro expansion that wrote `name`, which stable Rust shows only in a span's debug form,
/// `#7 bytes(..)`. Should that form change, all names differ, and rustc confirms every choice.
fn expansion(name: &Ident) -> String {
    let span = format!("{:?}", name.span());
    match span.split_once(' ') {
        Some((number, _)) if number.starts_with('#') => number.to_owned(),
        _ if proc_macro::is_available() => span,
        // Outside rustc there are no expansions.
        _ => String::new(),
    }
}
