//! Applies a [`Grouping`] to a model's parameters.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use crate::pattern::{Pattern, with_grouped_alternatives};
use crate::{Error, Grouping, NoDecay, Overlap, Overrides, Parameter, Schedule, Warning};

/// Every parameter in exactly one group, or frozen.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct Assignment {
    /// In the order of the rules. A rule that takes nothing keeps its empty group, so that
    /// numbers agree with those in torch's optimiser state.
    pub groups: Vec<Group>,
    /// The indices of the parameters that are not trained.
    pub frozen: Vec<usize>,
    /// Patterns that had no effect. Show them to the user.
    pub warnings: Vec<Warning>,
}

/// Parameters that share their optimiser settings.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct Group {
    /// Indices into the parameters, rising.
    pub parameters: Vec<usize>,
    /// The index of its rule; `None` for the remaining parameters.
    pub rule: Option<usize>,
    /// Its rule's name. The parts into which `no_decay` and `layer_decay` split a group share it.
    pub name: Option<String>,
    /// The rule's settings, with the weight decay at 0 where a [`NoDecay`] applies.
    pub overrides: Overrides,
    /// The layer decay's factor on the *scheduled* rate; 1 without one.
    pub lr_scale: f64,
}

impl Group {
    /// Its learning rate at optimiser step `step`, from 0. `lr` is the optimiser's, for a group without its own.
    pub fn rate(&self, schedule: &Schedule, lr: f64, step: u64, steps_per_epoch: u64) -> f64 {
        schedule.rate(self.overrides.lr.unwrap_or(lr), step, steps_per_epoch) * self.lr_scale
    }
}

impl Grouping {
    /// Divides the parameters.
    pub fn assign(&self, parameters: &[Parameter<'_>]) -> Result<Assignment, Error> {
        let mut matcher = Matcher { parameters, warnings: Vec::new() };
        let mut trained: Vec<bool> = parameters.iter().map(|p| p.trainable).collect();
        for pattern in &self.freeze {
            matcher.matches(pattern)?.into_iter().for_each(|index| trained[index] = false);
        }
        let rule_of = self.rule_of_each(&trained, &mut matcher)?;
        let decays = self.decays(&mut matcher)?;
        let depths = match &self.layer_decay {
            Some(decay) => decay.depths(parameters, &mut matcher.warnings)?,
            None => vec![0; parameters.len()],
        };

        // The key is the order of the groups. The remainder's rule number follows the last rule's.
        let mut members: BTreeMap<_, Vec<usize>> = BTreeMap::new();
        let mut is_empty = vec![true; self.rules.len() + 1];
        for index in (0..parameters.len()).filter(|&index| trained[index]) {
            let rule = rule_of[index].unwrap_or(self.rules.len());
            is_empty[rule] = false;
            members.entry((rule, Reverse(depths[index]), decays[index])).or_default().push(index);
        }
        let empty_rules = (0..self.rules.len()).filter(|&rule| is_empty[rule]);
        members.extend(empty_rules.map(|rule| ((rule, Reverse(0), true), Vec::new())));

        let factor = self.layer_decay.as_ref().map_or(1.0, |decay| decay.factor);
        let groups = members.into_iter().map(|((rule, Reverse(depth), decays), parameters)| {
            let mut overrides = self.rules.get(rule).map(|rule| rule.overrides).unwrap_or_default();
            if !decays {
                overrides.weight_decay = Some(0.0);
            }
            let name = self.rules.get(rule).and_then(|rule| rule.name.clone());
            let rule = (rule < self.rules.len()).then_some(rule);
            Group { parameters, rule, name, overrides, lr_scale: factor.powf(depth as f64) }
        });
        Ok(Assignment {
            groups: groups.collect(),
            frozen: (0..parameters.len()).filter(|&index| !trained[index]).collect(),
            warnings: matcher.warnings,
        })
    }

    fn rule_of_each(
        &self,
        trained: &[bool],
        matcher: &mut Matcher<'_>,
    ) -> Result<Vec<Option<usize>>, Error> {
        let mut rule_of = vec![None; trained.len()];
        let mut claimed_twice = BTreeMap::new();
        for (number, rule) in self.rules.iter().enumerate() {
            rule.check()?;
            let is_taken = |name: &&String| {
                self.rules[..number].iter().any(|earlier| earlier.name.as_ref() == Some(name))
            };
            if let Some(name) = rule.name.as_ref().filter(is_taken) {
                return Err(Error::DuplicateName { name: name.clone() });
            }
            let matches = matcher.matches(&rule.pattern)?;
            let mut took_any = false;
            for &index in matches.iter().filter(|&&index| trained[index]) {
                let first = *rule_of[index].get_or_insert(number);
                if first == number {
                    took_any = true;
                } else {
                    claimed_twice.entry(index).or_insert((first, number));
                }
            }
            if !took_any && !matches.is_empty() {
                matcher.warnings.push(Warning::NothingLeft { pattern: rule.pattern.clone() });
            }
        }
        match claimed_twice.first_key_value() {
            Some((&index, &(first, second))) if self.overlap == Overlap::Refuse => {
                Err(Error::Overlap {
                    parameter: matcher.parameters[index].name.to_owned(),
                    first: self.rules[first].pattern.clone(),
                    second: self.rules[second].pattern.clone(),
                    count: claimed_twice.len(),
                })
            }
            _ => Ok(rule_of),
        }
    }

    /// For each parameter, whether it keeps its weight decay.
    fn decays(&self, matcher: &mut Matcher<'_>) -> Result<Vec<bool>, Error> {
        let parameters = matcher.parameters;
        let mut decays = vec![true; parameters.len()];
        let those = |test: fn(&Parameter<'_>) -> bool| -> Vec<usize> {
            (0..parameters.len()).filter(|&index| test(&parameters[index])).collect()
        };
        for rule in &self.no_decay {
            let exempt = match rule {
                NoDecay::BiasGammaBeta => {
                    those(|p| matches!(p.name.rsplit('.').next(), Some("bias" | "gamma" | "beta")))
                }
                NoDecay::OneDimensional => those(|p| p.shape.len() <= 1),
                NoDecay::Matching(pattern) => matcher.matches(pattern)?,
            };
            exempt.into_iter().for_each(|index| decays[index] = false);
        }
        Ok(decays)
    }
}

struct Matcher<'a> {
    parameters: &'a [Parameter<'a>],
    warnings: Vec<Warning>,
}

impl Matcher<'_> {
    /// The indices of the matching parameters, with a warning if there are none.
    fn matches(&mut self, pattern: &str) -> Result<Vec<usize>, Error> {
        let found = self.search(pattern)?;
        if found.is_empty() {
            let finds_any =
                |meant: &String| self.search(meant).is_ok_and(|found| !found.is_empty());
            let meant = with_grouped_alternatives(pattern).filter(finds_any);
            self.warnings.push(Warning::NoMatch { pattern: pattern.to_owned(), meant });
        }
        Ok(found)
    }

    fn search(&self, pattern: &str) -> Result<Vec<usize>, Error> {
        let pattern = Pattern::new(pattern)?;
        let matching = |(index, parameter): (usize, &Parameter<'_>)| {
            pattern.matches(parameter.name).map(|found| found.then_some(index)).transpose()
        };
        self.parameters.iter().enumerate().filter_map(matching).collect()
    }
}
