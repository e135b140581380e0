//! The settings of a load, and the order of its steps.

use std::path::Path;
use std::sync::Arc;

use serde_json::Value as Json;

use crate::composition::{Composition, Defaults};
use crate::config::Config;
use crate::dialect::Dialect;
use crate::error::{Error, Report, Result};
use crate::files::{self, Embedded, Files};
use crate::interpolation::Resolvers;
use crate::overrides;
use crate::source::Source;
use crate::tree::Node;
use crate::validator::Validator;

/// Loads configs: files first, then overrides, then interpolation and validation.
#[derive(Clone, Debug, Default)]
pub struct Loader {
    dialect: Option<Dialect>,
    overrides: Vec<String>,
    embedded: Embedded,
    defaults: Option<Arc<Defaults>>,
    tags: Vec<String>,
    resolvers: Arc<Resolvers>,
    validator: Option<Validator>,
    skips_validation: bool,
}

impl Loader {
    /// A loader that reads from disk and lets the entry's own keys decide the dialect.
    pub fn new() -> Self {
        Self::default()
    }

    /// Fixes the dialect.
    #[must_use]
    pub fn dialect(mut self, dialect: Dialect) -> Self {
        self.dialect = Some(dialect);
        self
    }

    /// Adds words of a command line: `key=value`, `key value`, `list.0=value`, `list+=item`,
    /// `key:=replacement`, `~key`, and Hydra's `+key=value`, `++key=value` and `group=option`.
    #[must_use]
    pub fn overrides(mut self, words: impl IntoIterator<Item: Into<String>>) -> Self {
        self.overrides.extend(words.into_iter().map(Into::into));
        self
    }

    /// Adds a file that lives in the program. It is loaded or included as `builtin:NAME`, and
    /// includes other embedded files by relative paths.
    #[must_use]
    pub fn embed(mut self, name: impl AsRef<Path>, text: impl Into<Arc<str>>) -> Self {
        self.embedded.insert(files::tidy(name.as_ref()), text.into());
        self
    }

    /// Gives LAVIS configs their default files, and the validator its choices.
    #[must_use]
    pub fn defaults(mut self, defaults: Defaults) -> Self {
        self.defaults = Some(Arc::new(defaults));
        self
    }

    /// Allows `!Name` for these names. The Paddle dialects know PaddleDetection's own already.
    #[must_use]
    pub fn tags(mut self, names: impl IntoIterator<Item: Into<String>>) -> Self {
        self.tags.extend(names.into_iter().map(Into::into));
        self
    }

    /// Makes `${name:a,b}` call `resolver` with its resolved arguments.
    #[must_use]
    pub fn resolver(
        mut self,
        name: &str,
        resolver: impl Fn(&[Json]) -> std::result::Result<Json, String> + Send + Sync + 'static,
    ) -> Self {
        Arc::make_mut(&mut self.resolvers).by_name.insert(name.to_owned(), Arc::new(resolver));
        self
    }

    /// Gives `${oc.env:...}` and `~/` these variables instead of those of the process.
    #[must_use]
    pub fn env(
        mut self,
        variables: impl IntoIterator<Item = (impl ToString, impl ToString)>,
    ) -> Self {
        let variables =
            variables.into_iter().map(|(name, value)| (name.to_string(), value.to_string()));
        Arc::make_mut(&mut self.resolvers).env = Some(variables.collect());
        self
    }

    /// Checks each loaded config with this validator. Without one, LAVIS configs get
    /// [`Validator::lavis_run`].
    #[must_use]
    pub fn validator(mut self, validator: Validator) -> Self {
        self.validator = Some(validator);
        self
    }

    /// Merges without validating. An override that has no effect is then a warning, not an error.
    #[must_use]
    pub fn skip_validation(mut self) -> Self {
        self.skips_validation = true;
        self
    }

    /// Loads an entry file with all that it brings in.
    ///
    /// Hydra configs come resolved. LAVIS and OmegaConf configs keep their `${...}` until they
    /// are read, as in Python.
    pub fn load(&self, path: impl AsRef<Path>) -> Result<Config> {
        self.load_layers([path])
    }

    /// Loads YAML text. Its includes are relative to the working folder or start with `builtin:`.
    pub fn load_str(&self, text: &str) -> Result<Config> {
        let path = Path::new("<text>");
        self.compose(&[path], |files, _| files.decode(path, text.as_bytes(), None))
    }

    /// Loads several entry files, each over those before it. The first decides the dialect.
    pub fn load_layers(&self, paths: impl IntoIterator<Item: AsRef<Path>>) -> Result<Config> {
        let paths: Vec<_> = paths.into_iter().collect();
        let paths: Vec<&Path> = paths.iter().map(AsRef::as_ref).collect();
        self.compose(&paths, |files, path| files.read(path, None))
    }

    fn compose(
        &self,
        paths: &[&Path],
        read: impl Fn(&mut Files, &Path) -> Result<Arc<Source>>,
    ) -> Result<Config> {
        // Windows sets only the second.
        let home = ["HOME", "USERPROFILE"].iter().find_map(|name| self.resolvers.variable(name));
        let mut files = Files::new(&self.embedded, home);
        let sources: Vec<_> =
            paths.iter().map(|path| read(&mut files, path)).collect::<Result<_>>()?;
        let first =
            sources.first().ok_or_else(|| Error::Read(Report::new(None, "no file was given")))?;
        let dialect = (self.dialect.or_else(|| Dialect::of_saved(&first.text)))
            .unwrap_or_else(|| Dialect::detect(&first.text));
        let mut composition = Composition {
            dialect,
            files,
            parser: dialect.parser(&self.tags),
            defaults: self.defaults.as_deref(),
            root: Node::empty_map(first.span(0..0)),
            overrides: overrides::read(&self.overrides, dialect)?,
            ineffective: Vec::new(),
            hydra_overrides: Vec::new(),
        };
        let mut resolvers = Arc::clone(&self.resolvers);
        if dialect == Dialect::Hydra {
            Arc::make_mut(&mut resolvers).hydra_start = Some(jiff::ZonedDateTime::now().datetime());
            composition.open_hydra_block(paths[0])?;
        }
        for (path, source) in paths.iter().zip(&sources) {
            composition.add(path, source)?;
        }
        composition.apply_overrides()?;
        if dialect == Dialect::Hydra {
            composition.close_hydra_block(&resolvers)?;
        }

        let Composition { root, parser, ineffective, .. } = composition;
        let warnings = parser.warnings;
        let mut config = Config { root, dialect, tags: self.tags.clone(), resolvers, warnings };
        if self.skips_validation {
            config.warnings.extend(ineffective);
        } else {
            overrides::refuse_ineffective(&ineffective)?;
            self.validate(&config)?;
        }
        Ok(config)
    }

    fn validate(&self, config: &Config) -> Result<()> {
        match &self.validator {
            Some(validator) => validator.check(config),
            // A config that was changed and saved may have lost the section.
            None if config.dialect == Dialect::Lavis && config.contains("run") => {
                let defaults = self.defaults.as_deref();
                defaults.map_or_else(Validator::lavis_run, Defaults::validator).check(config)
            }
            None => Ok(()),
        }
    }
}
