//! One pass over a data folder: its images, and each other file with the kind of labels that it holds.

mod copies;
mod file_kind;
mod index;
mod listing;
mod outputs;
pub(super) mod split_lists;
pub(super) mod table_dialect;

pub(super) use copies::{CopyFinder, in_copy, is_copy, original_folder};
pub(super) use file_kind::FileKind;
pub(super) use index::{FileQuery, Index, Location, NamedBy, is_derived, is_image_folder};
pub(super) use listing::{Listing, MAX_README_IMAGES, expects_no_labels};
pub(super) use outputs::data_images;
pub use outputs::{PREDICTIONS_COCO, PREDICTIONS_LEDGER};
