//! A run's parts before it starts.

use serde_json::Value;

use super::Split;
use crate::{Hook, Metadata, RunFolder, Settings};

/// What [`Trainer`](crate::Trainer)'s methods have gathered.
pub(crate) struct Setup<'a, T: ?Sized> {
    pub settings: Settings,
    pub folder: RunFolder,
    pub splits: Vec<Split<'a, T>>,
    pub hooks: Vec<Box<dyn Hook + 'a>>,
    pub config: Option<Value>,
    pub metadata: Metadata,
}
