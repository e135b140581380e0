//! Hydra's `defaults` lists, groups and packages, as of `version_base` 1.1.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use indexmap::IndexMap;

use super::Composition;
use crate::error::{Error, Report, Result};
use crate::interpolation::grammar;
use crate::limits;
use crate::overrides::Action;
use crate::source::{Source, Span};
use crate::tree::{Node, Role, Value};

/// One line of a `defaults` list.
struct Entry {
    /// A group such as `train/augmentation`, or, without `options`, a file.
    name: String,
    package: Option<String>,
    options: Option<Node>,
    is_optional: bool,
    is_override: bool,
    span: Span,
}

/// Where a file lies among the groups, and where its keys land.
#[derive(Clone, Default)]
struct Position {
    group: Vec<String>,
    package: Vec<String>,
}

/// The options that overrides chose, by `group` or `group@package`, and whether each was used.
type Choices = IndexMap<String, (Node, bool)>;

struct Plan<'p> {
    entry: &'p Path,
    choices: Choices,
    /// The options that `~group=option` expects.
    deleted_options: IndexMap<String, Span>,
    /// Every `group` or `group@package` that a list holds, with its package.
    groups: IndexMap<String, Vec<String>>,
    /// Lists are read from their end, since an `override` acts on the lines before it.
    layers_last_first: Vec<Node>,
}

