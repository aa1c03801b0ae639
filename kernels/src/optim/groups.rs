//! Parameter groups, which decide the hyperparameters that each parameter gets.

use kernwise::Result;

use super::registry::ParamRegistry;
use super::rule::{Rule, one_minus_betas};
use crate::{prefixed, require};

pub type Matcher = Box<dyn Fn(&str) -> bool + Send + Sync>;
pub type Adjuster<R> = Box<dyn Fn(&mut R) + Send + Sync>;

pub struct Groups<R> {
    pub rule: R,
    groups: Vec<(Matcher, Adjuster<R>)>,
    /// The group of each registered parameter. Those that match none are in group `groups.len()`.
    pub group_of: Vec<usize>,
}

/// A group's hyperparameters for one step.
#[derive(Clone, Copy, PartialEq)]
pub struct GroupSettings<S> {
    pub settings: S,
    pub one_minus_betas: [f32; 2],
    /// A bit for each moment that the group uses.
    pub uses: u32,
}

impl<R: Rule> Groups<R> {
    pub fn new(rule: R) -> Self {
        Self { rule, groups: Vec::new(), group_of: Vec::new() }
    }

    pub fn add(&mut self, matches: Matcher, adjust: Adjuster<R>) {
        self.groups.push((matches, adjust));
        self.group_of.clear();
    }

    pub fn check_index(&self, index: usize) -> Result<()> {
        require(index < self.groups.len(), || {
            format!("there is no group {index}; they are numbered from 0")
        })
    }

    pub fn set(&mut self, index: usize, adjust: Adjuster<R>) -> Result<()> {
        self.check_index(index).map(|()| self.groups[index].1 = adjust)
    }

    /// Checks and returns the hyperparameters of each group, followed by the rule's own.
    pub fn resolve(&self) -> Result<Vec<GroupSettings<R::Settings>>> {
        let own = resolve(&self.rule)?;
        let groups = self.groups.iter().enumerate().map(|(index, (_, adjust))| {
            let mut rule = self.rule.clone();
            adjust(&mut rule);
            resolve(&rule).map_err(|error| prefixed(format_args!("in group {index}"), error))
        });
        groups.chain([Ok(own)]).collect()
    }

    /// The first group that accepts `name`, or the number of groups if none does.
    pub fn find(&self, name: &str) -> usize {
        self.groups.iter().position(|(matches, _)| matches(name)).unwrap_or(self.groups.len())
    }

    /// Extends `group_of` to the registered parameters and `new_names`, matching each name once.
    pub fn assign(&mut self, registry: &ParamRegistry, new_names: &[&str]) {
        // A step that was refused may have left entries for names that were never registered.
        self.group_of.truncate(registry.params().len());
        let unassigned = registry.params()[self.group_of.len()..].iter();
        for name in unassigned.map(|param| param.name.as_str()).chain(new_names.iter().copied()) {
            self.group_of.push(self.find(name));
        }
    }
}

fn resolve<R: Rule>(rule: &R) -> Result<GroupSettings<R::Settings>> {
    let moments = R::UPDATE.moments.iter().enumerate();
    let uses = moments.map(|(bit, name)| u32::from(rule.uses(name)) << bit).sum();
    Ok(GroupSettings { settings: rule.settings()?, one_minus_betas: one_minus_betas(rule)?, uses })
}
