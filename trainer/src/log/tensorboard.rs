//! TensorBoard's event files: TFRecord frames around `tensorflow.Event` messages.

use std::fs;
use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime, UNIX_EPOCH};

use prost::Message;

use super::hparams::{HPARAMS_TAG, hparams, markdown};
use crate::{Error, Result, Row};

/// Readers look for `tfevents` in a file's name.
const FILE_PREFIX: &str = "events.out.tfevents.";
/// `SessionLog.START`.
const START: i32 = 1;
/// `DataType.DT_STRING`.
const STRING: i32 = 7;

/// The fields that we use of `tensorflow/core/util/event.proto`.
#[derive(Message)]
struct Event {
    #[prost(double, tag = "1")]
    wall_time: f64,
    #[prost(int64, tag = "2")]
    step: i64,
    #[prost(string, optional, tag = "3")]
    file_version: Option<String>,
    #[prost(message, optional, tag = "5")]
    summary: Option<Summary>,
    #[prost(message, optional, tag = "7")]
    session_log: Option<SessionLog>,
}

#[derive(Message)]
struct SessionLog {
    #[prost(int32, tag = "1")]
    status: i32,
}

#[derive(Message)]
struct Summary {
    #[prost(message, repeated, tag = "1")]
    value: Vec<SummaryValue>,
}

#[derive(Message)]
struct SummaryValue {
    #[prost(string, tag = "1")]
    tag: String,
    /// Optional, because a zero must be written too: the field is one arm of a `oneof`.
    #[prost(float, optional, tag = "2")]
    simple_value: Option<f32>,
    #[prost(message, optional, tag = "8")]
    tensor: Option<TextTensor>,
    #[prost(message, optional, tag = "9")]
    metadata: Option<SummaryMetadata>,
}

/// A `TensorProto` without a shape, which is a scalar.
#[derive(Message)]
struct TextTensor {
    #[prost(int32, tag = "1")]
    dtype: i32,
    #[prost(string, repeated, tag = "8")]
    string_val: Vec<String>,
}

#[derive(Message)]
struct SummaryMetadata {
    #[prost(message, optional, tag = "1")]
    plugin_data: Option<PluginData>,
}

#[derive(Message)]
struct PluginData {
    #[prost(string, tag = "1")]
    plugin_name: String,
    #[prost(bytes = "vec", tag = "2")]
    content: Vec<u8>,
}

/// The seconds since 1970.
fn wall_time() -> f64 {
    SystemTime::now().duration_since(UNIX_EPOCH).unwrap_or_default().as_secs_f64()
}

/// The path of a new event file. TensorBoard reads them in the order of their names, so the seconds
/// in this one's exceed all others', also after a quick restart or under a clock that is behind.
pub(crate) fn next_file(folder: &Path) -> Result<PathBuf> {
    let entries = fs::read_dir(folder).map_err(Error::io("list", folder))?.flatten();
    let taken = entries.filter_map(|entry| {
        let name = entry.file_name();
        name.to_str()?.strip_prefix(FILE_PREFIX)?.split('.').next()?.parse::<u64>().ok()
    });
    let seconds = taken.map(|seconds| seconds.saturating_add(1)).fold(wall_time() as u64, u64::max);
    Ok(folder.join(format!("{FILE_PREFIX}{seconds:010}.railkit")))
}

/// The records that open a file. They discard what earlier files hold from `first_step` on.
pub(crate) fn header(first_step: u64) -> Vec<u8> {
    let (wall_time, file_version) = (wall_time(), Some("brain.Event:2".to_owned()));
    let version = frame(&Event { wall_time, file_version, ..Event::default() });
    let (step, session_log) = (first_step as i64, Some(SessionLog { status: START }));
    let start = frame(&Event { wall_time, step, session_log, ..Event::default() });
    // TensorBoard's Python loader passes over a run's first start, and earlier files may have none.
    [version, start.clone(), start].concat()
}

/// A row's figures as scalars tagged `split/name`.
pub(crate) fn record(row: &Row) -> Vec<u8> {
    let scalars = row.values.iter().map(|(name, &value)| SummaryValue {
        tag: format!("{}/{name}", row.split),
        simple_value: Some(value as f32),
        ..SummaryValue::default()
    });
    let summary = Some(Summary { value: scalars.collect() });
    frame(&Event { wall_time: wall_time(), step: row.step as i64, summary, ..Event::default() })
}

/// `config` for the Text tab, as `settings`, and for the HParams tab.
pub(crate) fn settings(config: &serde_json::Value, step: u64) -> Vec<u8> {
    let for_plugin = |plugin: &str, tag: &str, text: String, content: Vec<u8>| SummaryValue {
        tag: tag.to_owned(),
        simple_value: None,
        tensor: Some(TextTensor { dtype: STRING, string_val: vec![text] }),
        metadata: Some(SummaryMetadata {
            plugin_data: Some(PluginData { plugin_name: plugin.to_owned(), content }),
        }),
    };
    let value = vec![
        for_plugin("text", "settings", markdown(config), Vec::new()),
        for_plugin("hparams", HPARAMS_TAG, String::new(), hparams(config)),
    ];
    let summary = Some(Summary { value });
    frame(&Event { wall_time: wall_time(), step: step as i64, summary, ..Event::default() })
}

/// How long the run in `folder` has trained and evaluated over all its starts, if it has event files.
///
/// Each start counts from its first event to its last, so one that was killed counts too.
pub fn time_spent(folder: &Path) -> Option<Duration> {
    let is_events = |file: &PathBuf| {
        let name = file.file_name().unwrap_or_default().to_string_lossy();
        name.starts_with(FILE_PREFIX) && name.ends_with(".railkit") && file.is_file()
    };
    let files = fs::read_dir(folder).ok()?.flatten().map(|entry| entry.path()).filter(is_events);
    let seconds = |file: PathBuf| {
        let bytes = fs::read(file).ok()?;
        let mut times = events(&bytes).map(|event| event.wall_time);
        let first = times.next()?;
        Some(times.last().map_or(0.0, |last| (last - first).max(0.0)))
    };
    Duration::try_from_secs_f64(files.filter_map(seconds).reduce(|a, b| a + b)?).ok()
}

/// The events of a file, up to the first that is torn.
fn events(mut bytes: &[u8]) -> impl Iterator<Item = Event> {
    std::iter::from_fn(move || {
        let (header, rest) = bytes.split_at_checked(12)?;
        let length = u64::from_le_bytes(*header.first_chunk()?).try_into().ok()?;
        let (payload, rest) = rest.split_at_checked(length)?;
        bytes = rest.get(4..)?;
        Event::decode(payload).ok()
    })
}

fn frame(event: &Event) -> Vec<u8> {
    let masked_crc =
        |bytes| crc32c::crc32c(bytes).rotate_right(15).wrapping_add(0xa282_ead8).to_le_bytes();
    let payload = event.encode_to_vec();
    let length = (payload.len() as u64).to_le_bytes();
    [&length[..], &masked_crc(&length), &payload, &masked_crc(&payload)].concat()
}
