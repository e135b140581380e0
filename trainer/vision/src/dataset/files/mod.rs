//! Finding and reading the files that labels speak of, on whatever system they were written.

mod finder;
mod images;
mod names;
mod text;
mod walk;

pub(super) use finder::Finder;
pub(super) use images::{IMAGE_EXTENSIONS, images_among, undecodable};
pub use images::{image_files, is_image};
pub(super) use names::*;
pub use text::listed_paths;
pub(super) use text::*;
pub(super) use walk::{file_of, files_below, walk};
