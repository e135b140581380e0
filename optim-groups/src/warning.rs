use std::fmt;

/// A pattern that had no effect.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Warning {
    /// It matches no name.
    NoMatch {
        /// As it was written.
        pattern: String,
        /// A likely correction, which does match.
        meant: Option<String>,
    },
    /// All that it matches is frozen, or taken by earlier rules.
    NothingLeft {
        /// As it was written.
        pattern: String,
    },
}

impl fmt::Display for Warning {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::NoMatch { pattern, meant } => {
                write!(f, "the pattern `{pattern}` matches no parameter")?;
                meant.iter().try_for_each(|meant| {
                    write!(
                        f,
                        "; `.*` applies only to the first alternative, so did you mean `{meant}`?"
                    )
                })
            }
            Self::NothingLeft { pattern } => {
                write!(f, "all that `{pattern}` matches is frozen or in an earlier group")
            }
        }
    }
}
