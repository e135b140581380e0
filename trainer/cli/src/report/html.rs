//! Small pieces of HTML.

use std::fmt::{self, Display, Write};

/// Shows a user's text as text, in an element or a quoted attribute.
pub(super) struct Text<'a>(pub &'a str);

impl Display for Text<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&html_escape::encode_quoted_attribute(self.0))
    }
}

/// A score between 0 and 1. COCO gives -1 where there is nothing to find.
pub(super) struct Score(pub f64);

impl Display for Score {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if self.0 == -1.0 || self.0.is_nan() {
            f.write_str("&ndash;")
        } else {
            write!(f, "{:.3}", self.0)
        }
    }
}

/// A row of named scores.
pub(super) fn figures<'a>(
    page: &mut String,
    figures: impl Iterator<Item = (&'a str, f64)>,
) -> fmt::Result {
    page.push_str("<dl>");
    for (name, value) in figures {
        write!(page, "<div><dt>{}<dd>{}</div>", Text(name), Score(value))?;
    }
    writeln!(page, "</dl>")
}

/// A table cell with a score and its bar.
pub(super) fn bar(score: f64) -> String {
    format!("<td class=bar style=\"--share:{:.1}%\">{}", 100.0 * score.max(0.0), Score(score))
}
