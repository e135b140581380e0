//! Hydra's `defaults` lists, groups and packages, as of `version_base` 1.1.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use indexmap::IndexMap;

use super::Composition;
use super::hydra_entry::{Entry, Position, entries, header_package, is_own_group, parts};
use crate::error::{Error, Report, Result};
use crate::interpolation::hydra::BLOCK;
use crate::overrides::Action;
use crate::source::{Source, Span};
use crate::tree::{Node, Role, Value};
use crate::{limits, merge};

/// The options that an override chose for a group.
struct Choice {
    options: Node,
    /// Whether a `defaults` list has held the group.
    is_used: bool,
}

impl Choice {
    fn new(options: Node) -> Self {
        Self { options, is_used: false }
    }
}

struct Plan<'p> {
    entry: &'p Path,
    /// By `group` or `group@package`.
    choices: IndexMap<String, Choice>,
    /// The options that `~group=option` expects.
    deleted_options: IndexMap<String, Span>,
    /// Every `group` or `group@package` that a list holds, with its package.
    groups: IndexMap<String, Vec<String>>,
    /// Lists are read from their end, since an `override` acts on the lines before it.
    layers_last_first: Vec<Node>,
    /// Each group's option, at its key in `hydra.runtime.choices`.
    options_last_first: Vec<Node>,
}

impl Plan<'_> {
    /// The options for the group at `position`: those that an override chose, or else `written`.
    fn choose(&mut self, written: &Node, position: &Position, line: &Span) -> Result<Node> {
        let key = position.key();
        if self.groups.insert(key.clone(), position.package.clone()).is_some() {
            let report = Report::at(line, format!("the group `{key}` is listed twice"));
            return Err(Error::Include(report.hint(format!("to change it, write `{key}=OPTION`"))));
        }
        if let Some(deleted) = self.deleted_options.get(&key)
            && written.as_text() != Some(deleted.text())
        {
            let message = format!("`{key}` is not deleted, as it has another option");
            return Err(Error::Override(Report::at(deleted, message)));
        }
        let options = match self.choices.get_mut(&key) {
            Some(choice) => {
                choice.is_used = true;
                choice.options.clone()
            }
            None => written.clone(),
        };
        let keys = [BLOCK, "runtime", "choices", &key].map(str::to_owned);
        self.options_last_first.push(options.clone().nested_under(&keys));
        Ok(options)
    }
}

