//! The binary, run as a user runs it.

mod binary;
mod ckpt;
mod config;
mod console;
mod data;
mod eval;
mod export;
mod groups;
mod hub;
mod launch;
mod predict;
mod predict_labels;
mod predict_output;
mod report;
mod resume;
mod shell;
mod stored_run;
mod train;
mod tuning;
