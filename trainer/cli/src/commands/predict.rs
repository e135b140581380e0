//! `railkit predict`.

use railkit_registry::Registry;

#[derive(clap::Args)]
pub struct Args {}

pub fn run(_args: Args, _registry: &Registry) -> anyhow::Result<()> {
    anyhow::bail!("`railkit predict` is not built yet")
}
