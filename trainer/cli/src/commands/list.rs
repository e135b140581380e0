//! `railkit list`.

use std::io::Write;

use console::style;
use railkit_registry::{Component, Problem, Registry};

use crate::console::{printable, stdout};

#[derive(clap::Args)]
pub struct Args {
    #[command(subcommand)]
    what: What,
}

#[derive(clap::Subcommand)]
enum What {
    /// The built-in recipes; `railkit config show NAME` prints one
    Recipes,
    /// What a config can name, with its settings
    Components {
        /// Only these components or kinds, such as `AdamW` or `transform`
        names: Vec<String>,
    },
}

pub fn run(args: Args, registry: &Registry) -> anyhow::Result<()> {
    let out = &mut stdout();
    match args.what {
        What::Recipes => {
            for (name, summary) in crate::recipe::recipes() {
                writeln!(out, "{:23} {summary}", style(name).bold())?;
            }
            Ok(())
        }
        What::Components { names } => components(out, registry, &names),
    }
}

fn components(out: &mut impl Write, registry: &Registry, names: &[String]) -> anyhow::Result<()> {
    let words = |component| [Component::name(component), registry.kind_of(component)];
    let is_named = |component, name: &String| {
        words(component).iter().any(|word| word.eq_ignore_ascii_case(name))
    };
    if let Some(name) = names.iter().find(|name| !registry.components().any(|c| is_named(c, name)))
    {
        let message = format!("there is no component or kind `{}`", printable(name));
        let problem = Problem::new(&[""; 0], message);
        anyhow::bail!("{}", problem.suggest(name, registry.components().flat_map(words)));
    }
    let mut shown: Vec<_> = registry.components().collect();
    shown
        .retain(|component| names.is_empty() || names.iter().any(|name| is_named(component, name)));
    shown.sort_by_key(|component| registry.kind_of(component));
    for component in shown {
        writeln!(out, "{} ({})", style(component.name()).bold(), registry.kind_of(component))?;
        if let Some(description) = component.description() {
            writeln!(out, "  {}", one_line(description))?;
        }
        for setting in component.settings() {
            let mut line = format!("{}: {}", style(setting.name).cyan(), setting.takes);
            match setting.default {
                Some(default) => line += &format!(" = {default}"),
                None if setting.required => line += ", required",
                None => {}
            }
            if setting.shared {
                line += ", shared";
            }
            let help = setting.description.map(|text| format!("  # {}", one_line(text)));
            writeln!(out, "    {line}{}", style(help.unwrap_or_default()).dim())?;
        }
        let presets: Vec<_> = component.presets().map(|(name, _)| name).collect();
        if !presets.is_empty() {
            writeln!(out, "  presets: {}", presets.join(", "))?;
        }
        writeln!(out)?;
    }
    Ok(())
}

fn one_line(text: &str) -> String {
    text.split_whitespace().collect::<Vec<_>>().join(" ")
}
