//! TensorBoard's event files: TFRecord frames around `tensorflow.Event` messages.

use std::fs;
use std::path::{Path, PathBuf};
use std::time::{SystemTime, UNIX_EPOCH};

use prost::Message;

use crate::{Error, Result, Row};

/// Readers look for `tfevents` in a file's name.
const FILE_PREFIX: &str = "events.out.tfevents.";
/// `SessionLog.START`.
const START: i32 = 1;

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
    value: Vec<Scalar>,
}

#[derive(Message)]
struct Scalar {
    #[prost(string, tag = "1")]
    tag: String,
    /// Optional, because a zero must be written too: the field is one arm of a `oneof`.
    #[prost(float, optional, tag = "2")]
    simple_value: Option<f32>,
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
    let scalars = row.values.iter().map(|(name, &value)| Scalar {
        tag: format!("{}/{name}", row.split),
        simple_value: Some(value as f32),
    });
    let summary = Some(Summary { value: scalars.collect() });
    frame(&Event { wall_time: wall_time(), step: row.step as i64, summary, ..Event::default() })
}

fn frame(event: &Event) -> Vec<u8> {
    let masked_crc =
        |bytes| crc32c::crc32c(bytes).rotate_right(15).wrapping_add(0xa282_ead8).to_le_bytes();
    let payload = event.encode_to_vec();
    let length = (payload.len() as u64).to_le_bytes();
    [&length[..], &masked_crc(&length), &payload, &masked_crc(&payload)].concat()
}
