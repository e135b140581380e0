//! Backbones, heads, losses and post-processing for railkit.
