use fancy_regex::Regex;

use crate::Error;

/// A regular expression that is searched anywhere in a name, as by Python's `re.search`.
pub(crate) struct Pattern(Regex);

impl Pattern {
    pub(crate) fn new(text: &str) -> Result<Self, Error> {
        Regex::new(text).map(Self).map_err(|cause| failure(text, &cause))
    }

    pub(crate) fn matches(&self, name: &str) -> Result<bool, Error> {
        self.0.is_match(name).map_err(|cause| failure(self.0.as_str(), &cause))
    }

    /// If the name matches, those of the captured groups that are numbers.
    pub(crate) fn numbers(&self, name: &str) -> Result<Option<Vec<u64>>, Error> {
        let captures = self.0.captures(name).map_err(|cause| failure(self.0.as_str(), &cause))?;
        Ok(captures.map(|captures| {
            captures
                .iter()
                .skip(1)
                .flatten()
                .filter_map(|group| group.as_str().parse().ok())
                .collect()
        }))
    }
}

fn failure(pattern: &str, cause: &fancy_regex::Error) -> Error {
    Error::Pattern { pattern: pattern.to_owned(), cause: cause.to_string() }
}

/// `(?=.*norm|bn)` finds `bn` only at the start of a name. Returns the pattern with each such
/// look-ahead written as `(?=.*(?:norm|bn))`, if it has any.
pub(crate) fn with_grouped_alternatives(pattern: &str) -> Option<String> {
    let ungrouped = Regex::new(r"\((\?[=!])\.\*(\w+(?:\|\w+)+)\)").ok()?;
    let grouped = ungrouped.try_replacen(pattern, 0, "(${1}.*(?:${2}))").ok()?;
    (grouped != pattern).then(|| grouped.into_owned())
}
