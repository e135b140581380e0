//! TensorBoard's event files: TFRecord frames around `tensorflow.Event` messages.

use std::time::{SystemTime, UNIX_EPOCH};

use prost::Message;

use crate::Row;

/// Readers look for `tfevents` in a file's name.
pub(crate) const FILE_PREFIX: &str = "events.out.tfevents.";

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
pub(crate) fn wall_time() -> f64 {
    SystemTime::now().duration_since(UNIX_EPOCH).unwrap_or_default().as_secs_f64()
}

/// The record that opens a file.
pub(crate) fn header() -> Vec<u8> {
    let file_version = Some("brain.Event:2".to_owned());
    frame(&Event { wall_time: wall_time(), file_version, ..Event::default() })
}

/// A row's figures as scalars tagged `split/name`.
pub(crate) fn record(row: &Row) -> Vec<u8> {
    let scalars = row.values.iter().map(|(name, &value)| Scalar {
        tag: format!("{}/{name}", row.split),
        simple_value: Some(value as f32),
    });
    let summary = Some(Summary { value: scalars.collect() });
    frame(&Event { wall_time: wall_time(), step: row.step as i64, file_version: None, summary })
}

fn frame(event: &Event) -> Vec<u8> {
    let masked_crc =
        |bytes| crc32c::crc32c(bytes).rotate_right(15).wrapping_add(0xa282_ead8).to_le_bytes();
    let payload = event.encode_to_vec();
    let length = (payload.len() as u64).to_le_bytes();
    [&length[..], &masked_crc(&length), &payload, &masked_crc(&payload)].concat()
}
