//! Parameter groups, which decide the rule and the hyperparameters that each parameter gets.

use std::any::TypeId;
use std::sync::Arc;

use kernwise::Result;

use super::param::Treatment;
use super::registry::ParamRegistry;
use super::rounding::Precision;
use super::rule::{Rule, one_minus_betas, spec_of};
use super::rule_table::{AnySettings, TypedSettings};
use super::spec::RuleSpec;
use crate::{prefixed, require};

pub type Matcher = Box<dyn Fn(&str) -> bool + Send + Sync>;
pub type Adjuster<R> = Box<dyn Fn(&mut R) + Send + Sync>;
type Resolver<R> = Box<dyn Fn(&R) -> Result<GroupSettings> + Send + Sync>;

/// How a group's rule follows from the main rule.
enum Source<R> {
    Adjusted(Adjuster<R>),
    Derived(Resolver<R>),
}

struct Group<R> {
    matches: Matcher,
    /// The position of its rule in `Groups::rules`.
    rule: usize,
    source: Source<R>,
}

pub struct Groups<R> {
    pub rule: R,
    groups: Vec<Group<R>>,
    /// The main rule, and then each other type of rule that a group has.
    pub rules: Vec<RuleSpec>,
    other_types: Vec<TypeId>,
    /// The parameters that keep f32 moments in any mode.
    full_precision: Vec<Matcher>,
    pub assignment: Assignment,
}

/// The group that each registered parameter is in. One that matches none is in a last, extra group.
#[derive(Default)]
pub struct Assignment {
    pub group_of: Vec<usize>,
    is_full_precision: Vec<bool>,
    /// The groups that have any parameter.
    pub occupied: Vec<usize>,
}

impl Assignment {
    /// For each rule, a bit for each moment that any of its parameters uses. All get those, so that
    /// they share a launch.
    pub fn used_moments(&self, groups: &[GroupSettings]) -> Vec<u32> {
        let mut uses = vec![0; groups.iter().map(|group| group.rule + 1).max().unwrap_or(0)];
        self.occupied.iter().for_each(|&group| uses[groups[group].rule] |= groups[group].uses);
        uses
    }
}

/// A group's hyperparameters for one step.
#[derive(Clone)]
pub struct GroupSettings {
    /// The position of its rule among the optimizer's.
    pub rule: usize,
    pub settings: Arc<dyn AnySettings>,
    pub one_minus_betas: [f32; 2],
    /// A bit for each moment that the group uses.
    pub uses: u32,
}

impl PartialEq for GroupSettings {
    fn eq(&self, other: &Self) -> bool {
        (self.rule, self.one_minus_betas, self.uses)
            == (other.rule, other.one_minus_betas, other.uses)
            && self.settings.equals(&*other.settings)
    }
}

impl<R: Rule> Groups<R> {
    pub fn new(rule: R) -> Self {
        let (groups, other_types, full_precision, assignment) = Default::default();
        Self { rule, groups, rules: vec![spec_of::<R>()], other_types, full_precision, assignment }
    }

    pub fn add(&mut self, matches: Matcher, adjust: Adjuster<R>) {
        self.groups.push(Group { matches, rule: 0, source: Source::Adjusted(adjust) });
        self.assignment = Assignment::default();
    }

    pub fn add_full_precision(&mut self, matches: Matcher) {
        self.full_precision.push(matches);
        self.assignment = Assignment::default();
    }

    pub fn check_index(&self, index: usize) -> Result<()> {
        require(index < self.groups.len(), || {
            format!("there is no group {index}; they are numbered from 0")
        })
    }

    pub fn set(&mut self, index: usize, adjust: Adjuster<R>) -> Result<()> {
        self.replace(index, (Some(0), R::NAME), Source::Adjusted(adjust))
    }

    fn replace(
        &mut self,
        index: usize,
        (rule, name): (Option<usize>, &str),
        source: Source<R>,
    ) -> Result<()> {
        self.check_index(index)?;
        let group = &mut self.groups[index];
        require(rule == Some(group.rule), || {
            let own = self.rules[group.rule].name;
            format!(
                "group {index} has {own}, and cannot change to {name}; give it another {own} with `set_group_with`"
            )
        })?;
        group.source = source;
        Ok(())
    }

