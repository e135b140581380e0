//! Builds what a release is made of: the crates' packages and the Python wheel.

mod crates;
mod wheel;

#[derive(clap::Args)]
pub struct Args {
    /// Build only this [default: both]
    part: Option<Part>,
    /// Cargo's profile for the wheel; `dev` reuses most of the tests' build, but is slow to run
    #[arg(long, default_value = "release")]
    profile: String,
}

#[derive(Clone, Copy, PartialEq, clap::ValueEnum)]
enum Part {
    Crates,
    Wheel,
}

pub fn run(args: Args) -> anyhow::Result<()> {
    if args.part != Some(Part::Wheel) {
        crates::run()?;
    }
    if args.part != Some(Part::Crates) {
        wheel::run(&args.profile)?;
    }
    Ok(())
}
