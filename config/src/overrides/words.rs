//! Reads the words of a command line as overrides.

use std::collections::HashSet;

use crate::dialect::Dialect;
use crate::error::{Error, Report, Result};
use crate::key_path::KeyPath;
use crate::limits;
use crate::source::{Source, Span};

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Action {
    /// `key=value`: a map merges, anything else replaces.
    Set,
    /// `+key=value`: the key must be new.
    Add,
    /// `++key=value`: the key may be new, even under Hydra.
    Force,
    /// `key:=value`.
    Replace,
    /// `key+=value`.
    Append,
    /// `~key`, or `~key=value` if it must hold that value.
    Delete,
}

#[derive(Clone, Debug)]
pub(crate) struct Override {
    pub action: Action,
    pub path: KeyPath,
    pub key: Span,
    pub value: Span,
    /// Whether a later override sets a key inside this one's scalar.
    pub is_cancelled: bool,
}

impl Override {
    pub fn report(&self, message: impl Into<String>) -> Report {
        Report::at(&self.key, message)
    }

    fn new(word: String) -> Result<Self> {
        let source = Source::word("command line", word);
        let word = source.text.as_str();
        let equals = word.find('=').unwrap_or(word.len());
        let (action, prefix, suffix) = match word.as_bytes()[..equals] {
            [b'~', ..] => (Action::Delete, 1, 0),
            [b'+', b'+', ..] => (Action::Force, 2, 0),
            [b'+', ..] => (Action::Add, 1, 0),
            [.., b'+'] => (Action::Append, 0, 1),
            [.., b':'] => (Action::Replace, 0, 1),
            _ => (Action::Set, 0, 0),
        };
        let key = source.span(prefix..equals - suffix);
        let value = source.span(word.len().min(equals + 1)..word.len());
        let path = KeyPath::from(key.text());
        if path.0.is_empty() || path.0.contains(&String::new()) {
            return Err(Error::Override(Report::at(&key, "an override has an empty key")));
        }
        if path.0.len() > limits::DEPTH {
            return Err(limits::too_deep(&key));
        }
        Ok(Self { action, path, key, value, is_cancelled: false })
    }
}

/// Takes `key=value` words and `key value` pairs.
pub(crate) fn read(words: &[String], dialect: Dialect) -> Result<Vec<Override>> {
    // A value with `=` in it is more likely the next override, unless the user writes pairs only.
    let all_pairs = matches!(dialect, Dialect::Lavis | Dialect::OmegaConf)
        && words.first().is_some_and(|first| !first.contains('='));
    let is_value = |word: &&String| dialect != Dialect::Hydra && (all_pairs || !word.contains('='));
    let mut overrides = Vec::new();
    let mut words = words.iter().peekable();
    while let Some(word) = words.next() {
        let word = if word.contains('=') || word.starts_with('~') {
            word.clone()
        } else if let Some(value) = words.next_if(is_value) {
            format!("{word}={value}")
        } else {
            let at = Source::word("command line", word.clone()).whole();
            let report = Report::at(&at, format!("the override `{word}` has no value"));
            return Err(Error::Override(report.hint(format!("write `{word}=VALUE`"))));
        };
        overrides.push(Override::new(word)?);
    }
    Ok(overrides)
}

/// RT-DETR and OmegaConf merge the overrides with each other first, so in `ema=~ ema.decay=0.5`
/// the second cancels the first, and the file's other `ema` keys stay.
pub(crate) fn mark_cancelled(overrides: &mut [Override]) {
    let mut entered_later = HashSet::new();
    for change in overrides.iter_mut().rev().filter(|change| change.action == Action::Set) {
        let keys = change.path.keys();
        let value = change.value.text().trim_start();
        change.is_cancelled = !value.starts_with(['[', '{', '!']) && entered_later.contains(keys);
        let entered = keys.len() + usize::from(value.starts_with('{'));
        entered_later.extend((1..entered).map(|length| keys[..length].to_vec()));
    }
}
