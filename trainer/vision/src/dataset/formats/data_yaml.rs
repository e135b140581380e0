//! Ultralytics' `data.yaml`, as it is written.

use std::collections::BTreeMap;
use std::path::Path;

use serde::de::value::{MapAccessDeserializer, SeqAccessDeserializer};
use serde::de::{IgnoredAny, MapAccess, SeqAccess, Visitor};
use serde::{Deserialize, Deserializer};
use serde_saphyr::DuplicateKeyPolicy;

use crate::dataset::split::words;
use crate::dataset::{Split, files};
use crate::{Error, Result};

/// What a settings file says, as it is written.
#[derive(Default)]
pub struct RawSettings {
    pub path: Option<String>,
    pub places: Vec<(String, Vec<String>)>,
    pub names: Option<Vec<String>>,
    pub nc: Option<usize>,
    pub kpt_shape: Option<[usize; 2]>,
}

pub fn read(file: &Path) -> Result<RawSettings> {
    // As PyYAML does.
    let options = serde_saphyr::options! { duplicate_keys: DuplicateKeyPolicy::LastWins, with_snippet: false };
    let written = serde_saphyr::from_str_with_options(&files::read_text(file)?, options);
    written.map_err(|error| Error::file(file, error))
}

impl<'de> Deserialize<'de> for RawSettings {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        struct Keys;
        impl<'de> Visitor<'de> for Keys {
            type Value = RawSettings;
            fn expecting(&self, f: &mut std::fmt::Formatter) -> std::fmt::Result {
                f.write_str("a map with `train`, `val` and `names`")
            }
            fn visit_map<A: MapAccess<'de>>(self, mut map: A) -> Result<RawSettings, A::Error> {
                let mut written = RawSettings::default();
                while let Some(key) = map.next_key::<String>()? {
                    match key.as_str() {
                        "path" => written.path = map.next_value()?,
                        "nc" => written.nc = map.next_value()?,
                        "kpt_shape" => written.kpt_shape = map.next_value()?,
                        "names" => written.names = map.next_value::<Option<Words>>()?.map(|w| w.0),
                        // Other words beside a split's name make a setting, as in `val_images: 500`.
                        _ if Split::named_by(&key).is_some() && words(&key).len() == 1 => {
                            let mut places =
                                map.next_value::<Option<Words>>()?.map_or(Vec::new(), |w| w.0);
                            places.retain(|place| !place.trim().is_empty());
                            written.places.retain(|(earlier, _)| *earlier != key);
                            written.places.push((key, places));
                        }
                        _ => _ = map.next_value::<IgnoredAny>()?,
                    }
                }
                Ok(written)
            }
        }
        deserializer.deserialize_map(Keys)
    }
}

/// One word, a list of them, or a map from their places in the list.
struct Words(Vec<String>);

impl<'de> Deserialize<'de> for Words {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        struct WordsVisitor;
        impl<'de> Visitor<'de> for WordsVisitor {
            type Value = Vec<String>;
            fn expecting(&self, f: &mut std::fmt::Formatter) -> std::fmt::Result {
                f.write_str("a text, a list, or a map from indices")
            }
            fn visit_str<E>(self, word: &str) -> Result<Self::Value, E> {
                Ok(vec![word.to_owned()])
            }
            fn visit_seq<A: SeqAccess<'de>>(self, list: A) -> Result<Self::Value, A::Error> {
                Vec::deserialize(SeqAccessDeserializer::new(list))
            }
            fn visit_map<A: MapAccess<'de>>(self, map: A) -> Result<Self::Value, A::Error> {
                let mut words =
                    BTreeMap::<String, String>::deserialize(MapAccessDeserializer::new(map))?;
                let count = words.len();
                let gap = |index| serde::de::Error::custom(format!("index {index} is missing"));
                let word =
                    |index: usize| words.remove(&index.to_string()).ok_or_else(|| gap(index));
                (0..count).map(word).collect()
            }
        }
        deserializer.deserialize_any(WordsVisitor).map(Self)
    }
}
