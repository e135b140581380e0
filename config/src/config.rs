//! A loaded config: reading, changing, explaining and saving it.

use std::fs::{self, File};
use std::io::Write;
use std::path::Path;
use std::sync::Arc;

use serde::de::DeserializeOwned;
use serde_json::Value as Json;

use crate::dialect::Dialect;
use crate::diff::{self, Change};
use crate::error::{Error, Report, Result};
use crate::explain::{self, Explanation};
use crate::interpolation::{self, Resolvers};
use crate::json::{self, Form};
use crate::key_path::KeyPath;
use crate::source::{Location, Source};
use crate::tree::Node;
use crate::{deserialize, environment, limits, overrides, yaml};

/// The merged layers of a config. Clones are cheap.
///
/// Two configs are equal if they hold the same values, wherever those were written.
#[derive(Clone, Debug)]
pub struct Config {
    pub(crate) root: Node,
    pub(crate) dialect: Dialect,
    pub(crate) tags: Vec<String>,
    pub(crate) resolvers: Arc<Resolvers>,
    pub(crate) warnings: Vec<Report>,
}

impl PartialEq for Config {
    fn eq(&self, other: &Self) -> bool {
        self.root == other.root
    }
}

impl Config {
    /// The dialect that was chosen or detected.
    pub fn dialect(&self) -> Dialect {
        self.dialect
    }

    /// What loading passed over, such as the first of two equal keys. Show these to the user.
    pub fn warnings(&self) -> &[Report] {
        &self.warnings
    }

    /// Whether the key is there, even if it is null.
    pub fn contains(&self, key: impl Into<KeyPath>) -> bool {
        self.root.find(key.into().keys()).is_some()
    }

    /// Reads a value or a subtree as `T`, with its interpolations resolved. `""` is the whole.
    ///
    /// Text that spells a number, such as PyYAML's `1e-4`, fills a number. `!Tag` picks the
    /// variant of an enum. An absent key is `None` if `T` is an `Option`.
    pub fn get<T: DeserializeOwned>(&self, key: impl Into<KeyPath>) -> Result<T> {
        let path = key.into();
        match interpolation::resolve(&self.root, path.keys(), &self.resolvers)? {
            Some(node) => deserialize::deserialize(&node, &path),
            None => T::deserialize(Json::Null).map_err(|_| self.absent(&path)),
        }
    }

    /// The config with every `${...}` replaced by its value.
    pub fn resolved(&self) -> Result<Self> {
        Ok(Self { root: self.resolved_node(&KeyPath::default())?, ..self.clone() })
    }

    pub(crate) fn resolved_node(&self, path: &KeyPath) -> Result<Node> {
        let node = interpolation::resolve(&self.root, path.keys(), &self.resolvers)?;
        node.ok_or_else(|| self.absent(path))
    }

    fn absent(&self, path: &KeyPath) -> Error {
        let (parent, rest) = self.root.nearest(path.keys());
        let report = Report::new(parent.key.as_ref(), format!("there is no key `{path}`"));
        Error::Value(report.suggest(rest.first().map_or("", String::as_str), parent.keys()))
    }

    /// Replaces or adds a value. `origin` says who asked, such as `--epochs`.
    pub fn set(
        &mut self,
        key: impl Into<KeyPath>,
        value: impl Into<Json>,
        origin: &str,
    ) -> Result<()> {
        let (path, value) = (key.into(), value.into());
        let span = Source::word(origin, format!("{path}={value}")).whole();
        span.source.mark_as_newest_layer();
        self.put(&path, json::from_json(&value, &span))
    }

    /// As [`set`](Self::set), for a value that was made from the key `source` of the resolved config
    /// `from`. It counts as written where that was, and as from the environment if any of that is.
    pub fn set_from(
        &mut self,
        key: impl Into<KeyPath>,
        value: impl Into<Json>,
        from: &Self,
        source: impl Into<KeyPath>,
    ) -> Result<()> {
        let source = source.into();
        let (source, _) = from.root.nearest(source.keys());
        let mut node = json::from_json(&value.into(), &source.location().0);
        node.key.clone_from(&source.key);
        if environment::holds_any(source) {
            environment::mark(&mut node);
        }
        self.put(&key.into(), node)
    }

    fn put(&mut self, path: &KeyPath, node: Node) -> Result<()> {
        if path.keys().len() + node.depth() > limits::DEPTH {
            return Err(limits::too_deep(&node.span));
        }
        if path.keys().is_empty() && node.as_map().is_none() {
            return Err(Error::Override(node.report("the top of a config must be a map")));
        }
        interpolation::open_references_above(&mut self.root, path.keys());
        overrides::put(&mut self.root, path.keys(), node)
    }

    /// Removes a key or a list item, and says whether it was there.
    pub fn remove(&mut self, key: impl Into<KeyPath>) -> bool {
        overrides::remove(&mut self.root, key.into().keys()).is_some()
    }

    /// Applies more overrides, all or none. Unlike those of
    /// [`Loader::overrides`](crate::Loader::overrides), they choose no files.
    pub fn apply(&mut self, words: impl IntoIterator<Item: Into<String>>) -> Result<()> {
        let words: Vec<String> = words.into_iter().map(Into::into).collect();
        let (mut root, mut parser) = (self.root.clone(), self.dialect.parser(&self.tags));
        let mut ineffective = Vec::new();
        for change in overrides::read(&words, self.dialect)? {
            if let Some(report) = change.apply(&mut root, self.dialect, &mut parser)? {
                ineffective.push(report);
            }
        }
        overrides::refuse_ineffective(&ineffective)?;
        self.root = root;
        self.warnings.append(&mut parser.warnings);
        Ok(())
    }

