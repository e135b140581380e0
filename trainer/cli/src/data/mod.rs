//! Data sets, transforms, loaders and evaluators as components.
//!
//! Building a component reads no data. A [`LoaderSpec`] is opened in two further steps,
//! [`LoaderSpec::read`] and [`Loader::new`], so that a recipe can be sized between them.

mod datasets;
mod division;
mod earlier_split;
mod loader;
mod paddle;
mod pools;
mod scored;
mod scorer;
mod spec;
mod split_record;
pub(crate) mod tables;
mod transforms;

pub use datasets::{Data, DatasetSpec};
pub(crate) use division::Division;
pub(crate) use earlier_split::EarlierSplit;
pub use loader::{Feed, Loader};
pub(crate) use paddle::READER_BLOCKS;
pub(crate) use pools::{Pools, Source, identity};
use railkit_registry::Registry;
pub(crate) use scored::{Sources, SplitChoice};
pub(crate) use scorer::results_file;
pub use scorer::{Scorer, Scores};
pub(crate) use spec::Files;
pub use spec::LoaderSpec;
pub(crate) use split_record::{SPLIT_RECORD, SplitRecord};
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