impl Composition<'_> {
    pub(super) fn add_hydra(&mut self, path: &Path, source: &Arc<Source>) -> Result<()> {
        let (choices, deleted_options, groups, layers_last_first) = Default::default();
        let mut plan = Plan { entry: path, choices, deleted_options, groups, layers_last_first };
        let added = self.take_group_overrides(&mut plan)?;
        let position =
            Position { group: Vec::new(), package: header_package(source).unwrap_or_default() };
        self.expand(&mut plan, path, source, &position, &source.span(0..0), added)?;

        if let Some((key, (node, _))) = plan.choices.iter().find(|(_, (_, used))| !used) {
            let report =
                node.report(format!("no `defaults` list holds the group `{key}`")).at_key();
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
        plan.layers_last_first.into_iter().rev().try_for_each(|layer| self.merge(layer))?;
        self.root.remove("hydra");
        Ok(())
    }

    /// Takes the overrides whose key is a folder. Returns the lines that they add to the list.
    fn take_group_overrides(&mut self, plan: &mut Plan) -> Result<Vec<Entry>> {
        let mut added = Vec::new();
        for change in std::mem::take(&mut self.overrides) {
            let key = change.key.text();
            let group = key.split('@').next().unwrap_or(key);
            let is_group = !self.files.stems_in(&self.files.beside(plan.entry, group)).is_empty();
            if !is_group || change.value.text().starts_with('{') {
                self.overrides.push(change);
                continue;
            }
            let fault = |why: String| Error::Override(Report::at(&change.value, why));
            let options = match change.value.text() {
                _ if change.action == Action::Delete => Node::new(Value::Null, change.key.clone()),
                list if list.starts_with('[') => {
                    grammar::elements(list, &change.value).map_err(fault)?.remove(0)
                }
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
                plan.choices.insert(key.to_owned(), (options, false));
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
        // These configure Hydra's own logging and launcher.
        entries.retain(|entry| !entry.name.trim_start_matches('/').starts_with("hydra/"));
        for entry in entries.iter().rev().filter(|entry| entry.is_override) {
            if let Some(options) = &entry.options {
                plan.choices.entry(position.of(entry).key()).or_insert((options.clone(), false));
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
            None => Node::new(
                Value::text(entry.name.rsplit('/').next().unwrap_or("")),
                entry.span.clone(),
            ),
            Some(written) => {
                let key = position.key();
                let chosen = plan.choices.get_mut(&key).map(|(chosen, used)| {
                    *used = true;
                    chosen.clone()
                });
                if plan.groups.insert(key.clone(), position.package.clone()).is_some() {
                    let report =
                        Report::at(&entry.span, format!("the group `{key}` is listed twice"));
                    return Err(Error::Include(
                        report.hint(format!("to change it, write `{key}=OPTION`")),
                    ));
                }
                if let Some(deleted) = plan.deleted_options.get(&key)
                    && written.as_text() != Some(deleted.text())
                {
                    let message = format!("`{key}` is not deleted, as it has another option");
                    return Err(Error::Override(Report::at(deleted, message)));
                }
                chosen.unwrap_or_else(|| written.clone())
            }
        };
        let options = options.as_list().unwrap_or(std::slice::from_ref(&options));
        for option in options.iter().rev().filter(|option| !option.is_null()) {
            let path = self.file_of(plan.entry, &position, option)?;
            if entry.is_optional && !self.files.is_file(&path) {
                continue;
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

impl Entry {
    fn new(written: &str, options: Option<Node>, span: &Span) -> Self {
        let (keywords, name) = written.trim().rsplit_once(' ').unwrap_or(("", written.trim()));
        let has = |keyword| keywords.split(' ').any(|word| word == keyword);
        let (name, package) = name.split_once('@').map_or((name, None), |(a, b)| (a, Some(b)));
        Self {
            name: name.to_owned(),
            package: package.map(str::to_owned),
            options,
            is_optional: has("optional"),
            is_override: has("override"),
            span: span.clone(),
        }
    }

    fn is_self(&self) -> bool {
        self.name == "_self_"
    }
}

fn entries(list: &Node) -> Result<Vec<Entry>> {
    let fault = |node: &Node| {
        Error::Include(node.report("`defaults` must list `group: option` pairs and file names"))
    };
    let entry =
        |item: &Node| match (item.as_text(), item.as_map().map(|map| (map.len(), map.first()))) {
            (Some(name), _) => Ok(Entry::new(name, None, &item.span)),
            (_, Some((1, Some((group, options))))) => {
                Ok(Entry::new(group, Some(options.clone()), &item.span))
            }
            _ => Err(fault(item)),
        };
    list.as_list().ok_or_else(|| fault(list))?.iter().map(entry).collect()
}

impl Position {
    /// The position of the files that `entry` names, in a list that stands at this position.
    fn of(&self, entry: &Entry) -> Self {
        let mut relative = parts(&entry.name, '/');
        if entry.options.is_none() {
            relative.pop();
        }
        let base = if entry.name.starts_with('/') { &[][..] } else { &self.group };
        let group = [base, &relative].concat();
        let package = match entry.package.as_deref() {
            None => [self.package.as_slice(), &relative].concat(),
            Some("_here_") => self.package.clone(),
            Some("_group_") => group.clone(),
            Some(written) => global(written)
                .unwrap_or_else(|| [self.package.clone(), parts(written, '.')].concat()),
        };
        Self { group, package }
    }

    /// How an override names this group.
    fn key(&self) -> String {
        let group = self.group.join("/");
        match self.package.as_slice() {
            package if package == self.group => group,
            [] => format!("{group}@_global_"),
            package => format!("{group}@{}", package.join(".")),
        }
    }
}

fn parts(text: &str, separator: char) -> Vec<String> {
    text.split(separator).filter(|part| !part.is_empty()).map(str::to_owned).collect()
}

/// The package that follows `_global_`. Hydra skips the next character unread, which is why
/// nnDetection's `__global__` works.
fn global(package: &str) -> Option<Vec<String>> {
    let (_, after) = package.rsplit_once("_global_")?;
    Some(parts(after.get(1..).unwrap_or(""), '.'))
}

/// The package that a `# @package` comment at the top of a file names.
fn header_package(source: &Source) -> Option<Vec<String>> {
    let lines = source.text.lines().map(str::trim).filter(|line| !line.is_empty());
    let mut comments = lines.map_while(|line| line.strip_prefix('#'));
    let package = comments.find_map(|comment| comment.trim().strip_prefix("@package"))?.trim();
    (package != "_group_").then(|| global(package).unwrap_or_else(|| parts(package, '.')))
}
