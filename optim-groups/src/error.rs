/// Why parameters could not be grouped, or a schedule is meaningless.
#[derive(Clone, Debug, PartialEq, thiserror::Error)]
#[non_exhaustive]
#[allow(missing_docs, reason = "each message explains its fields")]
pub enum Error {
    #[error("cannot use the pattern `{pattern}`: {cause}")]
    Pattern { pattern: String, cause: String },
    #[error(
        "parameter {parameter:?} matches both `{first}` and `{second}` ({count} parameters are \
         claimed twice); make the patterns exclusive, or let the first match win"
    )]
    Overlap { parameter: String, first: String, second: String, count: usize },
    #[error("two groups are named {name:?}")]
    DuplicateName { name: String },
    #[error("{setting} is {value}, but must be {expected}")]
    Value { setting: String, value: f64, expected: &'static str },
}

/// What a number must be.
#[derive(Clone, Copy)]
pub(crate) enum Bound {
    NotNegative,
    Positive,
    BelowOne,
    Share,
}

impl Bound {
    pub(crate) fn check(self, setting: &str, value: f64) -> Result<(), Error> {
        let (holds, expected) = match self {
            Self::NotNegative => (value >= 0.0, "finite and not negative"),
            Self::Positive => (value > 0.0, "finite and above 0"),
            Self::Share => ((0.0..=1.0).contains(&value), "from 0 to 1"),
            Self::BelowOne => ((0.0..1.0).contains(&value), "at least 0 and below 1"),
        };
        if holds && value.is_finite() {
            return Ok(());
        }
        Err(Error::Value { setting: setting.to_owned(), value, expected })
    }
}
