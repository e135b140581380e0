//! The counts and failures of a call.

use serde::Serialize;

/// What has been done.
#[derive(Default, Serialize)]
pub(in super::super) struct Tally {
    /// The images that have their results.
    pub images: usize,
    /// The same for the frames of videos.
    pub frames: usize,
    /// The rows of the results.
    pub predictions: usize,
    /// The inputs that have no results, or not all.
    pub failed: Vec<Failure>,
    /// The pictures, videos and labels that could not be written.
    pub unsaved: usize,
}

#[derive(Serialize)]
pub(in super::super) struct Failure {
    pub file_name: String,
    pub error: String,
}
