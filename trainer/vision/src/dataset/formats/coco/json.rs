//! JSON as Python and labelling tools write it.

use std::path::Path;

use serde::de::{Error as _, Visitor};
use serde::{Deserialize, Deserializer};
use serde_json::value::RawValue;

use crate::Result;
use crate::dataset::files::{parse_number, read_text};

/// Python's `json` module writes these bare, which JSON forbids.
const NOT_FINITE: [&str; 3] = ["NaN", "-Infinity", "Infinity"];

/// A JSON file's text, with `NaN` and `Infinity` put in quotes. [`Number`] reads them back.
pub(crate) fn read_json(path: &Path) -> Result<String> {
    let text = read_text(path)?;
    if !NOT_FINITE.iter().any(|word| text.contains(word)) {
        return Ok(text);
    }
    let mut quoted = String::with_capacity(text.len());
    let (mut at, mut copied, mut in_string) = (0, 0, false);
    while let Some(rest @ [byte, ..]) = text.as_bytes().get(at..) {
        if in_string {
            in_string = *byte != b'"';
            at += if *byte == b'\\' { 2 } else { 1 };
        } else if let Some(word) = NOT_FINITE.iter().find(|word| rest.starts_with(word.as_bytes()))
        {
            quoted.extend([&text[copied..at], "\"", word, "\""]);
            at += word.len();
            copied = at;
        } else {
            in_string = *byte == b'"';
            at += 1;
        }
    }
    Ok(quoted + &text[copied..])
}

/// A number as exporters write it: plain, in quotes, or a flag. An empty one is NaN.
#[derive(Clone, Copy)]
pub(crate) struct Number(pub f64);

impl<'de> Deserialize<'de> for Number {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        struct Lenient;
        impl Visitor<'_> for Lenient {
            type Value = f64;
            fn expecting(&self, f: &mut std::fmt::Formatter) -> std::fmt::Result {
                f.write_str("a number")
            }
            fn visit_f64<E>(self, number: f64) -> Result<f64, E> {
                Ok(number)
            }
            fn visit_i64<E>(self, number: i64) -> Result<f64, E> {
                Ok(number as f64)
            }
            fn visit_u64<E>(self, number: u64) -> Result<f64, E> {
                Ok(number as f64)
            }
            fn visit_bool<E>(self, flag: bool) -> Result<f64, E> {
                Ok(flag.into())
            }
            /// JavaScript and pandas write `null` for NaN.
            fn visit_unit<E>(self) -> Result<f64, E> {
                Ok(f64::NAN)
            }
            fn visit_str<E: serde::de::Error>(self, word: &str) -> Result<f64, E> {
                match word.trim() {
                    "" => Ok(f64::NAN),
                    "true" | "True" => Ok(1.0),
                    "false" | "False" => Ok(0.0),
                    word => word.parse().or_else(|_| parse_number(word)).map_err(E::custom),
                }
            }
        }
        deserializer.deserialize_any(Lenient).map(Self)
    }
}

/// An id as exporters write it: `7`, `7.0`, `"7"` or `"cam1_0007"`.
#[derive(Clone, Copy)]
pub(crate) struct Id<'a> {
    /// For text that is no number, a hash of it: so labels and results agree without meeting.
    pub number: i64,
    written: &'a str,
}

impl Id<'_> {
    /// The id's text, if it is in quotes.
    pub fn text(self) -> Option<String> {
        serde_json::from_str(self.written).ok()
    }

    pub fn is_number(self) -> bool {
        whole_number(self.written).is_some()
    }
}

/// Through its text, because a float would round ids above 2^53.
fn whole_number(written: &str) -> Option<i64> {
    let digits = written.trim_matches('"');
    digits.strip_suffix(".0").unwrap_or(digits).parse().ok()
}

/// FNV-1a, folded into the negative numbers that any JSON reader holds exactly.
fn hashed(text: &str) -> i64 {
    let step = |hash: u64, byte: u8| (hash ^ u64::from(byte)).wrapping_mul(0x100_0000_01b3);
    let hash = text.bytes().fold(0xcbf2_9ce4_8422_2325, step);
    -1 - ((hash ^ (hash >> 53)) % (1 << 53)) as i64
}

impl<'de: 'a, 'a> Deserialize<'de> for Id<'a> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let written = <&RawValue>::deserialize(deserializer)?.get();
        let text = || serde_json::from_str::<String>(written).ok();
        let as_text = || Some(hashed(&text().filter(|text| !NOT_FINITE.contains(&&**text))?));
        let refusal = || format!("the id {written:.40} is neither a whole number nor a name");
        let number = whole_number(written).or_else(as_text);
        Ok(Self { number: number.ok_or_else(|| D::Error::custom(refusal()))?, written })
    }
}

impl std::fmt::Display for Id<'_> {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "{:.80}", self.written)
    }
}
