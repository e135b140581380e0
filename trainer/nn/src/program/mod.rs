//! Kernel calls on values whose places in memory are fixed before anything runs.

mod arena;
mod carver;
mod formula;
mod frame;
pub(crate) mod host;
mod instructions;
mod lowering;
mod profile;
mod store;
mod value;

pub(crate) use self::formula::{Formula, MAX_TERMS};
pub(crate) use self::frame::{Frame, Machine};
pub(crate) use self::instructions::Program;
pub(crate) use self::lowering::{Lowered, Lowering, Maps};
pub(crate) use self::profile::Label;
pub use self::profile::{Profile, Timing};
pub use self::store::ParameterMut;
pub(crate) use self::store::Store;
pub use self::value::Precision;
pub(crate) use self::value::{Home, Value};
