//! Finding the node that a `${key}` names, through any references on the way.

use super::grammar::{self, Piece};
use super::{ExpressionSite, NodeIndices, Resolution};
use crate::error::{Error, Report, Result};
use crate::key_path::KeyPath;
use crate::tree::{Node, Role, Value};

pub(super) type Lookup<T> = std::result::Result<T, MissingKey>;

/// A look-up that found nothing. `oc.select` passes over it, so the search for a similar key is
/// left until it becomes an error.
pub(super) struct MissingKey {
    report: Report,
    key_and_parent: Option<(String, Box<Node>)>,
}

impl From<MissingKey> for Error {
    fn from(MissingKey { report, key_and_parent }: MissingKey) -> Self {
        Self::Interpolation(match key_and_parent {
            Some((key, parent)) => report.suggest(&key, parent.keys()),
            None => report,
        })
    }
}

pub(super) enum LookupValue<'a> {
    Written(NodeIndices, &'a Node),
    Computed(Node),
}

impl ExpressionSite<'_> {
    fn absent(self, message: String) -> MissingKey {
        MissingKey { report: self.report(message), key_and_parent: None }
    }
}

impl<'a> Resolution<'a> {
    pub(super) fn require(&mut self, key: &str, site: ExpressionSite) -> Result<Node> {
        self.select(key, site)?.map_err(Error::from)
    }

    pub(super) fn select(&mut self, key: &str, site: ExpressionSite) -> Result<Lookup<Node>> {
        let node = match self.locate(key, site)? {
            Ok(LookupValue::Written(place, node)) => {
                self.selected.insert(place.clone());
                self.resolve(&place, node)?
            }
            Ok(LookupValue::Computed(node)) => node,
            Err(absent) => return Ok(Err(absent)),
        };
        if node.has_role(Role::Missing) {
            return Ok(Err(site.absent(format!("`{key}` is `???` and must be given a value"))));
        }
        Ok(Ok(node))
    }

    /// Each leading dot of `key` goes one level up from the template; none starts at the root.
    fn locate(&mut self, key: &str, site: ExpressionSite) -> Result<Lookup<LookupValue<'a>>> {
        let relative = key.trim_start_matches('.');
        let start = match key.len() - relative.len() {
            0 => Some(0),
            dots => site.place.len().checked_sub(dots),
        };
        match start {
            Some(start) => {
                self.walk(site.place[..start].to_vec(), &KeyPath::from(relative).0, site)
            }
            None => Ok(Err(site.absent(format!("`{key}` leads above the top of the config")))),
        }
    }

    pub(super) fn walk(
        &mut self,
        start: NodeIndices,
        keys: &[String],
        site: ExpressionSite,
    ) -> Result<Lookup<LookupValue<'a>>> {
        let node = start.iter().fold(self.root, |node, &at| node.child_at(at).unwrap_or(node));
        let mut found = LookupValue::Written(start, node);
        for key in keys {
            if let LookupValue::Written(place, node) = found {
                found = self.follow(place, node)?;
            }
            let parent = match &found {
                LookupValue::Written(_, node) => *node,
                LookupValue::Computed(node) => node,
            };
            let Some(position) = parent.position(key) else {
                let report = site.report(format!("there is no key `{}`", KeyPath::from_iter(keys)));
                let key_and_parent = Some((key.clone(), Box::new(parent.clone())));
                return Ok(Err(MissingKey { report, key_and_parent }));
            };
            found = match found {
                LookupValue::Written(mut place, node) => {
                    place.push(position);
                    LookupValue::Written(place, node.child_at(position).unwrap_or(node))
                }
                LookupValue::Computed(node) => {
                    LookupValue::Computed(node.child_at(position).unwrap_or(&node).clone())
                }
            };
        }
        Ok(Ok(found))
    }

    /// Steps through a template on the way to something inside it. A lone reference is followed
    /// without resolving its target, whose other entries may be waiting for this very look-up.
    pub(super) fn follow(&mut self, place: NodeIndices, node: &'a Node) -> Result<LookupValue<'a>> {
        let Value::Text(template, Role::Template) = &node.value else {
            return Ok(LookupValue::Written(place, node));
        };
        let site = ExpressionSite { place: &place, span: &node.span };
        self.budget.spend(template.len(), 0, site.span)?;
        let pieces = grammar::pieces(template).map_err(|why| site.fault(why))?;
        let [Piece::Reference(key)] = pieces.as_slice() else {
            return self.resolve(&place, node).map(LookupValue::Computed);
        };
        self.waiting_on(site, |this| {
            let key = this.text(key, site)?;
            match this.locate(&key, site)?? {
                LookupValue::Written(place, target) => this.follow(place, target),
                computed => Ok(computed),
            }
        })
    }
}
