//! Data sets, transforms and loaders. Building one of them reads no data.

mod data_loader;
mod datasets;
mod loaders;
mod paddle;
mod transforms;

pub use datasets::{DatasetPart, DatasetSpec};
pub use loaders::{Files, LoaderSpec, evaluation_transforms};
pub use paddle::READER_BLOCKS;
use railkit_registry::{Error, Registry};
pub use transforms::add_transform;

pub(crate) fn register(registry: &mut Registry) -> Result<(), Error> {
    transforms::register(registry)?;
    datasets::register(registry)?;
    data_loader::register(registry)?;
    paddle::register(registry)
}