impl Composition<'_> {
    pub(super) fn add_hydra(&mut self, path: &Path, source: &Arc<Source>) -> Result<()> {
        let mut plan = Plan {
            entry: path,
            choices: IndexMap::new(),
            deleted_options: IndexMap::new(),
            groups: IndexMap::new(),
            layers_last_first: Vec::new(),
            options_last_first: Vec::new(),
        };
        let added = self.take_group_overrides(&mut plan)?;
        let position =
            Position { group: Vec::new(), package: header_package(source).unwrap_or_default() };
        self.expand(&mut plan, path, source, &position, &source.span(0..0), added)?;
        self.expand_own_groups(&mut plan)?;

        if let Some((key, choice)) = plan.choices.iter().find(|(_, choice)| !choice.is_used) {
            let message = format!("no `defaults` list holds the group `{key}`");
            let report = choice.options.report(message).at_key();
            let known = plan.groups.keys().map(String::as_str);
            return Err(Error::Override(report.suggest(key, known)));
        }
        for change in self.overrides.iter().filter(|change| change.action == Action::Set) {
            let group = plan.groups.iter().find(|&(_, package)| package == change.path.keys());
            if let Some((key, _)) = group.filter(|_| !change.value.text().starts_with('{')) {
                let warning = change.report("this replaces a whole group with one value");
                let hint = format!("to choose an option, write `{key}={}`", change.value.text());
                self.parser.warnings.push(warning.hint(hint));
            }
        }
        for layer in plan.layers_last_first.into_iter().rev() {
            self.merge(layer)?;
        }
        // `self.merge` would make the file that chose an option count as later than that option's.
        for option in plan.options_last_first.into_iter().rev() {
            merge::layer(&mut self.root, option, self.parser.reader)?;
        }
        Ok(())
    }

    /// Hydra's own list, which comes before the entry's, holds all groups such as `hydra/output`.
    fn expand_own_groups(&mut self, plan: &mut Plan) -> Result<()> {
        let mut index = 0;
        while let Some((key, Choice { options, is_used })) = plan.choices.get_index(index) {
            if !is_used && is_own_group(&parts(key, '/')) {
                let entry = Entry::new(key, Some(options.clone()), &options.span);
                self.expand_entry(plan, &entry, Position::default().of(&entry))?;
            }
            index += 1;
        }
        Ok(())
    }

    /// Takes the overrides whose key is a folder. Returns the lines that they add to the list.
    fn take_group_overrides(&mut self, plan: &mut Plan) -> Result<Vec<Entry>> {
        let mut added = Vec::new();
        for change in std::mem::take(&mut self.overrides) {
            let key = change.key.text();
            let group = key.split('@').next().unwrap_or(key);
            let is_group = is_own_group(&parts(group, '/'))
                || !self.files.stems_in(&self.files.beside(plan.entry, group)).is_empty();
            if !is_group || change.value.text().starts_with('{') {
                self.overrides.push(change);
                continue;
            }
            let options = match change.value.text() {
                _ if change.action == Action::Delete => Node::new(Value::Null, change.key.clone()),
                list if list.starts_with('[') => change.hydra_value()?,
                "null" => Node::new(Value::Null, change.value.clone()),
                name => Node::new(Value::text(name), change.value.clone()),
            };
            let options = Node { key: Some(change.key.clone()), ..options };
            if change.action == Action::Delete && !change.value.text().is_empty() {
                plan.deleted_options.insert(key.to_owned(), change.value.clone());
            }
            if change.action == Action::Add {
                added.push(Entry::new(key, Some(options), &change.key));
            } else {
                plan.choices.insert(key.to_owned(), Choice::new(options));
            }
        }
        Ok(added)
    }

    fn expand(
        &mut self,
        plan: &mut Plan,
        path: &Path,
        source: &Arc<Source>,
        position: &Position,
        asked_at: &Span,
        added: Vec<Entry>,
    ) -> Result<()> {
        let mut own = self.parse(source)?;
        let mut entries = own.remove("defaults").map_or(Ok(Vec::new()), |list| entries(&list))?;
        if !entries.iter().any(Entry::is_self) {
            entries.push(Entry::new("_self_", None, asked_at));
        }
        entries.extend(added);
        // Hydra's own list holds these already, so a line can only choose their option.
        for entry in entries.iter_mut().filter(|entry| entry.options.is_some()) {
            entry.is_override |= is_own_group(&position.of(entry).group);
        }
        for entry in entries.iter().rev().filter(|entry| entry.is_override) {
            if let Some(options) = &entry.options {
                plan.choices
                    .entry(position.of(entry).key())
                    .or_insert(Choice::new(options.clone()));
            }
        }
        self.files.enter(path, source, asked_at)?;
        for entry in entries.iter().rev().filter(|entry| !entry.is_override) {
            if entry.is_self() {
                if own.depth() + position.package.len() > limits::DEPTH {
                    return Err(limits::too_deep(asked_at));
                }
                plan.layers_last_first.push(own.clone().nested_under(&position.package));
            } else {
                self.expand_entry(plan, entry, position.of(entry))?;
            }
        }
        self.files.leave();
        Ok(())
    }

    fn expand_entry(&mut self, plan: &mut Plan, entry: &Entry, position: Position) -> Result<()> {
        let options = match &entry.options {
            Some(written) => plan.choose(written, &position, &entry.span)?,
            None => {
                let file = entry.name.rsplit('/').next().unwrap_or("");
                Node::new(Value::text(file), entry.span.clone())
            }
        };
        for option in options.one_or_many().iter().rev().filter(|option| !option.is_null()) {
            let path = self.file_of(plan.entry, &position, option)?;
            let is_typed = option.span.location().file().is_none();
            // The options that come with Hydra and its plugins set up logging and launching.
            let is_own = is_own_group(&position.group) || entry.name.starts_with("hydra/");
            if (entry.is_optional || is_own) && !self.files.is_file(&path) {
                let message =
                    format!("this override has no effect: there is no {}", path.display());
                self.ineffective.extend(is_typed.then(|| option.report(message)));
                continue;
            }
            if is_typed && position.group.first().is_some_and(|group| group == BLOCK) {
                self.hydra_overrides.push((BLOCK.into(), option.span.clone()));
            }
            let source = self.files.read(&path, Some(&option.span))?;
            let mut position = position.clone();
            if let Some(package) = header_package(&source).filter(|_| entry.package.is_none()) {
                position.package = package;
            }
            self.expand(plan, &path, &source, &position, &option.span, Vec::new())?;
        }
        Ok(())
    }

    fn file_of(&self, entry: &Path, position: &Position, option: &Node) -> Result<PathBuf> {
        let fault = |message: String| Err(Error::Include(option.report(message)));
        let name = match &option.value {
            Value::Text(_, Role::Missing) => {
                return fault(format!("choose an option with `{}=NAME`", position.key()));
            }
            Value::Text(_, Role::Template) => {
                return fault("`${...}` is not supported in a `defaults` list".to_owned());
            }
            Value::List(_) | Value::Map(_) => return fault("an option must be a name".to_owned()),
            _ => option.as_text().unwrap_or(option.span.text()),
        };
        let file = format!("{}.yaml", name.strip_suffix(".yaml").unwrap_or(name));
        Ok(self.files.beside(entry, &[position.group.as_slice(), &[file]].concat().join("/")))
    }
}
