//! `railkit ckpt`.
