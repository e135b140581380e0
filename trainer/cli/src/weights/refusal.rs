//! Refusing weights that leave a part of the model random, and the ways to settle that.

use std::collections::BTreeSet;

use anyhow::{Result, bail};
use railkit_checkpoint::{Report, Rules, is_batch_counter};
use regex::RegexSet;
use serde_json::{Value, json};

use super::naming::Shapes;
use crate::console::printable;

/// The most patterns that advice lists before it names larger modules.
const MAX_PATTERNS: usize = 12;

/// What `allow_missing` covers: tensors and modules by name, where `*` stands for any text.
#[derive(Default)]
pub(super) struct Patterns(Vec<String>, RegexSet);

impl Patterns {
    pub fn new(patterns: &[String]) -> Result<Self> {
        let expressions = patterns.iter().map(|pattern| {
            let parts: Vec<_> =
                pattern.trim_end_matches('.').split('*').map(regex::escape).collect();
            format!(r"^{}(\.|$)", parts.join(".*"))
        });
        Ok(Self(patterns.to_vec(), RegexSet::new(expressions)?))
    }

    pub fn matches(&self, name: &str) -> bool {
        self.1.is_match(name)
    }

    /// Refuses a pattern that covers nothing.
    pub fn check(&self, model: &Shapes) -> Result<()> {
        let used: BTreeSet<_> = model.keys().flat_map(|name| self.1.matches(name)).collect();
        if let Some(unused) = (0..self.0.len()).find(|index| !used.contains(index)) {
            let modules: BTreeSet<_> = model.keys().map(|name| module(name, 1)).collect();
            bail!(
                "--allow-missing `{}` matches no tensor of the model, whose modules are {}",
                printable(&self.0[unused]),
                Vec::from_iter(modules).join(", ")
            );
        }
        Ok(())
    }
}

/// Counters fit any norm, so they alone show nothing.
pub(super) fn loads_any(report: &Report) -> bool {
    report.loaded.keys().any(|name| !is_batch_counter(name))
}

/// Each of `ways` has been tried, and so works when it is followed.
pub(super) fn message(
    source: &str,
    report: &Report,
    gaps: &[&str],
    allowed: &Patterns,
    mut ways: Vec<String>,
) -> String {
    let source = printable(source);
    let refused = gaps.iter().filter(|name| !allowed.matches(name)).count();
    let fault = if loads_any(report) {
        let patterns: Vec<_> = covering(gaps, report).into_iter().map(quoted).collect();
        ways.push(format!("to train those from scratch: --allow-missing {}", patterns.join(" ")));
        format!("{source} would leave {refused} of the model's tensors random")
    } else {
        format!("no tensor of {source} fits the model")
    };
    if ways.is_empty() {
        ways.push("is it of another network? `railkit ckpt inspect` lists its tensors".to_owned());
    }
    format!("{fault}: {report}\n  {}", ways.join("\n  "))
}

/// `None` if a config would take a part of the rules for an interpolation.
pub(super) fn renaming(key: &str, rules: &Rules) -> Option<String> {
    let flag = override_of(key, &json!(rules));
    (!flag.contains("${"))
        .then(|| format!("if these are the same layers under other names: {flag}"))
}

pub(super) fn backbone_alone(source: &str) -> String {
    let flag = override_of("pretrained", &source.into());
    format!("to take its backbone alone, in place of -t: {flag}")
}

/// The words that set `key` on a command line.
pub(super) fn override_of(key: &str, value: &Value) -> String {
    // Without quotes, YAML takes these and numbers for something else.
    let reserved = ["true", "false", "yes", "no", "on", "off", "y", "n", "null"];
    let is_plain_name = |text: &&str| {
        is_one_word(text)
            && text.starts_with(|c: char| c.is_alphabetic() || c == '/')
            && !reserved.contains(&&*text.to_lowercase())
    };
    let value =
        value.as_str().filter(is_plain_name).map_or_else(|| value.to_string(), String::from);
    format!("-u {}", quoted(&format!("{key}={value}")))
}

/// For a shell.
fn quoted(word: &str) -> String {
    if is_one_word(word) {
        word.to_owned()
    } else {
        format!("'{}'", printable(word).replace('\'', r"'\''"))
    }
}

fn is_one_word(text: &str) -> bool {
    text.chars().all(|c| c.is_alphanumeric() || "._-/=".contains(c))
}

/// The largest modules that hold `gaps` and nothing that loaded, or larger ones if those are many.
fn covering<'a>(gaps: &[&'a str], report: &Report) -> BTreeSet<&'a str> {
    let depths = |name: &str| 1..=name.split('.').count();
    let loaded = report.loaded.keys().filter(|name| !is_batch_counter(name));
    let touched: BTreeSet<_> =
        loaded.flat_map(|name| depths(name).map(|depth| module(name, depth))).collect();
    let up_to = |limit: usize| -> BTreeSet<_> {
        let cover = |name: &&'a str| {
            let clear = depths(name).find(|&depth| !touched.contains(module(name, depth)));
            module(name, clear.unwrap_or(limit).min(limit))
        };
        gaps.iter().map(cover).collect()
    };
    let deepest = gaps.iter().map(|name| *depths(name).end()).max().unwrap_or(1);
    (2..=deepest).rev().map(up_to).find(|few| few.len() <= MAX_PATTERNS).unwrap_or_else(|| up_to(1))
}

/// The first `depth` parts of a dotted name.
fn module(name: &str, depth: usize) -> &str {
    name.match_indices('.').nth(depth - 1).map_or(name, |(dot, _)| &name[..dot])
}
