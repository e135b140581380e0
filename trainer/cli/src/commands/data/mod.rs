//! `railkit data`: a look at a data set before any training is spent on it.

mod check;
mod preview;

use railkit_registry::Registry;

#[derive(clap::Args)]
pub struct Args {
    #[command(subcommand)]
    command: Command,
}

#[derive(clap::Subcommand)]
enum Command {
    /// Count classes and box sizes, and name every problem by file
    Check(check::Args),
    /// Draw batches as the network would get them, with their labels
    Preview(Box<preview::Args>),
}

pub fn run(args: Args, registry: &Registry) -> anyhow::Result<()> {
    match args.command {
        Command::Check(args) => check::run(&args),
        Command::Preview(args) => preview::run(*args, registry),
    }
}
