use std::ops::RangeInclusive;

use regex::Regex;
use serde::{Deserialize, Serialize};

use super::preset::{Preset, split_leaf};
use crate::{Error, Result};

/// How a checkpoint's names become a model's. As YAML:
///
/// ```yaml
/// subtree: ema.module
/// rename:
///   - {preset: wrappers}
///   - {drop: '^fc\.'}
///   - {renumber: features., range: [4, 6], to: stage2.}
///   - {regex: 'conv(\d)', to: 'convs.$1'}
///   - {prefix: '', to: backbone.}
/// ```
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[cfg_attr(feature = "schemars", derive(schemars::JsonSchema))]
#[serde(default, deny_unknown_fields)]
#[non_exhaustive]
pub struct Rules {
    /// Only tensors under this dotted name count, and they lose it as a prefix. An empty name is the whole file.
    /// Unset, [`transfer`](crate::transfer) takes the usual place of a model that fits best.
    pub subtree: Option<String>,
    /// Applied in order, each to the result of the one before.
    pub rename: Vec<Rule>,
}

impl Rules {
    /// Only [`Preset::Wrappers`].
    pub fn unwrapping() -> Self {
        Self { subtree: None, rename: vec![Rule::preset(Preset::Wrappers)] }
    }
}

/// One step of renaming. A name that it does not match passes unchanged.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(try_from = "Spec", into = "Spec")]
#[cfg_attr(feature = "schemars", derive(schemars::JsonSchema))]
pub struct Rule(Action);

#[derive(Clone, Debug)]
enum Action {
    Preset(Preset),
    Prefix { from: String, to: String },
    Regex { pattern: Regex, to: String },
    Renumber { from: String, range: RangeInclusive<usize>, to: String, start: usize },
    Drop(Regex),
    Transpose(Regex),
}

/// Whether a matrix changes its layout.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Layout {
    Kept,
    Transposed,
    /// Transposed unless the file or the model's shape shows that it is an embedding.
    PaddleMatrix,
    /// Transposed if the query, key and value lie side by side; some ports keep PyTorch's layout.
    PaddleAttention,
}

impl Rule {
    /// A framework's usual rules.
    pub fn preset(preset: Preset) -> Self {
        Self(Action::Preset(preset))
    }

    /// Replaces `from` at the start of a name. Either may be empty.
    pub fn prefix(from: impl Into<String>, to: impl Into<String>) -> Self {
        Self(Action::Prefix { from: from.into(), to: to.into() })
    }

    /// Replaces every match of `pattern`. `to` refers to groups as `$1` or `${name}`.
    pub fn regex(pattern: &str, to: impl Into<String>) -> Result<Self> {
        let (pattern, to) = (compile(pattern)?, to.into());
        // The regex crate replaces a group that does not exist, such as the `1_a` of `$1_a`, by nothing.
        for reference in compile(r"\$\$|\$\{?(\w+)|\\\d")?.captures_iter(&to) {
            let exists = |group: &str| match group.parse::<usize>() {
                Ok(index) => index < pattern.captures_len(),
                Err(_) => pattern.capture_names().any(|name| name == Some(group)),
            };
            if !reference.get(1).map_or(&reference[0] == "$$", |group| exists(group.as_str())) {
                return Err(Error::Rule(format!(
                    "`{}` is no group of `{pattern}`; write groups as `${{1}}`",
                    &reference[0]
                )));
            }
        }
        Ok(Self(Action::Regex { pattern, to }))
    }

    /// Moves the blocks `FROM{i}` with `i` in `range` to `TO{j}`, with `j` counting from `start`.
    pub fn renumber(
        from: impl Into<String>,
        range: RangeInclusive<usize>,
        to: impl Into<String>,
        start: usize,
    ) -> Self {
        Self(Action::Renumber { from: from.into(), range, to: to.into(), start })
    }

    /// Leaves out the tensors whose name contains a match of `pattern`.
    pub fn drop(pattern: &str) -> Result<Self> {
        Ok(Self(Action::Drop(compile(pattern)?)))
    }

    /// Transposes the matrices whose name contains a match of `pattern`.
    pub fn transpose(pattern: &str) -> Result<Self> {
        Ok(Self(Action::Transpose(compile(pattern)?)))
    }

