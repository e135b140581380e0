//! What can go wrong, and where in the tree.

use std::fmt;

/// The error that a constructor may return.
pub type BoxError = Box<dyn std::error::Error + Send + Sync>;

/// A failure to register or to build.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// Two components were given one name.
    #[error("a component named `{0}` is registered already")]
    Duplicate(String),
    /// The tree is no map with text keys.
    #[error("the config cannot be used: {0}")]
    Tree(String),
    /// The config has mistakes. All of them are listed.
    #[error("{}", .0.iter().map(Problem::to_string).collect::<Vec<_>>().join("\n"))]
    Config(Vec<Problem>),
    /// A constructor failed.
    #[error("cannot build {component} for `{}`", path.join("."))]
    Build {
        /// The component's registered name.
        component: String,
        /// The keys that lead to its block.
        path: Vec<String>,
        /// What the constructor said.
        source: BoxError,
    },
    /// A constructor asked for an object that the caller did not provide.
    #[error("the caller provided no `{0}`")]
    NotProvided(&'static str),
    /// An [`Inject`](crate::Inject) was built that did not come from this constructor's settings.
    #[error("only a component's own settings can be built through its context")]
    ForeignInjection,
    /// A component or a kept target is not of the type that was asked for.
    #[error("`{name}` is no `{expected}`")]
    WrongType {
        /// The component's name or the target's key.
        name: String,
        /// The type that was asked for.
        expected: &'static str,
    },
}

/// One mistake in a config.
#[derive(Debug, Clone, PartialEq, Eq)]
#[non_exhaustive]
pub struct Problem {
    /// The keys that lead from the root to the mistake; list positions are written as digits.
    pub path: Vec<String>,
    /// What is wrong.
    pub message: String,
    /// What to write instead, such as "did you mean `lr`?".
    pub suggestion: Option<String>,
}

impl Problem {
    /// A problem at `path`, for callers who report their own beside the registry's.
    pub fn new(path: &[impl AsRef<str>], message: impl Into<String>) -> Self {
        let path = path.iter().map(|key| key.as_ref().to_owned()).collect();
        Self { path, message: message.into(), suggestion: None }
    }

    pub(crate) fn without_path(message: String) -> Self {
        Self { path: Vec::new(), message, suggestion: None }
    }

    /// Suggests the choice closest to `word`, or else lists the choices if they are few.
    pub fn suggest<'a>(mut self, word: &str, choices: impl IntoIterator<Item = &'a str>) -> Self {
        let choices: Vec<_> = choices.into_iter().collect();
        self.suggestion = match closest(word, choices.iter().copied()) {
            Some(near) => Some(format!("did you mean `{near}`?")),
            None if (1..=12).contains(&choices.len()) => {
                Some(format!("expected one of: {}", choices.join(", ")))
            }
            None => None,
        };
        self
    }
}

impl fmt::Display for Problem {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if !self.path.is_empty() {
            write!(f, "{}: ", self.path.join("."))?;
        }
        f.write_str(&self.message)?;
        self.suggestion.iter().try_for_each(|suggestion| write!(f, " ({suggestion})"))
    }
}

/// The choice that `word` is most likely a misspelling of, ignoring letter case.
pub fn closest<'a>(word: &str, choices: impl IntoIterator<Item = &'a str>) -> Option<&'a str> {
    let word = word.to_lowercase();
    let allowed = (word.chars().count() / 3).clamp(1, 4);
    choices
        .into_iter()
        .filter(|choice| choice.len().abs_diff(word.len()) <= 4 * allowed)
        .map(|choice| (strsim::osa_distance(&word, &choice.to_lowercase()), choice))
        .filter(|(distance, _)| *distance <= allowed)
        .min_by_key(|(distance, _)| *distance)
        .map(|(_, choice)| choice)
}

pub(crate) fn child(path: &[String], key: impl ToString) -> Vec<String> {
    path.iter().cloned().chain([key.to_string()]).collect()
}
