//! The engine through its public interface.

mod definitions;
mod fusion;
mod gradients;
mod memory;
mod probe;
mod training;
