//! `railkit predict`.
