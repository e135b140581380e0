//! The registry through its public interface.

mod building;
mod mistakes;
mod zoo;
