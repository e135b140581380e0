//! The formats of labels. Each reads its own files out of a folder's listing.

mod class_folders;
mod class_tables;
mod class_tree;
mod coco_files;
mod cvat;
mod labelled;
mod labelme;
mod sidecars;
pub(super) mod table;
mod voc;
mod whole_files;
mod yolo;
mod yolo_folder;
mod yolo_settings;

pub use class_folders::ClassFolders;
pub use voc::Voc;
pub use yolo::Yolo;

use super::LabelFormat;
use super::layout::{FileKind, Listing, Reading};
use crate::Result;

/// What `format` makes of a folder. `is_forced` says that the user named it.
pub(super) fn read(listing: &Listing, format: LabelFormat, is_forced: bool) -> Result<Reading> {
    match format {
        LabelFormat::Coco => coco_files::read(listing),
        LabelFormat::Yolo => yolo_folder::read(listing),
        LabelFormat::Voc => sidecars::read(listing, &voc::FORMAT),
        LabelFormat::LabelMe => sidecars::read(listing, &labelme::FORMAT),
        LabelFormat::Cvat => whole_files::read_tables(listing, format, FileKind::Cvat, cvat::parse),
        LabelFormat::Csv => {
            whole_files::read_tables(listing, format, FileKind::Table, table::parse)
        }
        LabelFormat::Classes => class_tree::read(listing, is_forced),
    }
}
