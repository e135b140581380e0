//! What a `railkit` binary takes, as lines that can be stored and compared.

use std::collections::BTreeSet;
use std::process::Command;

use serde_json::Value;

use crate::program::succeeds;

/// From the help: each command, and each spelling of its flags, as in `train --data VALUE`.
pub fn commands(railkit: &dyn Fn() -> Command) -> BTreeSet<String> {
    let (mut lines, mut waiting) = (BTreeSet::new(), vec![String::new()]);
    while let Some(command) = waiting.pop() {
        let help = succeeds(railkit().args(command.split_whitespace()).arg("-h"));
        let section = |title: &'static str| {
            help.lines()
                .skip_while(move |line| *line != title)
                .skip(1)
                .take_while(|l| !l.is_empty())
        };
        let names = section("Commands:").filter_map(|line| line.split_whitespace().next());
        waiting
            .extend(names.filter(|name| *name != "help").map(|name| format!("{command} {name}")));

        let mut takes_value = false;
        for line in help.lines().take_while(|line| *line != "Examples:").map(str::trim) {
            let mut flags = Vec::new();
            if line.starts_with('-') {
                let usage = line.split("  ").next().unwrap_or_default();
                takes_value = usage.contains('<');
                flags.extend(usage.split([',', ' ']).filter(|word| word.starts_with('-')));
            }
            if let Some((_, aliases)) = line.split_once("[alias") {
                let aliases = aliases.split(']').next().unwrap_or_default();
                flags.extend(aliases.split([',', ' ']).filter(|word| word.starts_with('-')));
            }
            let value = if takes_value { " VALUE" } else { "" };
            lines.extend(flags.iter().map(|flag| format!("{command} {flag}{value}").trim().into()));
        }
    }
    lines
}

/// From the schema: each key, as in `AdamW.params[].lr`, and each word that it lists for one, as
/// in `best_mode = max`. A component is a top-level key. The recipes follow as `recipe NAME`.
pub fn keys(railkit: &dyn Fn() -> Command) -> BTreeSet<String> {
    let schema = succeeds(railkit().args(["config", "schema"]));
    let schema: Value = serde_json::from_str(&schema).unwrap();
    let mut lines = BTreeSet::new();
    add_keys(&schema, "", &mut vec![&schema], &mut lines);

    let recipes = succeeds(railkit().args(["list", "recipes"]));
    let recipes = recipes.lines().filter_map(|line| line.split_whitespace().next());
    lines.extend(recipes.map(|name| format!("recipe {name}")));
    for component in succeeds(railkit().args(["list", "components"])).split("\n\n") {
        let Some(title) = component.lines().next() else { continue };
        lines.insert(format!("component {title}"));
        let presets = component.lines().filter_map(|line| line.strip_prefix("  presets: "));
        let presets = presets.flat_map(|names| names.split(", "));
        lines.extend(presets.map(|name| format!("component {title} has the preset {name}")));
    }
    lines
}

/// `open` starts with the root, and goes on with the definitions that are being followed.
fn add_keys<'a>(
    node: &'a Value,
    path: &str,
    open: &mut Vec<&'a Value>,
    lines: &mut BTreeSet<String>,
) {
    let list = |keyword| node[keyword].as_array().into_iter().flatten();
    // A choice among components, each of which has its own top-level key.
    if list("allOf").any(|case| case.get("if").is_some()) {
        return;
    }
    let target = node["$ref"].as_str().and_then(|to| open[0].pointer(&to[1..]));
    if let Some(target) = target.filter(|target| !open.iter().any(|o| std::ptr::eq(*o, *target))) {
        open.push(target);
        add_keys(target, path, open, lines);
        open.pop();
    }
    let words = list("enum").chain(node.get("const")).filter_map(Value::as_str);
    lines.extend(words.map(|word| format!("{path} = {word}")));
    for alternative in ["anyOf", "oneOf", "allOf"].into_iter().flat_map(list) {
        add_keys(alternative, path, open, lines);
    }
    for item in list("prefixItems").chain(node.get("items")) {
        add_keys(item, &format!("{path}[]"), open, lines);
    }
    for (key, value) in node["properties"].as_object().into_iter().flatten() {
        let path = if path.is_empty() { key.clone() } else { format!("{path}.{key}") };
        add_keys(value, &path, open, lines);
        lines.insert(path);
    }
}
