#![doc = include_str!("../README.md")]

mod commands;
mod console;
pub mod data;
mod digest;
mod recipe;
mod run_summary;
mod runs;
mod training;

use std::process::ExitCode;

use railkit_components::weights;
pub use railkit_registry::Registry;
pub use {
    railkit_components as components, railkit_hub as hub, railkit_kernels as kernels,
    railkit_models as models, railkit_nn as nn, railkit_predict as predictor,
    railkit_registry as registry, railkit_trainer as trainer, railkit_vision as vision,
};

/// Runs the command line with the built-in components and those that `register` adds.
pub fn main(register: impl FnOnce(&mut Registry) -> anyhow::Result<()>) -> ExitCode {
    let command_line = commands::CommandLine::read();
    console::install();
    let outcome = components::builtin().map_err(anyhow::Error::from).and_then(|mut registry| {
        register(&mut registry)?;
        command_line.run(&registry)
    });
    match outcome {
        Ok(()) => ExitCode::SUCCESS,
        // What a shell reports for a program that SIGINT ends.
        Err(error) if error.is::<training::Interrupted>() => ExitCode::from(130),
        Err(error) => {
            console::error(&error);
            ExitCode::FAILURE
        }
    }
}
