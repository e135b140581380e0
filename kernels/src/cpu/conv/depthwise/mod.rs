//! Depthwise convolution, with a vector of channels' taps in registers.
//!
//! It does so little arithmetic per pixel that copies to and from scratch memory would cost more.
//! So 3x3 layers, as models use them, slide along the maps' own rows; all others take [`any_window`].

mod any_window;
pub(super) mod backward;
pub(super) mod forward;
mod rows;

pub(super) use any_window::Depthwise;
