//! A line of a Hydra `defaults` list, and the group and package that it stands for.

use crate::error::{Error, Report, Result};
use crate::interpolation::hydra::BLOCK;
use crate::source::{Source, Span};
use crate::tree::Node;

/// One line of a `defaults` list.
pub(super) struct Entry {
    /// A group such as `train/augmentation`, or, without `options`, a file.
    pub name: String,
    pub package: Option<String>,
    pub options: Option<Node>,
    pub is_optional: bool,
    pub is_override: bool,
    pub span: Span,
}

/// Where a file lies among the groups, and where its keys land.
#[derive(Clone, Default)]
pub(super) struct Position {
    pub group: Vec<String>,
    pub package: Vec<String>,
}

impl Entry {
    pub fn new(written: &str, options: Option<Node>, span: &Span) -> Self {
        let (keywords, name) = written.trim().rsplit_once(' ').unwrap_or(("", written.trim()));
        let has = |keyword| keywords.split(' ').any(|word| word == keyword);
        let (name, package) = name.split_once('@').map_or((name, None), |(a, b)| (a, Some(b)));
        Self {
            name: name.to_owned(),
            package: package.map(str::to_owned),
            options,
            is_optional: has("optional"),
            is_override: has("override"),
            span: span.clone(),
        }
    }

    pub fn is_self(&self) -> bool {
        self.name == "_self_"
    }
}

pub(super) fn entries(list: &Node) -> Result<Vec<Entry>> {
    let fault = |node: &Node| {
        Error::Include(node.report("`defaults` must list `group: option` pairs and file names"))
    };
    let entry =
        |item: &Node| match (item.as_text(), item.as_map().map(|map| (map.len(), map.first()))) {
            (Some(name), _) => Ok(Entry::new(name, None, &item.span)),
            (_, Some((1, Some((group, options))))) => {
                Ok(Entry::new(group, Some(options.clone()), &item.span))
            }
            _ => Err(fault(item)),
        };
    let items = list.as_list().ok_or_else(|| fault(list))?;
    let entries = items.iter().map(entry).collect::<Result<Vec<_>>>()?;
    if let Some(second) = entries.iter().filter(|entry| entry.is_self()).nth(1) {
        return Err(Error::Include(Report::at(&second.span, "`_self_` is listed twice")));
    }
    Ok(entries)
}

impl Position {
    /// The position of the files that `entry` names, in a list that stands at this position.
    pub fn of(&self, entry: &Entry) -> Self {
        let mut relative = parts(&entry.name, '/');
        if entry.options.is_none() {
            relative.pop();
        }
        let base = if entry.name.starts_with('/') { &[][..] } else { &self.group };
        let group = [base, &relative].concat();
        let package = match entry.package.as_deref() {
            None => [self.package.as_slice(), &relative].concat(),
            Some("_here_") => self.package.clone(),
            Some("_group_") => group.clone(),
            Some(written) => global(written)
                .unwrap_or_else(|| [self.package.clone(), parts(written, '.')].concat()),
        };
        Self { group, package }
    }

    /// How an override names this group.
    pub fn key(&self) -> String {
        let group = self.group.join("/");
        match self.package.as_slice() {
            package if package == self.group => group,
            [] => format!("{group}@_global_"),
            package => format!("{group}@{}", package.join(".")),
        }
    }
}

/// Whether the group is one of Hydra's own, such as `hydra/job_logging`.
pub(super) fn is_own_group(group: &[String]) -> bool {
    matches!(group, [first, _, ..] if first == BLOCK)
}

pub(super) fn parts(text: &str, separator: char) -> Vec<String> {
    text.split(separator).filter(|part| !part.is_empty()).map(str::to_owned).collect()
}

/// The package that follows `_global_`. Hydra skips the next character unread, which is why
/// nnDetection's `__global__` works.
fn global(package: &str) -> Option<Vec<String>> {
    let (_, after) = package.rsplit_once("_global_")?;
    Some(parts(after.get(1..).unwrap_or(""), '.'))
}

/// The package that a `# @package` comment at the top of a file names.
pub(super) fn header_package(source: &Source) -> Option<Vec<String>> {
    let lines = source.text.lines().map(str::trim).filter(|line| !line.is_empty());
    let mut comments = lines.map_while(|line| line.strip_prefix('#'));
    let package = comments.find_map(|comment| comment.trim().strip_prefix("@package"))?.trim();
    (package != "_group_").then(|| global(package).unwrap_or_else(|| parts(package, '.')))
}
