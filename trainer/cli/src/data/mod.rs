//! Opening the loaders of a config, and scoring a model on them.
//!
//! Building a component reads no data. A [`LoaderSpec`] is opened in two further steps,
//! [`read`] and [`Loader::new`], so that a recipe can be sized between them.

mod class_balance;
mod division;
mod earlier_split;
mod labels;
mod loader;
pub(crate) mod metrics;
mod pools;
mod scored;
mod scorer;
mod split_record;
pub(crate) mod tables;

pub(crate) use class_balance::logit_offsets;
pub(crate) use division::Division;
pub use division::read;
pub(crate) use earlier_split::EarlierSplit;
pub use labels::Data;
pub use loader::{Loader, LoaderOptions};
pub(crate) use pools::{Pools, Source, identity};
pub(crate) use railkit_components::data::Files;
pub use railkit_components::data::{DatasetSpec, LoaderSpec, add_transform};
pub(crate) use scored::{Sources, SplitChoice};
pub(crate) use scorer::{ImageScores, Scorer, Scores, results_file};
pub(crate) use split_record::{SPLIT_RECORD, SplitRecord};
