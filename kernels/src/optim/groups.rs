//! Which hyperparameters each parameter gets.

use kernwise::Result;

use super::Rule;
use super::context::shares;
use crate::prefixed;

pub type Matcher = Box<dyn Fn(&str) -> bool + Send + Sync>;
pub type Adjuster<R> = Box<dyn Fn(&mut R) + Send + Sync>;

pub struct Groups<R> {
    pub rule: R,
    groups: Vec<(Matcher, Adjuster<R>)>,
    /// The group of each place in the roster so far. The rule's own is number `groups.len()`.
    places: Vec<usize>,
}

/// A group's hyperparameters for one step.
#[derive(Clone, Copy, PartialEq)]
pub struct Resolved<S> {
    pub settings: S,
    pub shares: [f32; 2],
    /// A bit for each moment.
    pub uses: u32,
}

impl<R: Rule> Groups<R> {
    pub fn new(rule: R) -> Self {
        Self { rule, groups: Vec::new(), places: Vec::new() }
    }

    pub fn add(&mut self, matches: Matcher, adjust: Adjuster<R>) {
        self.groups.push((matches, adjust));
        self.forget_from(0);
    }

    pub fn adjuster(&mut self, index: usize) -> Option<&mut Adjuster<R>> {
        self.groups.get_mut(index).map(|(_, adjust)| adjust)
    }

    /// Checks the hyperparameters of each group, and last the rule's own.
    pub fn resolve(&self) -> Result<Vec<Resolved<R::Settings>>> {
        let own = resolve(&self.rule)?;
        let groups = self.groups.iter().enumerate().map(|(index, (_, adjust))| {
            let mut rule = self.rule.clone();
            adjust(&mut rule);
            resolve(&rule).map_err(|error| prefixed(format_args!("in group {index}"), error))
        });
        groups.chain([Ok(own)]).collect()
    }

    pub fn contains(&self, index: usize) -> bool {
        index < self.groups.len()
    }

    /// The first group that accepts `name`.
    pub fn group_of(&self, name: &str) -> Option<usize> {
        self.groups.iter().position(|(matches, _)| matches(name))
    }

    /// For when these places of the roster go to other names.
    pub fn forget_from(&mut self, place: usize) {
        self.places.truncate(place);
    }

    /// The group of each place. Only the names at new places are looked at.
    pub fn assign<'a>(&mut self, names: impl Iterator<Item = &'a str>) -> &[usize] {
        for name in names.skip(self.places.len()) {
            self.places.push(self.group_of(name).unwrap_or(self.groups.len()));
        }
        &self.places
    }
}

fn resolve<R: Rule>(rule: &R) -> Result<Resolved<R::Settings>> {
    let moments = R::UPDATE.moments.iter().enumerate();
    let uses = moments.map(|(bit, name)| u32::from(rule.uses(name)) << bit).sum();
    Ok(Resolved { settings: rule.settings()?, shares: shares(rule)?, uses })
}
