//! Keeping the secrets in URLs out of files and messages.

use std::borrow::Cow;
use std::sync::LazyLock;

use regex::{Captures, Regex};

/// Parts of the names under which S3, Azure, Google, GitLab and others put secrets in a query.
const SECRET_NAMES: [&str; 16] = [
    "auth", "code", "cred", "hmac", "jwt", "key", "login", "pass", "policy", "pw", "secret",
    "session", "sig", "token", "user", "x-amz-",
];
/// Names that say which file is meant, however long their value is.
const PLAIN_NAMES: [&str; 10] =
    ["file", "filename", "filepath", "id", "model", "name", "path", "ref", "revision", "versionid"];
/// Under any other name, a value of this length is taken for a token.
const TOKEN_LENGTH: usize = 16;

static URL: LazyLock<Regex> = LazyLock::new(|| {
    // A quote or a bracket may be part of a password; after that it ends the URL.
    let login = r#"[^\s/?#"]*@|[^\s/?#":@\[]*:[0-9]*[^\s/?#"0-9][^\s"]*@"#;
    let (place, query) = (r#"[^\s\p{Cc}?#"'`<>,]*"#, r#"[?#][^\s\p{Cc}"'`<>]*"#);
    Regex::new(&format!("://(?:{login})?({place})({query})?")).expect("the pattern is valid")
});

/// `text` without the user names, passwords, tokens and signatures of the URLs in it.
///
/// ```
/// let text = "cannot reach https://ann:secret@example.org/w.pt?dl=1&token=abc: timed out";
/// let shown = "cannot reach https://example.org/w.pt?dl=1: timed out";
/// assert_eq!(railkit_hub::text::without_credentials(text), shown);
/// ```
pub fn without_credentials(text: &str) -> Cow<'_, str> {
    let cleaned = URL.replace_all(text, |url: &Captures| {
        let rest = url.get(2).map_or("", |rest| rest.as_str());
        // The punctuation of the sentence around the URL stays.
        let (rest, after) = rest.split_at(rest.trim_end_matches([':', ',', ';', '.', ')']).len());
        let (query, fragment) = rest.split_at(rest.find('#').unwrap_or(rest.len()));
        format!("://{}{}{}{after}", &url[1], without_secrets(query), without_secrets(fragment))
    });
    if cleaned == text { Cow::Borrowed(text) } else { cleaned }
}

/// Of a query or a fragment, with its leading `?` or `#`.
fn without_secrets(part: &str) -> String {
    let Some((mark, pairs)) = part.split_at_checked(1) else { return String::new() };
    let kept: Vec<_> = pairs.split('&').filter(|pair| !is_secret(pair)).collect();
    if kept.is_empty() { String::new() } else { format!("{mark}{}", kept.join("&")) }
}

fn is_secret(pair: &str) -> bool {
    let (name, value) = pair.split_once('=').unwrap_or(("", pair));
    let name = name.to_lowercase();
    let is_plain = PLAIN_NAMES.contains(&&*name) && !value.contains("://");
    SECRET_NAMES.iter().any(|secret| name.contains(secret))
        || (value.len() >= TOKEN_LENGTH && !is_plain)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn secrets_go_and_the_rest_of_the_text_stays() {
        for (text, shown) in [
            ("http://ann:pw@h:80/w.pt", "http://h:80/w.pt"),
            ("`https://ghp_x@h/w` and 'ftp://a:b@c'", "`https://h/w` and 'ftp://c'"),
            ("http://ann:p@s's@h/w@2", "http://h/w@2"),
            ("http://ann:pa/ss#1@h/w", "http://h/w"),
            (r#"["http://a:b@h","x@y"]"#, r#"["http://h","x@y"]"#),
            ("http://a:b@h/1,http://c:d@h/2", "http://h/1,http://h/2"),
            ("(https://h/w?X-Amz-Signature=1&X-Amz-Credential=2).", "(https://h/w)."),
            ("https://h/w?sv=2024&sig=a%2B#access_token=1", "https://h/w?sv=2024"),
            ("https://h/w?t=0123456789abcdef&dl=1", "https://h/w?dl=1"),
        ] {
            assert_eq!(without_credentials(text), shown);
        }
        for text in ["ann@h", "http://h:80/a@b?id=0123456789abcdef", "is it http://[::1]:80/a@b?"] {
            assert!(matches!(without_credentials(text), Cow::Borrowed(_)), "{text}");
        }
    }
}
