//! The way from the root of a config to one value.

use std::fmt;

use crate::printable::is_control;

/// Keys and list indices, from the root down.
///
/// As text it is `a.b.0.c` or `a.b[0].c`. A key that holds a dot goes in brackets: `a[b.c]`.
/// The empty text names the root.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct KeyPath(pub(crate) Vec<String>);

impl KeyPath {
    /// The keys in order; a list index is its digits.
    pub fn keys(&self) -> &[String] {
        &self.0
    }

    pub(crate) fn child(&self, key: impl ToString) -> Self {
        self.0.iter().cloned().chain([key.to_string()]).collect()
    }
}

impl From<&str> for KeyPath {
    fn from(text: &str) -> Self {
        let mut keys = Vec::new();
        let mut rest = text;
        let brackets_end = text.rfind(']').map_or(text.len(), |at| text.len() - at);
        while !rest.is_empty() {
            let may_close = rest.len() > brackets_end;
            let bracketed = rest.strip_prefix('[').filter(|_| may_close);
            let (key, after) = match bracketed.and_then(|inner| inner.split_once(']')) {
                Some((key, after)) => (key.trim_matches(['"', '\'']), after),
                None => {
                    let ends_key = |&(at, c): &(usize, char)| c == '.' || (c == '[' && at > 0);
                    let end = rest.char_indices().find(ends_key);
                    rest.split_at(end.map_or(rest.len(), |(at, _)| at))
                }
            };
            keys.push(key.to_owned());
            if after == "." {
                keys.push(String::new());
            }
            rest = after.strip_prefix('.').unwrap_or(after);
        }
        Self(keys)
    }
}

impl From<&String> for KeyPath {
    fn from(text: &String) -> Self {
        text.as_str().into()
    }
}

impl From<&KeyPath> for KeyPath {
    fn from(path: &KeyPath) -> Self {
        path.clone()
    }
}

impl<K: ToString> FromIterator<K> for KeyPath {
    fn from_iter<I: IntoIterator<Item = K>>(keys: I) -> Self {
        Self(keys.into_iter().map(|key| key.to_string()).collect())
    }
}

impl fmt::Display for KeyPath {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        for (position, key) in self.0.iter().enumerate() {
            if key.contains(is_control) {
                write!(f, "[{key:?}]")?;
            } else if key.is_empty() || key.contains(['.', '[']) {
                write!(f, "[{key}]")?;
            } else {
                write!(f, "{}{key}", if position == 0 { "" } else { "." })?;
            }
        }
        Ok(())
    }
}
