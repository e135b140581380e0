//! A quick look at a file's top-level keys.

use std::collections::HashMap;

use granit_parser::{Event, Parser};

use crate::limits;

/// What shows a file's dialect. It is gathered without reading any scalar, because what a scalar
/// means depends on the dialect.
#[derive(Default)]
pub(crate) struct TopLevel {
    /// Those of the sought keys that stand at the top, with what they hold.
    found: HashMap<&'static str, NodeKind>,
    pub has_tags: bool,
    /// Whether a text calls a resolver that only Hydra has.
    pub calls_hydra: bool,
}

#[derive(Clone, Copy, PartialEq)]
enum NodeKind {
    List,
    Map,
    Scalar,
}

impl TopLevel {
    /// Looks for the `sought` top-level keys. Bad YAML ends the search; parsing reports it.
    pub fn new(text: &str, sought: &[&'static str]) -> Self {
        let mut top_level = Self::default();
        let (mut depth, mut key) = (0_usize, None);
        let events = Parser::new_from_str(text).map_while(|event| event.ok());
        for (event, _) in events.take(2 * limits::VALUES) {
            top_level.has_tags |= event.tag().is_some_and(|tag| tag.handle() == "!");
            top_level.calls_hydra |= (event.scalar())
                .is_some_and(|(text, _)| text.contains("${now:") || text.contains("${hydra:"));
            let holds = match event {
                Event::SequenceStart { .. } => NodeKind::List,
                Event::MappingStart { .. } => NodeKind::Map,
                Event::SequenceEnd { .. } | Event::MappingEnd { .. } => {
                    depth = depth.saturating_sub(1);
                    continue;
                }
                _ if event.is_node() => NodeKind::Scalar,
                _ => continue,
            };
            if depth == 1 {
                match key.take() {
                    Some(name) => top_level.found.extend(Option::map(name, |name| (name, holds))),
                    None => {
                        let text = event.scalar().map(|(text, _)| text);
                        key = Some(sought.iter().copied().find(|&name| Some(name) == text));
                    }
                }
            }
            depth += usize::from(holds != NodeKind::Scalar);
        }
        top_level
    }

    pub fn has(&self, key: &str) -> bool {
        self.found.contains_key(key)
    }

    pub fn has_list(&self, key: &str) -> bool {
        self.found.get(key) == Some(&NodeKind::List)
    }

    pub fn has_map(&self, key: &str) -> bool {
        self.found.get(key) == Some(&NodeKind::Map)
    }
}