    /// Checks and returns the hyperparameters of each group, followed by the rule's own.
    pub fn resolve(&self) -> Result<Vec<GroupSettings>> {
        let own = resolve(&self.rule)?;
        let groups = self.groups.iter().enumerate().map(|(index, group)| {
            let resolved = match &group.source {
                Source::Adjusted(adjust) => {
                    let mut rule = self.rule.clone();
                    adjust(&mut rule);
                    resolve(&rule)
                }
                Source::Derived(resolve) => resolve(&self.rule),
            };
            let resolved =
                resolved.map_err(|error| prefixed(format_args!("in group {index}"), error))?;
            Ok(GroupSettings { rule: group.rule, ..resolved })
        });
        groups.chain([Ok(own)]).collect()
    }

    /// The first group that accepts `name`, or the number of groups if none does.
    pub fn find(&self, name: &str) -> usize {
        self.groups.iter().position(|group| (group.matches)(name)).unwrap_or(self.groups.len())
    }

    /// Assigns just the registered parameters to groups, matching each name only once.
    pub fn assign(&mut self, registry: &ParamRegistry) {
        // A step that was refused may have left entries for names that were never registered.
        if self.assignment.group_of.len() > registry.params().len() {
            self.assignment = Assignment::default();
        }
        for index in self.assignment.group_of.len()..registry.params().len() {
            self.assign_next(registry.name(index));
        }
    }

    #[cold]
    fn assign_next(&mut self, name: &str) {
        let group = self.find(name);
        let Assignment { group_of, is_full_precision, occupied } = &mut self.assignment;
        group_of.push(group);
        is_full_precision.push(self.full_precision.iter().any(|matches| matches(name)));
        if let Err(place) = occupied.binary_search(&group) {
            occupied.insert(place, group);
        }
    }

    /// The treatment of the parameter at `index`, which is assigned already or is the next, in an
    /// optimizer of this `precision`.
    #[inline]
    pub fn treatment(&mut self, index: usize, name: &str, precision: Precision) -> Treatment {
        if index == self.assignment.group_of.len() {
            self.assign_next(name);
        }
        let rule = self.groups.get(self.assignment.group_of[index]).map_or(0, |group| group.rule);
        let is_full = self.assignment.is_full_precision[index];
        Treatment {
            rule: rule as u32,
            precision: if is_full { Precision::Exact } else { precision },
        }
    }
}

impl<R: Rule + 'static> Groups<R> {
    pub fn add_with<Q: Rule + 'static>(
        &mut self,
        matches: Matcher,
        derive: impl Fn(&R) -> Q + Send + Sync + 'static,
    ) {
        let rule = self.position_of::<Q>().unwrap_or_else(|| {
            self.other_types.push(TypeId::of::<Q>());
            self.rules.push(spec_of::<Q>());
            self.rules.len() - 1
        });
        self.groups.push(Group { matches, rule, source: derived(derive) });
        self.assignment = Assignment::default();
    }

    pub fn set_with<Q: Rule + 'static>(
        &mut self,
        index: usize,
        derive: impl Fn(&R) -> Q + Send + Sync + 'static,
    ) -> Result<()> {
        self.replace(index, (self.position_of::<Q>(), Q::NAME), derived(derive))
    }

    fn position_of<Q: 'static>(&self) -> Option<usize> {
        [TypeId::of::<R>()].iter().chain(&self.other_types).position(|&id| id == TypeId::of::<Q>())
    }
}

fn derived<R: 'static, Q: Rule + 'static>(
    derive: impl Fn(&R) -> Q + Send + Sync + 'static,
) -> Source<R> {
    Source::Derived(Box::new(move |main| resolve(&derive(main))))
}

fn resolve<R: Rule>(rule: &R) -> Result<GroupSettings> {
    let update = const { &R::UPDATE };
    let moments = update.spec.tensors().enumerate();
    let uses = moments.map(|(bit, (name, _))| u32::from(rule.uses(name)) << bit).sum();
    let settings = Arc::new(TypedSettings { update, value: rule.settings()? });
    Ok(GroupSettings { rule: 0, settings, one_minus_betas: one_minus_betas(rule)?, uses })
}
