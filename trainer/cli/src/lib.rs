#![doc = include_str!("../README.md")]

mod commands;
pub mod components;
mod console;
pub mod data;
mod digest;
pub mod hub;
pub mod predictor;
mod recipe;
mod report;
mod training;
mod weights;

use std::process::ExitCode;

use clap::Parser;
pub use railkit_registry::Registry;
pub use {
    railkit_kernels as kernels, railkit_models as models, railkit_nn as nn,
    railkit_registry as registry, railkit_trainer as trainer, railkit_vision as vision,
};

/// Runs the command line with the built-in components and those that `register` adds.
pub fn main(register: impl FnOnce(&mut Registry) -> anyhow::Result<()>) -> ExitCode {
    let command_line = commands::CommandLine::parse();
    console::install();
    let outcome = components::builtin().and_then(|mut registry| {
        register(&mut registry)?;
        command_line.run(&registry)
    });
    match outcome {
        Ok(()) => ExitCode::SUCCESS,
        // The reader has all that it wants, as in `railkit list components | head`.
        Err(error) if error.chain().any(is_closed_pipe) => ExitCode::SUCCESS,
        // What a shell reports for a program that SIGINT ends.
        Err(error) if error.is::<training::Interrupted>() => ExitCode::from(130),
        Err(error) => {
            console::error(&error);
            ExitCode::FAILURE
        }
    }
}

fn is_closed_pipe(cause: &(dyn std::error::Error + 'static)) -> bool {
    let io = cause.downcast_ref().map(std::io::Error::kind);
    let json = || cause.downcast_ref().and_then(serde_json::Error::io_error_kind);
    io.or_else(json) == Some(std::io::ErrorKind::BrokenPipe)
}
