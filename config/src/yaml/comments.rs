//! PyYAML takes `[1]#note` and `"a"#note` for comments. YAML 1.2, and so the parser, wants a space.

use granit_parser::{ErrorKind, Parser};

use crate::limits;

/// The text with a space before each such comment. Only the parser can tell one from a `#` inside
/// a value, so each costs a pass; when the passes add up to the largest config, the rest are errors.
pub(crate) fn separate_comments(mut text: String) -> String {
    let may_touch =
        |(at, _): (usize, &str)| text[..at].ends_with(['"', '\'', ']', '}', '[', '{', ',']);
    if !text.match_indices('#').any(may_touch) {
        return text;
    }
    for _ in 0..limits::FILE_BYTES / text.len() {
        let error = Parser::new_from_str(&text).find_map(Result::err);
        let error = error.filter(|error| matches!(error.kind(), ErrorKind::CommentNotSeparated));
        match error.and_then(|error| error.marker().byte_offset()) {
            Some(at) if text.as_bytes().get(at) == Some(&b'#') => text.insert(at, ' '),
            _ => break,
        }
    }
    text
}
