//! Choosing the rules by which a file's names become a model's.

use std::collections::BTreeMap;

use railkit_checkpoint::{
    Checkpoint, Report, Rule, Rules, best_subtrees, compare, is_batch_counter, suggest_rules,
};
use railkit_models::Pretrained;

use super::flags::override_of;
use crate::error::{Error, Result};

pub(super) type Shapes = BTreeMap<String, Vec<usize>>;

/// The user's rules and the model's own.
#[derive(Clone)]
pub(super) struct KeyMapping {
    /// The config key of the user's rules.
    pub key: &'static str,
    given: Option<Rules>,
    own: Rules,
    /// What `own` puts in front of every name.
    pub prefix: String,
}

/// Rules, and what they load.
pub(super) struct KeyMatch {
    pub rules: Rules,
    pub report: Report,
}

impl KeyMatch {
    fn of(checkpoint: &Checkpoint, rules: Rules, model: &Shapes) -> Result<Self> {
        Ok(Self { report: compare(checkpoint, &rules, model)?, rules })
    }

    fn loaded(&self) -> usize {
        self.report.loaded.keys().filter(|name| !is_batch_counter(name)).count()
    }
}

impl KeyMapping {
    pub fn of_model(given: Option<Rules>, renames: &[Rule]) -> Self {
        let mut own = Rules::unwrapping();
        own.rename.extend_from_slice(renames);
        Self { key: "tuning_rules", given, own, prefix: String::new() }
    }

    pub fn of_backbone(given: Option<Rules>, usual: &Pretrained) -> Self {
        let (own, prefix) = (usual.rules.clone(), usual.prefix.clone());
        Self { key: "pretrained_rules", given, own, prefix }
    }

    /// The user's rules as they are; unless those load everything, the same between the rules of the
    /// file's framework and the model's own; and each of these on the subtree that suits it best.
    pub fn best_match(&self, checkpoint: &Checkpoint, model: &Shapes) -> Result<KeyMatch> {
        let mut completed = self.given.clone().unwrap_or_default();
        completed.subtree = completed.subtree.or(self.own.subtree.clone());
        completed.rename.splice(..0, checkpoint.preset().map(Rule::preset));
        completed.rename.extend(self.own.rename.iter().cloned());
        let attempts: Vec<_> = self.given.iter().chain([&completed]).collect();

        let mut best = KeyMatch::of(checkpoint, attempts[0].clone(), model)?;
        if self.given.is_some()
            && let Ok(fit) = KeyMatch::of(checkpoint, completed.clone(), model)
            && fit.loaded() > best.loaded()
        {
            best = fit;
        }
        for rules in attempts.into_iter().filter(|rules| rules.subtree.is_none()) {
            if best.report.is_complete() {
                break;
            }
            let subtrees = best_subtrees(checkpoint, &rules.rename, model);
            let mut within = rules.clone();
            within.subtree = subtrees.first().cloned();
            let fit = KeyMatch::of(checkpoint, within, model).ok();
            let Some(fit) = fit.filter(|fit| fit.loaded() > best.loaded()) else { continue };
            // Where most is missing, that is the fault to report, and not the choice of a subtree.
            if subtrees.len() > 1 && fit.loaded() > fit.report.unloaded().count() {
                let key = format!("{}.subtree", self.key);
                let choices = subtrees.iter().map(|name| override_of(&key, &name.as_str().into()));
                let (path, choices) = (checkpoint.path().to_owned(), choices.collect());
                return Err(Error::AmbiguousSubtree { path, subtrees, choices });
            }
            if subtrees.len() == 1 {
                best = fit;
            }
        }
        Ok(best)
    }

    /// The user's rules with the changes of prefix that improve on `fit`, and what they then load.
    pub fn suggestion(
        &self,
        checkpoint: &Checkpoint,
        model: &Shapes,
        fit: &KeyMatch,
    ) -> Option<(Rules, Report)> {
        let mut start = self.given.clone().unwrap_or_default();
        start.subtree = Some(fit.report.subtree.clone());
        let unprefixed = model.iter().filter_map(|(name, shape)| {
            Some((name.strip_prefix(&self.prefix)?, shape)).filter(|_| !is_batch_counter(name))
        });
        let rules = suggest_rules(checkpoint, &start, unprefixed);
        let followed = Self { given: Some(rules.clone()), ..self.clone() };
        Some((rules, followed.best_match(checkpoint, model).ok()?.report))
    }
}
