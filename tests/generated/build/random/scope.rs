//! The variables and labels that are in scope, and which variables are borrowed.

use super::form::words;
use super::surroundings::{LABELS, PASSED_NAMES};
use super::{Generator, Ty, U32};

/// Few, so that they shadow each other, and reserved in one target or another.
const NAMES: [&str; 12] =
    ["x", "y", "z", "target", "float", "min", "step", "shared", "this", "t", "turn", "auto"];

#[derive(Clone, Copy)]
pub struct Variable {
    /// That of a reference includes the `*`, as in `(*self)`.
    pub name: &'static str,
    /// None while it is borrowed by a `&mut`, or unset.
    pub ty: Option<Ty>,
    /// False while it is borrowed by a `&`.
    pub is_mutable: bool,
}

impl Variable {
    pub fn is_reference(&self) -> bool {
        self.name.starts_with("(*")
    }

    pub fn is_named_in(&self, code: &str) -> bool {
        let name = self.name.trim_matches(['(', '*', ')']);
        words(code).any(|word| word == name)
    }
}

/// An open loop or labelled block, and the type that its `break`s carry.
#[derive(Clone)]
pub struct Target {
    pub label: String,
    pub is_loop: bool,
    pub value: Option<Ty>,
}

impl Generator {
    /// The variables that are not shadowed, innermost first.
    pub(super) fn visible(&self) -> Vec<Variable> {
        let mut visible: Vec<Variable> = Vec::new();
        for variable in self.variables.iter().rev() {
            if visible.iter().all(|inner| inner.name != variable.name) {
                visible.push(*variable);
            }
        }
        visible
    }

    pub(super) fn variable(&mut self, ty: Ty, must_be_mutable: bool) -> Option<&'static str> {
        let fits = |it: &Variable| it.ty == Some(ty) && (it.is_mutable || !must_be_mutable);
        let names: Vec<_> = self.visible().into_iter().filter(fits).map(|it| it.name).collect();
        self.random.choice(names)
    }

    /// A name for a new variable.
    pub(super) fn name(&mut self) -> &'static str {
        let is_passed = self.is_surrounded && self.random.bool();
        self.pick(if is_passed { &PASSED_NAMES } else { &NAMES })
    }

    /// A name that nothing else in the kernel has.
    pub(super) fn unique_name(&mut self, stem: &str) -> String {
        self.unique_names += 1;
        format!("{stem}{}", self.unique_names)
    }

    pub(super) fn declare(&mut self, name: &'static str, ty: Ty, is_mutable: bool) {
        self.variables.push(Variable { name, ty: Some(ty), is_mutable });
    }

    /// A statement that leaves a trace of the `u32` `word` in a variable, if any can be written.
    pub(super) fn trace(&mut self, word: &str) -> String {
        let name = self.variable(U32, true);
        name.map(|name| format!("{name} = {name} * 3 + {word};")).unwrap_or_default()
    }

    /// Runs `make` with more variables in scope, and forgets all that it declares.
    pub(super) fn scoped(
        &mut self,
        added: &[(&'static str, Option<Ty>)],
        make: impl FnOnce(&mut Self) -> String,
    ) -> String {
        let outer = self.variables.len();
        let added = added.iter().map(|&(name, ty)| Variable { name, ty, is_mutable: false });
        self.variables.extend(added);
        let text = make(self);
        self.variables.truncate(outer);
        text
    }

    /// Runs `make`, and then ends the borrows that it began. Its declarations stay in scope.
    pub(super) fn borrowing(&mut self, make: impl FnOnce(&mut Self) -> String) -> String {
        let outer = self.variables.clone();
        let text = make(self);
        self.variables[..outer.len()].copy_from_slice(&outer);
        text
    }

    /// Keeps later code from writing any variable that `code` names.
    pub(super) fn borrow(&mut self, code: &str) {
        let named = self.variables.iter_mut().filter(|it| it.is_named_in(code));
        named.for_each(|it| it.is_mutable = false);
    }

    /// Keeps later code from using any variable that `code` names.
    pub(super) fn borrow_mut(&mut self, code: &str) {
        self.variables.iter_mut().filter(|it| it.is_named_in(code)).for_each(|it| it.ty = None);
    }

    /// Runs `make`, which is given the label, inside a loop or a labelled block.
    pub(super) fn labelled(
        &mut self,
        is_loop: bool,
        value: Option<Ty>,
        make: impl FnOnce(&mut Self, &str) -> String,
    ) -> String {
        let alike = LABELS.get(self.targets.len()).filter(|_| self.is_surrounded);
        let label = alike.map_or_else(|| self.unique_name("'l"), |label| (*label).into());
        self.targets.push(Target { label: label.clone(), is_loop, value });
        let text = make(self, &label);
        self.targets.pop();
        format!("{label}: {text}")
    }
}
