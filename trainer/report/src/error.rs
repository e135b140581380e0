//! Why a page cannot be made.

use std::path::PathBuf;

/// Why a page cannot be made.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// The predictions were made on another data set.
    #[error("{} has {images} images, but the predictions are for {predicted}", dataset.display())]
    OtherImages {
        /// Where the labels came from.
        dataset: PathBuf,
        /// The number of its images.
        images: usize,
        /// The number of images in the predictions.
        predicted: usize,
    },
    /// The predictions were made on as many images, but with other classes or boxes.
    #[error("the predictions were scored on other labels than those of {}", .0.display())]
    OtherLabels(PathBuf),
    /// A value could not be written as text.
    #[error("cannot fill in the page's template")]
    Template(#[from] std::fmt::Error),
}
