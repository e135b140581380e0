#![doc = include_str!("../README.md")]

mod call;
mod component;
mod error;
mod inject;
mod registry;
mod resolve;
mod scope;
mod settings;
mod shape;

pub use call::{Arguments, Call, Context};
pub use component::{Component, Registration, Setting};
pub use error::{BoxError, Error, Problem, closest};
pub use inject::Inject;
pub use registry::Registry;
pub use resolve::{MAX_CALLS, MAX_DEPTH};
pub use scope::{Plan, Precedence, Scope, Target};
