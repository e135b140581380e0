#![doc = include_str!("../README.md")]
#![cfg_attr(docsrs, feature(doc_cfg))]

mod call;
mod component;
mod error;
mod inject;
mod registry;
mod resolve;
mod schema;
mod scope;
mod settings;
mod shape;
mod target;

pub use call::{Arguments, Call, Context};
pub use component::{Component, Registration, Setting};
pub use error::{BoxError, Error, Problem, closest};
pub use inject::Inject;
pub use registry::Registry;
pub use resolve::Precedence;
pub use scope::{Plan, Scope};
pub use target::Target;
