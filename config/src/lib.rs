#![doc = include_str!("../README.md")]
#![cfg_attr(docsrs, feature(doc_cfg))]

mod composition;
mod config;
mod deserialize;
mod dialect;
mod diff;
mod environment;
mod error;
mod explain;
mod files;
mod interpolation;
mod json;
mod key_path;
pub mod limits;
mod loader;
mod merge;
mod overrides;
mod printable;
mod source;
mod tree;
mod validator;
mod yaml;

pub use composition::Defaults;
pub use config::Config;
pub use dialect::Dialect;
pub use diff::Change;
pub use error::{Error, Report};
pub use explain::{Assignment, Explanation};
pub use key_path::KeyPath;
pub use loader::Loader;
pub use source::Location;
pub use validator::{Kind, Validator};
