//! What passes between the stages that decode, compute and write.

use anyhow::Error;

use super::input::{Input, Picture};

/// They come in the order of the inputs.
pub(super) enum Message<'a, T> {
    Picture(Picture<'a>, T),
    /// A video has no more frames.
    VideoEnded,
    Failed(&'a Input, Error),
}
