//! The models through their public interface.

mod architectures;
mod set_criterion;
mod tasks;
mod voting;
