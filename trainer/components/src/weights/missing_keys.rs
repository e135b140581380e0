//! Refusing weights that leave a part of the model random, and the remedies to settle that.

use std::collections::BTreeSet;

use railkit_checkpoint::{Report, Rules, is_batch_counter};
use railkit_hub::text::printable;
use regex::RegexSet;
use serde_json::json;

use super::flags::{override_of, quoted};
use super::key_mapping::Shapes;
use crate::error::{Error, Result};

/// The most patterns that advice lists before it names larger modules.
const MAX_PATTERNS: usize = 12;

/// What `allow_missing` covers: tensors and modules by name, where `*` stands for any text.
#[derive(Default)]
pub(super) struct AllowMissing(Vec<String>, RegexSet);

impl AllowMissing {
    pub fn new(patterns: &[String]) -> Result<Self> {
        let expressions = patterns.iter().map(|pattern| {
            let parts: Vec<_> =
                pattern.trim_end_matches('.').split('*').map(regex::escape).collect();
            format!(r"^{}(\.|$)", parts.join(".*"))
        });
        let set = RegexSet::new(expressions).map_err(|cause| Error::Patterns(cause.to_string()))?;
        Ok(Self(patterns.to_vec(), set))
    }

    pub fn matches(&self, name: &str) -> bool {
        self.1.is_match(name)
    }

    /// Refuses a pattern that covers nothing.
    pub fn check(&self, model: &Shapes) -> Result<()> {
        let used: BTreeSet<_> = model.keys().flat_map(|name| self.1.matches(name)).collect();
        if let Some(unused) = (0..self.0.len()).find(|index| !used.contains(index)) {
            let modules: BTreeSet<_> = model.keys().map(|name| module(name, 1)).collect();
            return Err(Error::UnusedPattern {
                pattern: self.0[unused].clone(),
                modules: modules.into_iter().map(String::from).collect(),
            });
        }
        Ok(())
    }
}

/// Counters fit any norm, so they alone show nothing.
pub(super) fn loads_any(report: &Report) -> bool {
    report.loaded.keys().any(|name| !is_batch_counter(name))
}

/// Each of `remedies` has been tried, and so works when it is followed.
pub(super) fn error(
    source: &str,
    report: &Report,
    unloaded: &[&str],
    allowed: &AllowMissing,
    mut remedies: Vec<String>,
) -> Error {
    let source = printable(source);
    let missing =
        unloaded.iter().filter(|name| !allowed.matches(name)).map(|&name| name.to_owned());
    let missing: Vec<String> = missing.collect();
    let fault = if loads_any(report) {
        let patterns: Vec<_> = covering(unloaded, report).into_iter().map(quoted).collect();
        remedies
            .push(format!("to train those from scratch: --allow-missing {}", patterns.join(" ")));
        format!("{source} would leave {} of the model's tensors random", missing.len())
    } else {
        format!("no tensor of {source} fits the model")
    };
    if remedies.is_empty() {
        remedies
            .push("is it of another network? `railkit ckpt inspect` lists its tensors".to_owned());
    }
    Error::MissingKeys {
        message: format!("{fault}: {report}\n  {}", remedies.join("\n  ")),
        missing,
    }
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

/// The largest modules that hold `unloaded` and nothing that loaded, or larger ones if those are many.
fn covering<'a>(unloaded: &[&'a str], report: &Report) -> BTreeSet<&'a str> {
    let depths = |name: &str| 1..=name.split('.').count();
    let loaded = report.loaded.keys().filter(|name| !is_batch_counter(name));
    let touched: BTreeSet<_> =
        loaded.flat_map(|name| depths(name).map(|depth| module(name, depth))).collect();
    let up_to = |limit: usize| -> BTreeSet<_> {
        let cover = |name: &&'a str| {
            let clear = depths(name).find(|&depth| !touched.contains(module(name, depth)));
            module(name, clear.unwrap_or(limit).min(limit))
        };
        unloaded.iter().map(cover).collect()
    };
    let deepest = unloaded.iter().map(|name| *depths(name).end()).max().unwrap_or(1);
    (2..=deepest).rev().map(up_to).find(|few| few.len() <= MAX_PATTERNS).unwrap_or_else(|| up_to(1))
}

/// The first `depth` parts of a dotted name.
fn module(name: &str, depth: usize) -> &str {
    name.match_indices('.').nth(depth - 1).map_or(name, |(dot, _)| &name[..dot])
}
