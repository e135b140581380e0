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
mod hub_layout;
mod launch;
mod predict;
mod predict_labels;
mod predict_output;
mod project;
mod report;
mod requests;
mod resume;
mod rtdetr;
mod rtdetr_dialects;
mod shell;
mod splits;
mod stored_run;
mod train;
mod tuning;
