//! `railkit config`.