    /// `None` drops the tensor.
    pub(super) fn apply(&self, name: String, layout: &mut Layout) -> Option<String> {
        let renamed = match &self.0 {
            Action::Preset(preset) => {
                match (preset, split_leaf(&name).1) {
                    // What a rule has asked for is not left to a guess.
                    _ if *layout == Layout::Transposed => {}
                    (Preset::Paddle, "weight") => *layout = Layout::PaddleMatrix,
                    (Preset::Paddle, "in_proj_weight") => *layout = Layout::PaddleAttention,
                    _ => {}
                }
                Some(preset.rename(&name))
            }
            Action::Prefix { from, to } => {
                name.strip_prefix(from).map(|rest| format!("{to}{rest}"))
            }
            Action::Regex { pattern, to } => Some(pattern.replace_all(&name, to).into_owned()),
            Action::Renumber { from, range, to, start } => {
                name.strip_prefix(from).and_then(|rest| {
                    let (digits, rest) =
                        rest.split_at(rest.bytes().take_while(u8::is_ascii_digit).count());
                    let index: usize = digits.parse().ok().filter(|index| range.contains(index))?;
                    Some(format!("{to}{}{rest}", start.checked_add(index - range.start())?))
                })
            }
            Action::Drop(pattern) => return (!pattern.is_match(&name)).then_some(name),
            Action::Transpose(pattern) => {
                if pattern.is_match(&name) {
                    *layout =
                        if *layout == Layout::Kept { Layout::Transposed } else { Layout::Kept };
                }
                None
            }
        };
        Some(renamed.unwrap_or(name))
    }
}

fn compile(pattern: &str) -> Result<Regex> {
    Regex::new(pattern).map_err(|error| Error::Rule(error.to_string()))
}

/// One rule: `{preset}`, `{prefix, to}`, `{regex, to}`, `{renumber, range, to, start}`, `{drop}` or `{transpose}`.
#[derive(Default, Serialize, Deserialize)]
#[cfg_attr(feature = "schemars", derive(schemars::JsonSchema))]
#[serde(deny_unknown_fields)]
struct Spec {
    #[serde(skip_serializing_if = "Option::is_none")]
    preset: Option<Preset>,
    #[serde(skip_serializing_if = "Option::is_none")]
    prefix: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    regex: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    renumber: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    drop: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    transpose: Option<String>,
    /// The first and the last index to renumber.
    #[serde(skip_serializing_if = "Option::is_none")]
    range: Option<[usize; 2]>,
    #[serde(skip_serializing_if = "Option::is_none")]
    to: Option<String>,
    /// The new index of the first in the range; 0 if unset.
    #[serde(skip_serializing_if = "Option::is_none")]
    start: Option<usize>,
}

impl TryFrom<Spec> for Rule {
    type Error = Error;

    fn try_from(spec: Spec) -> Result<Self> {
        let kinds = [&spec.prefix, &spec.regex, &spec.renumber, &spec.drop, &spec.transpose];
        let one_kind =
            kinds.into_iter().flatten().count() + usize::from(spec.preset.is_some()) == 1;
        let complete =
            one_kind && (spec.renumber.is_some() || (spec.range.is_none() && spec.start.is_none()));
        match spec {
            Spec { preset: Some(preset), to: None, .. } if complete => Ok(Self::preset(preset)),
            Spec { prefix: Some(from), to: Some(to), .. } if complete => Ok(Self::prefix(from, to)),
            Spec { regex: Some(pattern), to: Some(to), .. } if complete => Self::regex(&pattern, to),
            Spec { renumber: Some(from), range: Some([first, last]), to, start, .. } if complete && first <= last => {
                Ok(Self::renumber(from.clone(), first..=last, to.unwrap_or(from), start.unwrap_or(0)))
            }
            Spec { drop: Some(pattern), to: None, .. } if complete => Self::drop(&pattern),
            Spec { transpose: Some(pattern), to: None, .. } if complete => Self::transpose(&pattern),
            _ => Err(Error::Rule(
                "write one of {preset}, {prefix, to}, {regex, to}, {renumber, range: [FIRST, LAST], to, start}, {drop} or {transpose}"
                    .into(),
            )),
        }
    }
}

impl From<Rule> for Spec {
    fn from(Rule(action): Rule) -> Self {
        let none = Self::default();
        match action {
            Action::Preset(preset) => Self { preset: Some(preset), ..none },
            Action::Prefix { from, to } => Self { prefix: Some(from), to: Some(to), ..none },
            Action::Regex { pattern, to } => {
                Self { regex: Some(pattern.to_string()), to: Some(to), ..none }
            }
            Action::Renumber { from, range, to, start } => {
                let range = Some([*range.start(), *range.end()]);
                Self { renumber: Some(from), range, to: Some(to), start: Some(start), ..none }
            }
            Action::Drop(pattern) => Self { drop: Some(pattern.to_string()), ..none },
            Action::Transpose(pattern) => Self { transpose: Some(pattern.to_string()), ..none },
        }
    }
}
