//! The loop, driven through its public interface with a toy model.

mod best;
mod folders;
mod importing;
mod killing;
mod one_cycle;
mod ranks;
mod resuming;
mod stages;
mod tensorboard;
mod threads;
mod toy;
mod training;
mod watching;
