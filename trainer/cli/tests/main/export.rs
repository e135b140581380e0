//! `railkit export`.
