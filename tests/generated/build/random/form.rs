//! Forms: pieces of Rust with *holes*, between backticks, that are filled with random code.
//!
//! | hole | is filled with |
//! | --- | --- |
//! | `i32` | an expression of that type |
//! | `known i32` | one whose literals may lack a suffix, since the form fixes the type |
//! | `pure i32` | one that neither assigns nor jumps, as the form's own loops and closures require |
//! | `ref i32` | one that the rest of the form borrows |
//! | `mut i32` | a variable that the rest of the form borrows by `&mut`, or else a temporary |
//! | `place i32` | the same, or a field or element of a variable |
//! | `fn(i32, &f32) -> bool` | a closure or a path. After `pure`, it has no effects and no state |
//! | `iter i32` | a chain. `iterator` lists the words that may come before `iter` |
//! | `unique` | a name that only this use of the form has |
//! | `min\|max` | one of the alternatives |
//!
//! A form may be generic. `T` is the type that is wanted, or its element if that is an array or an
//! `Option`. `Int`, `Signed` and `Unsigned` are the same, for a form that suits only such integers.
//! `Any` and `AnyInt` are chosen at random.

use super::{Generator, Ty};

/// The type of a form, which is `()` for a statement, and its text.
pub type Form = (&'static str, &'static str);

/// Splits code into identifiers, which include a macro's `$x`, and the runs between them.
pub fn words(code: &str) -> impl Iterator<Item = &str> {
    let is_word = |it: char| it.is_alphanumeric() || it == '_' || it == '$';
    let mut rest = code;
    std::iter::from_fn(move || {
        let kind = is_word(rest.chars().next()?);
        let word;
        (word, rest) = rest.split_at(rest.find(|it| is_word(it) != kind).unwrap_or(rest.len()));
        Some(word)
    })
}

/// Splits a list of types at the commas that no parentheses enclose.
pub fn split_types(list: &str) -> Vec<&str> {
    let mut depth = 0;
    let parts = list.split(|it| {
        depth += i32::from(it == '(') - i32::from(it == ')');
        it == ',' && depth == 0
    });
    parts.map(str::trim).filter(|part| !part.is_empty()).collect()
}

/// The types that the generic names in a form stand for.
pub struct TypeArguments(Vec<(&'static str, String)>);

impl TypeArguments {
    pub fn with(mut self, name: &'static str, ty: impl ToString) -> Self {
        self.0.push((name, ty.to_string()));
        self
    }

    pub fn apply(&self, text: &str) -> String {
        let argument = |word| self.0.iter().find(|(name, _)| *name == word);
        words(text).map(|word| argument(word).map_or(word, |(_, ty)| ty)).collect()
    }
}

impl Generator {
    pub(super) fn type_arguments(&mut self, wanted: Ty) -> TypeArguments {
        let names: &[_] = match wanted.element() {
            Some(Ty::Int(name)) if name.starts_with('i') => &["T", "Int", "Signed"],
            Some(Ty::Int(_)) => &["T", "Int", "Unsigned"],
            Some(_) => &["T"],
            None => &[],
        };
        let element = wanted.element().unwrap_or(wanted);
        TypeArguments(names.iter().map(|name| (*name, element.to_string())).collect())
            .with("Any", self.element_type())
            .with("AnyInt", self.integer_type())
    }

    /// One of the forms of type `ty`, if there is any, with its generic names replaced.
    pub(super) fn instance(&mut self, forms: &[Form], ty: Ty) -> Option<String> {
        let (arguments, name) = (self.type_arguments(ty), ty.to_string());
        let fitting = forms.iter().filter(|(of, _)| arguments.apply(of) == name);
        let (_, form) = self.random.choice(Vec::from_iter(fitting))?;
        Some(arguments.apply(form))
    }

    pub(super) fn fill(&mut self, form: &str) -> String {
        self.borrowing(|this| this.fill_and_borrow(form))
    }

    /// Like [`Self::fill`], for a form whose value holds on to what its holes borrow.
    pub(super) fn fill_and_borrow(&mut self, form: &str) -> String {
        let unique = self.unique_name("k");
        let pieces = form.split('`').enumerate().map(|(at, piece)| match piece {
            _ if at % 2 == 0 => piece.to_owned(),
            "unique" => unique.clone(),
            hole => self.hole(hole),
        });
        pieces.collect()
    }

    fn hole(&mut self, hole: &str) -> String {
        let ty = |name| Ty::named(name).unwrap_or_else(|| panic!("`{hole}` is not a hole"));
        if hole.contains('|') {
            return self.pick(&Vec::from_iter(hole.split('|'))).into();
        } else if let Some((qualifiers, item)) = hole.split_once("iter ") {
            return self.iterator(qualifiers, ty(item));
        } else if let Some((qualifier, signature)) = hole.split_once("fn(")
            && let Some((params, result)) = signature.rsplit_once(") -> ")
        {
            return self.function_argument(params, ty(result), qualifier.is_empty());
        }
        match hole.split_once(' ') {
            Some(("known", name)) => self.expr(ty(name), true),
            Some(("pure", name)) => self.pure(ty(name), false),
            Some(("ref", name)) => {
                let text = self.expr(ty(name), false);
                self.borrow(&text);
                text
            }
            Some((kind @ ("mut" | "place"), name)) => {
                let place = match kind {
                    _ if self.is_pure => None,
                    "mut" => self.variable(ty(name), true).map(String::from),
                    _ => self.place(ty(name)),
                };
                let place = place.inspect(|place| self.borrow_mut(place));
                place.unwrap_or_else(|| format!("({{ {} }})", self.expr(ty(name), false)))
            }
            _ => self.expr(ty(hole), false),
        }
    }
}
