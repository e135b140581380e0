//! `railkit data`.
