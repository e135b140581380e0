//! The event files, against a stand-in that follows them as a running TensorBoard does.

use std::collections::BTreeMap;
use std::fs;
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use prost::Message;
use railkit_trainer::{Row, time_spent};
use tempfile::tempdir;

use crate::resuming::fit;
use crate::toy::{Samples, every_feature, trainer};

#[derive(Message)]
struct Event {
    #[prost(int64, tag = "2")]
    step: i64,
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
    #[prost(float, optional, tag = "2")]
    simple_value: Option<f32>,
    #[prost(message, optional, tag = "8")]
    tensor: Option<Tensor>,
}

#[derive(Message)]
struct Tensor {
    #[prost(string, repeated, tag = "8")]
    string_val: Vec<String>,
}

/// Each tag's steps and values; as text, so that NaN equals itself.
type Curves = BTreeMap<String, Vec<(i64, String)>>;

/// Both of TensorBoard's loaders. They keep their place in a file, and the Python one never goes
/// back to a file whose name is earlier than one that it has read.
#[derive(Default)]
struct Board {
    place: (PathBuf, usize),
    has_seen_start: bool,
    /// Any start but the first discards its step and all later ones.
    python: Curves,
    /// A point discards those of its tag at the same or a later step.
    rust: Curves,
    /// The latest text of each tag.
    texts: BTreeMap<String, String>,
}

impl Board {
    fn reload(&mut self, folder: &Path) {
        for file in event_files(folder) {
            if file > self.place.0 {
                self.place = (file.clone(), 0);
            }
            if file == self.place.0 {
                let bytes = fs::read(&file).unwrap();
                while let Some(payload) = record(&bytes[self.place.1..]) {
                    self.place.1 += payload.len() + 16;
                    self.take(Event::decode(payload).unwrap());
                }
            }
        }
    }

    fn take(&mut self, Event { step, summary, session_log }: Event) {
        let is_start = session_log.is_some_and(|log| log.status == 1);
        if is_start && std::mem::replace(&mut self.has_seen_start, true) {
            self.python.values_mut().for_each(|curve| curve.retain(|point| point.0 < step));
        }
        for Scalar { tag, simple_value, tensor } in summary.into_iter().flat_map(|all| all.value) {
            let Some(simple_value) = simple_value else {
                self.texts.insert(tag, tensor.unwrap().string_val.concat());
                continue;
            };
            let point = (step, simple_value.to_string());
            self.python.entry(tag.clone()).or_default().push(point.clone());
            let curve = self.rust.entry(tag).or_default();
            curve.retain(|point| point.0 < step);
            curve.push(point);
        }
    }

    #[track_caller]
    fn assert_shows_the_rows(&mut self, folder: &Path) {
        self.reload(folder);
        let mut rows = Curves::new();
        for line in fs::read_to_string(folder.join("metrics.jsonl")).unwrap().lines() {
            let row: Row = serde_json::from_str(line).unwrap();
            for (name, &value) in &row.values {
                let curve = rows.entry(format!("{}/{name}", row.split)).or_default();
                curve.push((row.step as i64, (value as f32).to_string()));
            }
        }
        assert_eq!(self.python, rows);
        assert_eq!(self.rust, rows);
    }
}

fn event_files(folder: &Path) -> Vec<PathBuf> {
    let mut files = Vec::from_iter(fs::read_dir(folder).unwrap().map(|file| file.unwrap().path()));
    files.retain(|file| file.file_name().unwrap().to_string_lossy().contains("tfevents"));
    files.sort();
    files
}

/// The payload of the record that `bytes` start with, unless it is incomplete.
fn record(bytes: &[u8]) -> Option<&[u8]> {
    let checked = |start: usize, len: usize| {
        let (part, stored) = bytes.get(start..start + len + 4)?.split_at(len);
        let masked = crc32c::crc32c(part).rotate_right(15).wrapping_add(0xa282_ead8);
        assert_eq!(stored, masked.to_le_bytes());
        Some(part)
    };
    checked(12, u64::from_le_bytes(checked(0, 8)?.try_into().unwrap()) as usize)
}

/// Requires a TensorBoard that is started now to show each row of `metrics.jsonl` once.
#[track_caller]
pub fn assert_shows_the_rows(folder: &Path) {
    Board::default().assert_shows_the_rows(folder);
}

/// Trains until the data fails at `batch`, if the run gets that far.
fn crash_at(batch: u64, folder: &Path) {
    let mut data = Samples::new(8);
    data.before = Box::new(move |at| if at == batch { Err("crash".into()) } else { Ok(()) });
    let mut settings = every_feature().0;
    settings.print_freq = 1;
    assert_eq!(fit(trainer(&settings, folder), data).is_err(), batch < 21);
}

#[test]
fn a_running_tensorboard_follows_every_resume() {
    let (folder, mut board) = (tempdir().unwrap(), Board::default());
    let mut earlier: Vec<Vec<u8>> = Vec::new();
    // Before the first checkpoint, twice after it, and twice to the end, which repeats the test.
    for batch in [5, 12, 13, 99, 99] {
        crash_at(batch, folder.path());
        board.assert_shows_the_rows(folder.path());
        assert_shows_the_rows(folder.path());
        let files = event_files(folder.path()).into_iter().map(|file| fs::read(file).unwrap());
        let files = Vec::from_iter(files);
        assert_eq!(files[..files.len() - 1], earlier);
        earlier = files;
    }
}

#[test]
fn a_file_without_a_start_that_is_torn_and_from_the_future_is_superseded() {
    let folder = tempdir().unwrap();
    crash_at(12, folder.path());
    let first = event_files(folder.path()).remove(0);
    let (bytes, mut kept) = (fs::read(&first).unwrap(), Vec::new());
    let mut rest = &bytes[..];
    while let Some(payload) = record(rest) {
        let whole = rest.split_off(..payload.len() + 16).unwrap();
        if Event::decode(payload).unwrap().session_log.is_none() {
            kept.extend(whole);
        }
    }
    kept.extend(&bytes[..20]);
    fs::remove_file(first).unwrap();
    fs::write(folder.path().join("events.out.tfevents.9000000000.railkit"), kept).unwrap();
    crash_at(99, folder.path());
    assert_shows_the_rows(folder.path());
}

#[test]
fn the_settings_are_there_as_text_and_each_start_adds_to_the_time() {
    let (folder, mut board) = (tempdir().unwrap(), Board::default());
    assert_eq!(time_spent(folder.path()), None);
    crash_at(12, folder.path());
    let first = time_spent(folder.path()).unwrap();
    let pause = Duration::from_secs(1);
    std::thread::sleep(pause);
    let resumed = Instant::now();
    crash_at(99, folder.path());
    let both = time_spent(folder.path()).unwrap();
    assert!(first < both && both < first + resumed.elapsed() + pause / 2, "{first:?} {both:?}");
    board.reload(folder.path());
    assert!(board.texts["settings"].contains("    settings.print_freq = 1\n"));
}
