//! Builds typed components by name from any serde tree.
