//! What the optimizer knows of a rule apart from its kernels: the state it keeps, and what it needs.

#![allow(missing_docs, reason = "public only for the expansion of `fuse!`")]

use kernwise::{Result, kernel};

use crate::require;

/// What a rule has said of a moment's values, in [`fuse!`](super::fuse).
#[kernel]
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum MomentKind {
    Any,
    Signed,
    Square,
    Exact,
}

/// What a pass before the update takes of each tensor.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum FirstPass {
    Norms,
    Sums,
}

#[derive(Clone, Copy, Debug)]
pub struct RuleSpec {
    pub name: &'static str,
    pub moments: &'static [(&'static str, MomentKind)],
    /// The numbers that it keeps for each tensor, in the order of `Context::scalars`.
    pub scalars: &'static [&'static str],
    pub first_pass: Option<FirstPass>,
    pub transform: Option<TransformSpec>,
}

/// The needs of a rule that transforms whole tensors.
#[derive(Clone, Copy, Debug)]
pub struct TransformSpec {
    /// State that is kept like the moments, but has shapes of its own.
    pub factors: &'static [&'static str],
    /// The shape of each factor for a parameter of some shape, or `None` if it has no such factor.
    pub factor_shape: fn(usize, &[usize]) -> Option<Vec<usize>>,
    /// Whether it takes only matrices, and multiplies them.
    pub multiplies: bool,
}

impl RuleSpec {
    /// The moments and then the factors. Their positions here are their bits in a mask of moments.
    pub fn tensors(&self) -> impl Iterator<Item = (&'static str, MomentKind)> + use<> {
        let factors = self.transform.map_or(&[][..], |transform| transform.factors);
        self.moments.iter().copied().chain(factors.iter().map(|&name| (name, MomentKind::Exact)))
    }

    /// The shape of one of [`Self::tensors`] for a parameter of this `shape`, if it has that tensor.
    pub fn shape_of(&self, bit: usize, shape: &[usize]) -> Option<Vec<usize>> {
        match bit.checked_sub(self.moments.len()) {
            Some(factor) => (self.transform?.factor_shape)(factor, shape),
            None => Some(shape.to_vec()),
        }
    }

    /// Checks the shape that the parameter `name` was given, if the rule depends on it.
    pub fn check_shape(&self, name: &str, shape: Option<&[usize]>) -> Result<()> {
        let (Some(transform), rule) = (self.transform, self.name) else { return Ok(()) };
        require(shape.is_some(), || {
            format!("{rule} needs the shape of `{name}`; give it with `Param::shaped`")
        })?;
        require(!transform.multiplies || shape.is_some_and(|shape| shape.len() == 2), || {
            format!(
                "{rule} takes only matrices, and `{name}` has the shape {:?}; give it two axes, or \
                 another rule with `group_with`",
                shape.unwrap_or_default()
            )
        })
    }

    /// Panics at compile time unless a checkpoint can tell all the names apart.
    pub const fn check_names(&self) {
        assert!(self.moments.len() <= 32, "a rule has at most 32 moments");
        assert!(self.scalars.len() <= 4, "a rule has at most 4 scalars");
        let mut at = 0;
        while at < self.moments.len() + self.scalars.len() {
            let name = self.state_name(at);
            let is_taken = matches!(name, b"step" | b"low_part");
            assert!(
                !is_taken,
                "checkpoints use the names `step` and `low_part`; rename the moment"
            );
            let mut before = 0;
            while before < at {
                assert!(
                    !same(name, self.state_name(before)),
                    "a moment and a scalar have one name"
                );
                before += 1;
            }
            at += 1;
        }
    }

    const fn state_name(&self, at: usize) -> &[u8] {
        match at.checked_sub(self.moments.len()) {
            Some(scalar) => self.scalars[scalar].as_bytes(),
            None => self.moments[at].0.as_bytes(),
        }
    }
}

/// `==`, which a `const fn` cannot use on slices.
const fn same(one: &[u8], other: &[u8]) -> bool {
    match (one, other) {
        ([a, one @ ..], [b, other @ ..]) => *a == *b && same(one, other),
        _ => one.is_empty() && other.is_empty(),
    }
}
