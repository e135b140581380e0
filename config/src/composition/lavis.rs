//! LAVIS: the entry's `run`, then its `model` and each of its `datasets` over their default files.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use indexmap::IndexMap;
use serde::Deserialize;

use super::Composition;
use crate::error::{Error, Report, Result};
use crate::files::{Embedded, Files};
use crate::source::Source;
use crate::tree::Node;
use crate::validator::Validator;
use crate::yaml;

const SECTIONS: [&str; 3] = ["run", "model", "datasets"];

/// Name, then type, then file.
type Table = IndexMap<String, IndexMap<String, PathBuf>>;

/// What LAVIS keeps in its registry: the default file of each model and data set, and the names
/// of the tasks and schedulers.
#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Defaults {
    library_root: PathBuf,
    models: Table,
    datasets: Table,
    tasks: Vec<String>,
    lr_schedulers: Vec<String>,
}

impl Defaults {
    /// Reads a JSON table. `models[arch][model_type]` and `datasets[name][type]` are files under
    /// `library_root`, which is relative to the table; `tasks` and `lr_schedulers` list names.
    pub fn read(path: impl AsRef<Path>) -> Result<Self> {
        let path = path.as_ref();
        let source = Files::new(&Embedded::new(), None).read(path, None)?;
        let mut table: Self = serde_json::from_str(&source.text).map_err(|error| {
            Error::Syntax(Report::new(
                None,
                format!("{} is no table of defaults: {error}", source.name),
            ))
        })?;
        table.library_root = path.with_file_name("").join(&table.library_root);
        Ok(table)
    }

    /// Names the default file of a model.
    #[must_use]
    pub fn model(mut self, arch: &str, model_type: &str, file: impl Into<PathBuf>) -> Self {
        self.models.entry(arch.to_owned()).or_default().insert(model_type.to_owned(), file.into());
        self
    }

    /// Names the default file of a data set. Configs that give no `type` get `default`.
    #[must_use]
    pub fn dataset(mut self, name: &str, kind: &str, file: impl Into<PathBuf>) -> Self {
        self.datasets.entry(name.to_owned()).or_default().insert(kind.to_owned(), file.into());
        self
    }

    pub(crate) fn validator(&self) -> Validator {
        Validator::lavis_run().choices("task", &self.tasks).choices("lr_sched", &self.lr_schedulers)
    }
}

impl Composition<'_> {
    pub(super) fn add_lavis(&mut self, source: &Arc<Source>) -> Result<()> {
        let entry = self.parse(source)?;
        let [run, model, datasets] = SECTIONS.map(|key| section(&entry, key));
        let (run, model, datasets) = (run?, model?, datasets?);
        for (key, node) in entry.entries() {
            if !SECTIONS.contains(&key) {
                let warning = node.report(format!("LAVIS drops the top-level key `{key}`"));
                self.parser.warnings.push(warning.at_key().suggest(key, SECTIONS));
            }
        }
        if self.defaults.is_none() {
            let message =
                "no table of defaults was given, so no model or data set defaults are merged";
            self.parser.warnings.push(Report::new(None, message));
        }

        // The options take part in choosing the default files. One that fails here may aim at a
        // key of those files; it is judged when it is applied to the whole.
        let mut chosen = entry.clone();
        for change in &self.overrides {
            let _ = change.apply(&mut chosen, self.dialect, &mut self.dialect.parser(&[]));
        }
        let block = |keys: &[&str]| chosen.find(keys).filter(|node| node.as_map().is_some());

        self.merge(run.clone().nested_under(&["run".to_owned()]))?;
        self.add_model_defaults(block(&["model"]).unwrap_or(model))?;
        self.merge(model.clone().nested_under(&["model".to_owned()]))?;
        for (name, written) in datasets.entries() {
            if written.as_map().is_none() {
                let report =
                    written.report(format!("the data set `{name}` must be a map")).at_key();
                return Err(Error::Include(
                    report.hint(format!("for its defaults, write `{name}: {{}}`")),
                ));
            }
            self.add_dataset_defaults(name, block(&["datasets", name]).unwrap_or(written))?;
            self.merge(written.clone().nested_under(&["datasets".to_owned(), name.to_owned()]))?;
        }
        for name in block(&["datasets"]).into_iter().flat_map(Node::keys) {
            if let (None, Some(added)) = (datasets.child(name), block(&["datasets", name])) {
                self.add_dataset_defaults(name, added)?;
            }
        }
        Ok(())
    }

    fn add_model_defaults(&mut self, model: &Node) -> Result<()> {
        let Some(defaults) = self.defaults else { return Ok(()) };
        let [arch, kind] = ["arch", "model_type"].map(|key| {
            let node = model.child(key).filter(|node| !node.is_null());
            node.ok_or_else(|| Error::Value(model.report(format!("`model` has no `{key}`"))))
        });
        let arch = arch?;
        let types = pick(&defaults.models, "model", &name_in(arch), arch)?;
        let kind = kind?;
        let file = pick(types, "model type", &name_in(kind), kind)?;
        self.add_default_file(&defaults.library_root.join(file), kind)
    }

    fn add_dataset_defaults(&mut self, name: &str, dataset: &Node) -> Result<()> {
        let Some(defaults) = self.defaults else { return Ok(()) };
        let types = pick(&defaults.datasets, "data set", name, dataset)?;
        let kind = dataset.child("type");
        let at = kind.unwrap_or(dataset);
        let file = pick(types, "data set type", &kind.map_or("default".into(), name_in), at)?;
        self.add_default_file(&defaults.library_root.join(file), at)
    }

    fn add_default_file(&mut self, path: &Path, chosen_by: &Node) -> Result<()> {
        let source = self.files.read(path, Some(&chosen_by.span))?;
        self.add_alone(&source)
    }
}

fn section<'a>(entry: &'a Node, key: &str) -> Result<&'a Node> {
    let report = match entry.child(key) {
        Some(node) if node.as_map().is_some() => return Ok(node),
        Some(node) => node.report(format!("`{key}` must be a map")),
        None => Report::new(None, format!("{} has no `{key}` section", entry.span.source.name)),
    };
    Err(Error::Value(report))
}

fn name_in(node: &Node) -> String {
    node.as_text().map_or_else(|| yaml::inline(node), str::to_owned)
}

fn pick<'t, T>(table: &'t IndexMap<String, T>, what: &str, name: &str, at: &Node) -> Result<&'t T> {
    table.get(name).ok_or_else(|| {
        let report = at.report(format!("unknown {what} `{name}`"));
        Error::Include(report.suggest(name, table.keys().map(String::as_str)))
    })
}
