//! Parameter groups, which decide the hyperparameters that each parameter gets.

use std::mem;

use kernwise::Result;

use super::registry::ParamRegistry;
use super::rule::{Rule, one_minus_betas};
use crate::{prefixed, require};

pub type Matcher = Box<dyn Fn(&str) -> bool + Send + Sync>;
pub type Adjuster<R> = Box<dyn Fn(&mut R) + Send + Sync>;

pub struct Groups<R> {
    pub rule: R,
    groups: Vec<(Matcher, Adjuster<R>)>,
    pub assignment: Assignment,
}

/// The group that each registered parameter is in. One that matches none is in a last, extra group.
#[derive(Default)]
pub struct Assignment {
    pub group_of: Vec<usize>,
    /// The groups that have any parameter.
    pub occupied: Vec<usize>,
}

impl Assignment {
    /// A bit for each moment that any parameter uses. All get those, so that they share a launch.
    pub fn used_moments<S>(&self, groups: &[GroupSettings<S>]) -> u32 {
        self.occupied.iter().fold(0, |uses, &group| uses | groups[group].uses)
    }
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
        Self { rule, groups: Vec::new(), assignment: Assignment::default() }
    }

    pub fn add(&mut self, matches: Matcher, adjust: Adjuster<R>) {
        self.groups.push((matches, adjust));
        self.assignment = Assignment::default();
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

    /// Assigns the registered parameters and `new_names` to groups, matching each name only once.
    pub fn assign(&mut self, registry: &ParamRegistry, new_names: &[&str]) {
        let registered = registry.params().len();
        if self.assignment.group_of.len() == registered && new_names.is_empty() {
            return;
        }
        let mut group_of = mem::take(&mut self.assignment).group_of;
        // A step that was refused may have left entries for names that were never registered.
        group_of.truncate(registered);
        let unassigned = (group_of.len()..registered).map(|index| registry.name(index));
        group_of.extend(unassigned.chain(new_names.iter().copied()).map(|name| self.find(name)));
        let mut is_occupied = vec![false; self.groups.len() + 1];
        group_of.iter().for_each(|&group| is_occupied[group] = true);
        let occupied = (0..is_occupied.len()).filter(|&group| is_occupied[group]).collect();
        self.assignment = Assignment { group_of, occupied };
    }
}

fn resolve<R: Rule>(rule: &R) -> Result<GroupSettings<R::Settings>> {
    let moments = R::UPDATE.moments.iter().enumerate();
    let uses = moments.map(|(bit, name)| u32::from(rule.uses(name)) << bit).sum();
    Ok(GroupSettings { settings: rule.settings()?, one_minus_betas: one_minus_betas(rule)?, uses })
}