    /// Where the value of a key was written.
    pub fn location(&self, key: impl Into<KeyPath>) -> Option<Location> {
        self.root.find(key.into().keys()).map(Node::location)
    }

    /// Whether `key` was set after `other`: by a later layer or override, or further down in the
    /// same file. A key that is absent is earlier than any that is there.
    pub fn is_later(&self, key: impl Into<KeyPath>, other: impl Into<KeyPath>) -> bool {
        let order = |path: KeyPath| self.root.find(path.keys()).map(Node::order);
        order(key.into()) > order(other.into())
    }

    /// The keys of a resolved config whose values came from `${oc.env:...}`, directly or through
    /// other values. A default that stood in for an unset variable is not among them.
    pub fn environment_keys(&self) -> Vec<KeyPath> {
        let mut keys = Vec::new();
        environment::keys(&self.root, KeyPath::default(), &mut keys);
        keys
    }

    /// The config with its [`environment_keys`](Self::environment_keys) unresolved again, to be shown.
    #[must_use]
    pub fn concealed(&self) -> Self {
        Self { root: environment::concealed(&self.root), ..self.clone() }
    }

    /// Turns a message about a key into one that shows its line. If the key is absent, the report
    /// points at the nearest block around it.
    pub fn report(&self, key: impl Into<KeyPath>, message: impl Into<String>) -> Report {
        let path = key.into();
        let (node, rest) = self.root.nearest(path.keys());
        match node.spelling_advice() {
            _ if rest.len() == path.keys().len() => Report::new(None, message),
            Some(advice) => node.report(message).hint(advice),
            None => node.report(message),
        }
    }

    /// What set a key, and what that overrode. A map is explained value by value. A value from the
    /// environment is [concealed](Self::concealed) unless `key` names it.
    pub fn explain(&self, key: impl Into<KeyPath>) -> Result<Vec<Explanation>> {
        let path = key.into();
        let node = self.root.find(path.keys()).ok_or_else(|| self.absent(&path))?;
        let root = if node.is_from_environment { self.root.clone() } else { self.concealed().root };
        let mut explanations = Vec::new();
        explain::explain(&root, path, &mut explanations);
        Ok(explanations)
    }

    /// What would have to change for this config to equal `other`. Values from the environment are
    /// compared, but shown [concealed](Self::concealed).
    pub fn diff(&self, other: &Self) -> Vec<Change> {
        diff::diff(&KeyPath::default(), Some(&self.root), Some(&other.root))
    }

    /// The tree as plain data. `!Tag` nodes are `{"!": "Tag", ...}`, or `{"!": "Tag", "!args":
    /// [...]}` for lists; dates, `inf` and `nan` are text.
    pub fn to_value(&self) -> Json {
        json::to_json(&self.root, Form::Plain)
    }

    /// As [`to_value`](Self::to_value), but what JSON lacks stays apart from text:
    /// `{"$float": "inf"}`, `{"$date": "2020-01-01"}`.
    pub fn to_exact_json(&self) -> Json {
        json::to_json(&self.root, Form::Exact)
    }

    /// One YAML file that loads back equal, wherever it is put. Its first line is a comment that
    /// names the dialect and stops includes from being read again.
    pub fn to_yaml(&self) -> String {
        self.dialect.saved_header() + &yaml::block(&self.root)
    }

    /// Writes [`to_yaml`](Self::to_yaml). If that fails, an older file stays whole.
    pub fn save(&self, path: impl AsRef<Path>) -> Result<()> {
        let path = path.as_ref();
        let partial = path.with_added_extension(format!("{}.partial", std::process::id()));
        let written = File::create(&partial).and_then(|mut file| {
            file.write_all(self.to_yaml().as_bytes())?;
            file.sync_all()?;
            fs::rename(&partial, path)
        });
        written.map_err(|source| {
            let _ = fs::remove_file(&partial);
            Error::Write { path: path.to_owned(), source }
        })
    }

    /// The resolved config for a log: the top-level values, then each top-level block and each of
    /// the `datasets` under a heading of its own. Values from the environment are
    /// [concealed](Self::concealed).
    pub fn to_sections(&self) -> Result<String> {
        let root = self.resolved()?.concealed().root;
        let mut loose = root.clone();
        if let Some(entries) = loose.as_map_mut() {
            entries.retain(|_, node| node.as_map().is_none());
        }
        let mut sections = Vec::new();
        if loose.keys().next().is_some() {
            sections.push(yaml::block(&loose));
        }
        let section = |keys: &[&str], node: &Node| {
            format!("===== {} =====\n{}", KeyPath::from_iter(keys), yaml::block(node))
        };
        for (key, node) in root.entries().filter(|(_, node)| node.as_map().is_some()) {
            if key == "datasets" && node.keys().next().is_some() {
                sections.extend(node.entries().map(|(name, set)| section(&[key, name], set)));
            } else {
                sections.push(section(&[key], node));
            }
        }
        Ok(sections.join("\n"))
    }
}
