//! The formats of labels. Each reads its own files out of a folder's listing.

mod agreement;
mod class_folders;
mod class_tables;
mod class_tree;
pub(crate) mod coco;
mod coco_files;
mod cvat;
mod data_yaml;
mod labelled;
mod labelme;
mod multi_image;
mod parsed_folder;
mod sidecars;
mod table;
mod voc;
mod yolo;
mod yolo_folder;
mod yolo_settings;

pub(super) use agreement::ImageLabels;
pub use class_folders::ClassFolders;
pub use coco::Coco;
pub(super) use parsed_folder::{JoinedSplit, ParsedFolder, is_labelled};
use parsed_folder::{Part, disagreement};
pub use voc::Voc;
pub use yolo::Yolo;

use super::LabelFormat;
use super::scan::{FileKind, Listing};
use crate::Result;

/// What `format` makes of a folder. `is_forced` says that the user named it.
pub(super) fn read(
    listing: &Listing,
    format: LabelFormat,
    is_forced: bool,
) -> Result<ParsedFolder> {
    match format {
        LabelFormat::Coco => coco_files::read(listing),
        LabelFormat::Yolo => yolo_folder::read(listing),
        LabelFormat::Voc => sidecars::read(listing, &voc::FORMAT),
        LabelFormat::LabelMe => sidecars::read(listing, &labelme::FORMAT),
        LabelFormat::Cvat => multi_image::read_tables(listing, format, FileKind::Cvat, cvat::parse),
        LabelFormat::Csv => {
            multi_image::read_tables(listing, format, FileKind::Table, table::parse)
        }
        LabelFormat::Classes => class_tree::read(listing, is_forced),
    }
}
