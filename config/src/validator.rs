//! Checks a section's keys, types and choices before anything is built from it.

use std::fmt;

use indexmap::IndexMap;

use crate::config::Config;
use crate::error::{Error, Report, Result};
use crate::key_path::KeyPath;
use crate::tree::{Node, Role, Value};
use crate::yaml;

/// What a key may hold. Null stands for "not set" and fits every kind.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Kind {
    /// Anything.
    Any,
    /// `true` or `false`.
    Bool,
    /// A whole number.
    Int,
    /// Any number.
    Float,
    /// Text.
    Text,
    /// A list.
    List,
    /// A map.
    Map,
}

impl Kind {
    fn fits(self, node: &Node) -> bool {
        match self {
            Self::Any => true,
            Self::Bool => matches!(node.value, Value::Bool(_)),
            Self::Int => node.as_int().is_some(),
            Self::Float => node.as_float().is_some(),
            Self::Text => node.as_text().is_some(),
            Self::List => node.as_list().is_some(),
            Self::Map => node.as_map().is_some(),
        }
    }
}

impl fmt::Display for Kind {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Any => "any value",
            Self::Bool => "true or false",
            Self::Int => "a whole number",
            Self::Float => "a number",
            Self::Text => "text",
            Self::List => "a list",
            Self::Map => "a map",
        })
    }
}

#[derive(Clone, Debug)]
struct Rule {
    kind: Kind,
    help: String,
    choices: Vec<String>,
}

/// The keys that one section may hold. It prints as help text, one key a line.
#[derive(Clone, Debug)]
pub struct Validator {
    section: KeyPath,
    rules: IndexMap<String, Rule>,
}

impl Validator {
    /// A validator of the map at `section` that knows no key yet.
    pub fn new(section: impl Into<KeyPath>) -> Self {
        Self { section: section.into(), rules: IndexMap::new() }
    }

    /// Allows a key.
    #[must_use]
    pub fn key(mut self, name: &str, kind: Kind, help: &str) -> Self {
        self.rules
            .insert(name.to_owned(), Rule { kind, help: help.to_owned(), choices: Vec::new() });
        self
    }

    /// Allows only these names for a key, such as those of a registry. No names allow any.
    #[must_use]
    pub fn choices(mut self, name: &str, choices: impl IntoIterator<Item: ToString>) -> Self {
        let unknown = Rule { kind: Kind::Text, help: String::new(), choices: Vec::new() };
        let rule = self.rules.entry(name.to_owned()).or_insert(unknown);
        rule.choices = choices.into_iter().map(|choice| choice.to_string()).collect();
        self
    }

    /// Reports all faults at once, as [`Error::Invalid`].
    pub fn check(&self, config: &Config) -> Result<()> {
        const MOST_REPORTS: usize = 100;
        let section = config.resolved_node(&self.section)?;
        let Some(entries) = section.as_map() else {
            let report = section.report(format!("`{}` must be a map", self.section));
            return Err(Error::Invalid(vec![report]));
        };
        let faults = entries.iter().filter_map(|(key, node)| self.fault(key, node));
        let faults: Vec<Report> = faults.take(MOST_REPORTS).collect();
        if faults.is_empty() { Ok(()) } else { Err(Error::Invalid(faults)) }
    }

    fn fault(&self, key: &str, node: &Node) -> Option<Report> {
        let path = self.section.child(key);
        let Some(rule) = self.rules.get(key) else {
            let report = node.report(format!("unknown key `{path}`")).at_key();
            return Some(report.suggest(key, self.rules.keys().map(String::as_str)));
        };
        let found = yaml::inline(node);
        let name = node.as_text().unwrap_or(&found);
        if node.is_null() {
            None
        } else if node.has_role(Role::Missing) {
            Some(node.report(format!("`{path}` must be given a value")).hint(&rule.help))
        } else if !rule.kind.fits(node) {
            let message = format!("`{path}` must be {}, but is {found}", rule.kind);
            Some(node.report(message).hint(node.spelling_advice().unwrap_or(&rule.help)))
        } else if !rule.choices.is_empty() && !rule.choices.iter().any(|choice| choice == name) {
            let report = node.report(format!("`{path}` cannot be `{name}`"));
            Some(report.suggest(name, rule.choices.iter().map(String::as_str)))
        } else {
            None
        }
    }
}

impl fmt::Display for Validator {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let width = self.rules.keys().map(String::len).max().unwrap_or(0);
        for (name, Rule { kind, help, choices }) in &self.rules {
            let allowed = if choices.is_empty() { kind.to_string() } else { choices.join(" | ") };
            writeln!(f, "{name:width$}  {help} ({allowed})")?;
        }
        Ok(())
    }
}
