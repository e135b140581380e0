//! The models through their public interface.

mod architectures;
mod tasks;
