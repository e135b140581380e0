//! Data sets, transforms, loaders and evaluators as components.
//!
//! Building a component reads no data. A [`LoaderSpec`] is opened in two further steps,
//! [`LoaderSpec::read`] and [`Loader::new`], so that a recipe can be sized between them.

mod datasets;
mod loader;
mod paddle;
mod scorer;
mod spec;
pub(crate) mod tables;
mod transforms;

pub use datasets::{Data, DatasetSpec};
pub use loader::{Feed, Loader};
pub(crate) use paddle::READER_BLOCKS;
use railkit_registry::Registry;
pub(crate) use scorer::Declared;
pub use scorer::Scorer;
pub use spec::LoaderSpec;
pub use transforms::add_transform;

/// Adds the data components.
pub fn register(registry: &mut Registry) -> anyhow::Result<()> {
    transforms::register(registry)?;
    datasets::register(registry)?;
    spec::register(registry)?;
    paddle::register(registry)?;
    scorer::register(registry)?;
    Ok(())
}
