//! What `--time` does to a run's config.

use super::Draft;
use super::shortcuts::stretch_stages;

impl Draft {
    /// Whether the command line says how long the run is.
    pub fn has_typed_length(&self) -> bool {
        let is_typed = |key: &str| self.location(key).is_some_and(|at| at.file().is_none());
        (is_typed("epochs") || is_typed("max_iters")) && self.get::<String>("epochs").is_err()
    }

    /// The same with its stages where they lie in a run of `epochs`.
    pub fn with_stages_for(&self, epochs: u64) -> anyhow::Result<Self> {
        let mut config = self.config.clone();
        stretch_stages(&mut config, epochs, "--time")?;
        Ok(Self { config })
    }

    /// The same for `max_iters` batches, or else for `epochs`.
    pub fn with_length(&self, epochs: u64, max_iters: Option<u64>) -> anyhow::Result<Self> {
        let mut config = self.config.clone();
        config.remove(if max_iters.is_some() { "epochs" } else { "max_iters" });
        let (key, length) = max_iters.map_or(("epochs", epochs), |count| ("max_iters", count));
        config.set(key, length, "--time")?;
        Ok(Self { config })
    }
}
