//! The forms of everyday Rust, in families. `form` explains their holes.

mod arrays;
mod bits;
mod closures;
mod consumers;
mod generics;
mod integers;
mod members;
mod options;
mod orderings;
mod panics;

use super::form::Form;
use super::{Generator, Ty, smooth};

/// Each family, and the fuel that one of its forms costs beyond a node's, as it compiles to more.
const FAMILIES: [(&[Form], usize); 10] = [
    (arrays::FORMS, 1),
    (closures::FORMS, 1),
    (consumers::FORMS, 1),
    (consumers::FORMS, 1),
    (generics::FORMS, 1),
    (integers::FORMS, 0),
    (members::FORMS, 0),
    (options::FORMS, 0),
    (orderings::FORMS, 0),
    (panics::FORMS, 1),
];

impl Generator {
    /// An expression from one of the families, unless none has any of this type.
    pub(super) fn everyday(&mut self, ty: Ty) -> Option<String> {
        let form = self.everyday_form(ty)?;
        Some(self.fill(&form))
    }

    /// A statement from one of the families. If it writes, there is a variable to show that.
    pub(super) fn everyday_statement(&mut self) -> String {
        let form = self.everyday_form(Ty::Unit).unwrap_or_default();
        let written = form.split('`').find_map(|hole| Ty::named(hole.strip_prefix("mut ")?));
        let declaration = match written {
            Some(ty) if self.variable(ty, true).is_none() => self.declaration(ty) + ";\n",
            _ => String::new(),
        };
        declaration + &self.fill(&form)
    }

    fn everyday_form(&mut self, ty: Ty) -> Option<String> {
        // A float's bits have no derivative, and only a smooth kernel may round.
        let own = if self.is_smooth { smooth::REDUCTIONS } else { bits::FORMS };
        let mut families = Vec::from_iter(FAMILIES.into_iter().chain([(own, 1)]));
        self.random.shuffle(&mut families);
        let (form, cost) = families
            .into_iter()
            .find_map(|(forms, cost)| Some((self.instance(forms, ty)?, cost)))?;
        self.fuel = self.fuel.saturating_sub(cost);
        Some(form)
    }
}
