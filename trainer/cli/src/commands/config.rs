//! `railkit config`: shows, explains, compares and checks configs without running them.

use std::io::Write;
use std::path::{Path, PathBuf};

use railkit_config::{Config, Defaults, Dialect, Loader};
use railkit_registry::Registry;

use crate::console::{printable_json, printable_lines, shown, stdout};
use crate::recipe::{self, Draft, Purpose};

const EXAMPLES: &str = "\
Examples:
  railkit config show shapes -u epochs=3           the merged config, ready to save and edit
  railkit config explain my.yml optimizer.lr       which file set it, and what that overrode
  railkit config diff run1 run2                    how two runs differ
  railkit config check my.yml                      every mistake, with its line";

#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub struct Args {
    #[command(subcommand)]
    command: Command,
}

#[derive(clap::Subcommand)]
enum Command {
    /// Print the merged config, without validating it
    Show {
        /// A config file, a built-in recipe or a run folder
        file: PathBuf,
        /// Print JSON; a Hydra config is resolved in full
        #[arg(long)]
        json: bool,
        /// Print each block under a heading, resolved but for values from the environment
        #[arg(long, conflicts_with = "json")]
        sections: bool,
        /// Resolve every `${...}`, and print the values that come from the environment
        #[arg(long)]
        resolve: bool,
        #[command(flatten)]
        loading: Loading,
    },
    /// Print where a value was set, and all that it overrode
    Explain {
        /// A config file, a built-in recipe or a run folder
        file: PathBuf,
        /// A key such as `optimizer.params.0.lr`, or a block; every key if absent
        key: Option<String>,
        #[command(flatten)]
        loading: Loading,
    },
    /// Print the keys in which two resolved configs differ
    Diff {
        /// A config file, a built-in recipe or a run folder
        first: PathBuf,
        /// The other, which alone gets the overrides; the first again if absent
        #[arg(required_unless_present = "update")]
        second: Option<PathBuf>,
        #[command(flatten)]
        loading: Loading,
    },
    /// Find every mistake in a training config, without building anything
    Check {
        /// A config file, a built-in recipe or a run folder
        file: PathBuf,
        /// Print what would be built, with all its arguments, as JSON
        #[arg(long)]
        json: bool,
        #[command(flatten)]
        loading: Loading,
    },
    /// Print a JSON Schema of training configs, for editors
    Schema,
}

#[derive(clap::Args)]
struct Loading {
    /// Overrides: `a.b=1`, `list.0=1`, `list+=1`, `block:={a: 1}`, `~key`, or `key value` pairs
    #[arg(short, long, visible_short_alias = 'o', visible_aliases = ["options", "opt"])]
    #[arg(num_args = 1.., allow_negative_numbers = true, value_name = "WORD")]
    update: Vec<String>,
    /// rtdetr, lavis, ppdet, ppdet-static, hydra or omegaconf [default: as the file's keys show]
    #[arg(long, value_name = "NAME")]
    dialect: Option<Dialect>,
    /// LAVIS's default files of models and data sets, as a JSON table
    #[arg(long, value_name = "TABLE")]
    defaults: Option<PathBuf>,
    /// Allow `!NAME` for a class of your own
    #[arg(long, value_name = "NAME")]
    tag: Vec<String>,
}

impl Loading {
    /// A loader with all but the overrides.
    fn loader(&self) -> anyhow::Result<Loader> {
        let mut loader = recipe::loader().tags(&self.tag);
        if let Some(dialect) = self.dialect {
            loader = loader.dialect(dialect);
        }
        if let Some(table) = &self.defaults {
            loader = loader.defaults(Defaults::read(table)?);
        }
        Ok(loader)
    }

    fn unvalidated(&self, file: &Path) -> anyhow::Result<Config> {
        load(&self.loader()?.overrides(&self.update).skip_validation(), file)
    }
}

fn load(loader: &Loader, file: &Path) -> anyhow::Result<Config> {
    let config = loader.load(recipe::locate(file)?)?;
    config.warnings().iter().for_each(|warning| tracing::warn!("{warning}"));
    Ok(config)
}

pub fn run(args: Args, registry: &Registry) -> anyhow::Result<()> {
    let text = match args.command {
        Command::Show { file, json, sections, resolve, loading } => {
            let config = loading.unvalidated(&file)?;
            let config = if resolve { config.resolved()? } else { config };
            match (json, sections) {
                (true, _) => pretty(&config.to_exact_json()),
                (_, true) => config.to_sections()?,
                _ if resolve => config.to_yaml(),
                _ => config.concealed().to_yaml(),
            }
        }
        Command::Explain { file, key, loading } => {
            let config = loading.unvalidated(&file)?;
            // Where an interpolation is broken, what was written is the useful answer.
            let config = config.resolved().unwrap_or_else(|error| {
                tracing::warn!("{error}");
                config
            });
            lines(config.explain(key.as_deref().unwrap_or(""))?)
        }
        Command::Diff { first, second, loading } => {
            let before = load(&loading.loader()?.skip_validation(), &first)?.resolved()?;
            let after = loading.unvalidated(second.as_ref().unwrap_or(&first))?.resolved()?;
            lines(before.diff(&after))
        }
        Command::Check { file, json, loading } => {
            let config = load(&loading.loader()?.overrides(&loading.update), &file)?;
            let findings = Draft::new(&config, registry)?.check(registry, Purpose::Inspect)?;
            findings.report()?;
            match json {
                true => pretty(&findings.tree),
                false => format!("{}: no errors\n", shown(&file)),
            }
        }
        Command::Schema => pretty(&recipe::schema(registry)),
    };
    Ok(stdout().write_all(printable_lines(&text).as_bytes())?)
}

fn pretty(json: &serde_json::Value) -> String {
    printable_json(&format!("{json:#}\n"))
}

fn lines(items: Vec<impl ToString>) -> String {
    items.iter().map(|item| item.to_string() + "\n").collect()
}
