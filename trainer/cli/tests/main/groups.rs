//! `railkit groups`.
