//! Errors, and their display beside the line that caused them.

use std::fmt;
use std::path::PathBuf;

use annotate_snippets::{AnnotationKind, Level, Renderer, Snippet};

use crate::printable::{name_of, printable};
use crate::source::{Location, Span};

pub(crate) type Result<T> = std::result::Result<T, Error>;

/// Why a config could not be loaded, read or saved.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// A file is missing, unreadable or not UTF-8.
    #[error("{0}")]
    Read(Report),
    /// A file is not well-formed YAML, or does not hold a map.
    #[error("{0}")]
    Syntax(Report),
    /// A map repeats a key, in a dialect that forbids it.
    #[error("{0}")]
    DuplicateKey(Report),
    /// A `!Tag` is unknown or misplaced.
    #[error("{0}")]
    Tag(Report),
    /// An include, a `defaults` entry or a choice of default file is wrong.
    #[error("{0}")]
    Include(Report),
    /// Files include each other.
    #[error("{0}")]
    Cycle(Report),
    /// A list meets a map, in a dialect that forbids it.
    #[error("{0}")]
    Merge(Report),
    /// An override is malformed or does not fit the config.
    #[error("{0}")]
    Override(Report),
    /// A `${...}` cannot be resolved.
    #[error("{0}")]
    Interpolation(Report),
    /// A key is absent, or its value does not fit the type that was asked for.
    #[error("{0}")]
    Value(Report),
    /// The input is past one of the [`limits`](crate::limits).
    #[error("{0}")]
    Limit(Report),
    /// A [`Validator`](crate::Validator) found these faults.
    #[error("{}", .0.iter().map(Report::to_string).collect::<Vec<_>>().join("\n\n"))]
    Invalid(Vec<Report>),
    /// The config could not be saved.
    #[error("cannot write {}", printable(&name_of(path)))]
    Write {
        /// The file.
        path: PathBuf,
        /// The cause.
        source: std::io::Error,
    },
}

/// A message about a place in a config. It prints with the line in question, and without a
/// leading `error:` or `warning:`.
#[derive(Clone, Debug)]
pub struct Report(Box<ReportDetails>);

#[derive(Clone, Debug)]
struct ReportDetails {
    message: String,
    hint: Option<String>,
    span: Option<Span>,
    key: Option<Span>,
}

impl Report {
    pub(crate) fn new(span: Option<&Span>, message: impl Into<String>) -> Self {
        Self(Box::new(ReportDetails {
            message: message.into(),
            hint: None,
            span: span.cloned(),
            key: None,
        }))
    }

    pub(crate) fn at(span: &Span, message: impl Into<String>) -> Self {
        Self::new(Some(span), message)
    }

    pub(crate) fn with_key(mut self, key: Option<&Span>) -> Self {
        self.0.key = key.cloned();
        self
    }

    /// Points at the key instead of its value.
    #[must_use]
    pub fn at_key(mut self) -> Self {
        self.0.span = self.0.key.take().or(self.0.span.take());
        self
    }

    /// Writes advice beside the marked text.
    #[must_use]
    pub fn hint(mut self, hint: impl Into<String>) -> Self {
        self.0.hint = Some(hint.into());
        self
    }

    /// Hints at the name that `wrong` resembles, or else at all of a few names.
    pub(crate) fn suggest<'a>(self, wrong: &str, names: impl IntoIterator<Item = &'a str>) -> Self {
        const MOST_LISTED: usize = 16;
        let names: Vec<&str> = names.into_iter().collect();
        let listed = match names.len() {
            1..=MOST_LISTED => self.hint(format!("expected one of: {}", names.join(", "))),
            _ => self,
        };
        listed.suggest_close(wrong, names)
    }

    /// Hints at the name that `wrong` resembles, if there is one.
    pub(crate) fn suggest_close<'a>(
        self,
        wrong: &str,
        names: impl IntoIterator<Item = &'a str>,
    ) -> Self {
        const LONGEST_NAME: usize = 200;
        let lower = wrong.to_lowercase();
        let closest = names
            .into_iter()
            .filter(|&name| name != wrong && name.len().max(wrong.len()) <= LONGEST_NAME)
            .map(|name| (strsim::osa_distance(&lower, &name.to_lowercase()), name))
            .min()
            .filter(|&(distance, _)| distance <= wrong.len().div_ceil(3));
        match closest {
            Some((_, name)) => self.hint(format!("did you mean `{name}`?")),
            None => self,
        }
    }

    /// The message alone.
    pub fn message(&self) -> &str {
        &self.0.message
    }

    /// The place that the message is about.
    pub fn location(&self) -> Option<Location> {
        self.0.span.as_ref().map(Span::location)
    }
}

impl fmt::Display for Report {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let ReportDetails { message, hint, span, .. } = &*self.0;
        let (message, hint) = (printable(message), hint.as_deref().map(printable));
        let title = Level::ERROR.no_name().primary_title(message);
        let group = match span {
            Some(span) => {
                let line = span.line();
                let mark = AnnotationKind::Primary.span(line.marked).label(hint.as_deref());
                let snippet = Snippet::source(line.text).line_start(line.number);
                title.element(snippet.path(printable(&span.source.name)).annotation(mark))
            }
            None => title.elements(hint.iter().map(|hint| Level::HELP.message(hint))),
        };
        f.write_str(&Renderer::plain().render(&[group]))
    }
}

impl std::error::Error for Report {}
