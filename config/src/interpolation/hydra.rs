//! Hydra's own resolvers, and the `hydra` block that they read.

use jiff::civil::DateTime;
use jiff::fmt::strtime::{BrokenDownTime, Config, PosixCustom};

use super::python_str::python_str;
use super::{ExpressionSite, Resolution, Resolvers};
use crate::error::Result;
use crate::files;
use crate::key_path::KeyPath;
use crate::tree::{Node, Value};

/// The top-level key of Hydra's own settings.
pub(crate) const BLOCK: &str = "hydra";

/// The resolved config without the `hydra` block, and the keys that were read from that block.
/// As in Hydra, the rest of the block is never resolved.
pub(crate) fn resolve(root: &Node, resolvers: &Resolvers) -> Result<(Node, Vec<KeyPath>)> {
    let (mut resolution, mut result) = (Resolution::new(root, resolvers), root.clone());
    let block = root.position(BLOCK);
    for (position, (child, slot)) in root.children().zip(result.children_mut()).enumerate() {
        if Some(position) != block {
            *slot = resolution.resolve(&[position], child)?;
        }
    }
    result.remove(BLOCK);
    let read = resolution.selected.iter().filter(|place| place.first() == block.as_ref());
    Ok((result, read.map(|place| resolution.path_of(place)).collect()))
}

impl Resolution<'_> {
    pub(super) fn call_hydra(
        &mut self,
        name: &str,
        arguments: &[Node],
        start: DateTime,
        site: ExpressionSite,
    ) -> Result<Node> {
        let arguments = Vec::from_iter(arguments.iter().map(python_str));
        let text = match (name, arguments.as_slice()) {
            ("now", [pattern]) => strftime(start, pattern).map_err(|why| why.to_string()),
            ("now", _) => {
                Err("it takes one pattern; quote a pattern that holds a comma".to_owned())
            }
            ("hydra", [key]) if key == "runtime.output_dir" => {
                let folder = python_str(&self.require("hydra.run.dir", site)?);
                let folder = std::path::absolute(folder).map_err(|why| why.to_string());
                folder.map(|folder| files::tidy(&folder).to_string_lossy().into_owned())
            }
            ("hydra", [key]) if key == "job.override_dirname" => Ok(self.override_dirname(site)?),
            ("hydra", [key]) => return self.require(&format!("{BLOCK}.{key}"), site),
            ("hydra", _) => Err("it takes one key, such as `runtime.cwd`".to_owned()),
            _ => Err("no Python runs here, so write the version itself".to_owned()),
        };
        let text = text.map_err(|why| site.fault(format!("{name}: {why}")))?;
        Ok(site.node(Value::text(&text)))
    }

    /// The overrides, sorted and joined into the name of a folder.
    fn override_dirname(&mut self, site: ExpressionSite) -> Result<String> {
        let mut setting =
            |name| self.require(&format!("hydra.job.config.override_dirname.{name}"), site);
        let (kv_sep, item_sep) = (setting("kv_sep")?, setting("item_sep")?);
        let excluded = Vec::from_iter(setting("exclude_keys")?.children().map(python_str));
        let task = self.require("hydra.overrides.task", site)?;
        let mut words = Vec::from_iter(task.children().map(python_str));
        words.retain(|word| {
            let key = word.trim_start_matches(['+', '~']).split(['=', '@']).next();
            !excluded.iter().any(|excluded| Some(excluded.as_str()) == key)
        });
        words.sort();
        Ok(words.join(&python_str(&item_sep)).replace('=', &python_str(&kv_sep)))
    }
}

/// As Python formats a time without a zone: `%f` has six digits, and the zone's fields are empty.
fn strftime(time: DateTime, pattern: &str) -> std::result::Result<String, jiff::Error> {
    let adapted = |part: &str| part.replace("%f", "%6f").replace("%z", "").replace("%Z", "");
    let pattern = Vec::from_iter(pattern.split("%%").map(adapted)).join("%%");
    let config = Config::new().custom(PosixCustom::new());
    BrokenDownTime::from(time).to_string_with_config(&config, pattern)
}

#[cfg(test)]
mod tests {
    #[test]
    fn times_are_formatted_as_by_python() {
        let time = jiff::civil::date(2024, 3, 5).at(7, 8, 9, 12_000_000);
        for (pattern, expected) in [
            ("%Y-%m-%d_%H-%M-%S", "2024-03-05_07-08-09"),
            ("%y%b%-d %j %I%p", "24Mar5 065 07AM"),
            ("%S.%f%z%Z 100%%f", "09.012000 100%f"),
            ("%c|%x|%X", "Tue Mar  5 07:08:09 2024|03/05/24|07:08:09"),
        ] {
            assert_eq!(super::strftime(time, pattern).unwrap(), expected);
        }
    }
}
