//! A video's frames: their pixels from ffmpeg's output, and their sizes and times from its log.

use std::io::{BufRead, BufReader, Read};
use std::path::{Path, PathBuf};
use std::process::{ChildStderr, ChildStdout, Stdio};
use std::sync::mpsc::{Receiver, Sender, channel};
use std::thread::{self, JoinHandle};

use anyhow::{Context, Result, anyhow, ensure};
use railkit_vision::{Image, MAX_PIXELS, Size};
use regex::Regex;

use super::{Ffmpeg, Frame, Process, file_argument};
use crate::console::shown;

/// Stands in for a frame rate that is unknown, or is only the resolution of a variable one's clock.
const USUAL_RATE: f64 = 30.0;
const MAX_RATE: f64 = 240.0;

/// The frames in order, and then an error if the file was damaged.
pub(in super::super) struct Frames {
    path: PathBuf,
    process: Process,
    pixels: ChildStdout,
    announced: Receiver<(Frame, Size)>,
    /// That of the first frame, to which ffmpeg scales the others.
    size: Option<Size>,
    /// Gives the log's first error. It is taken when the frames have ended.
    log: Option<JoinHandle<Option<String>>>,
}

impl Ffmpeg {
    /// Frames come upright, as a player shows them.
    pub fn decode(&self, path: &Path) -> Result<Frames> {
        let mut command = Self::command();
        // A playlist under a video's name must not reach the network.
        command.args(["-loglevel", "level+info", "-protocol_whitelist", "file", "-i"]);
        command.arg(file_argument(path)).args(["-map", "0:V:0", self.sync_option, "passthrough"]);
        command.args(["-vf", "format=rgb24,showinfo=checksum=0", "-f", "rawvideo", "pipe:1"]);
        let spawned = command.stdout(Stdio::piped()).stderr(Stdio::piped()).spawn();
        let mut process = Process(spawned.context("cannot start ffmpeg")?);
        let pipes = process.0.stdout.take().zip(process.0.stderr.take());
        let ((pixels, log), (announce, announced)) =
            (pipes.context("ffmpeg has no pipes")?, channel());
        let log = Some(thread::spawn(move || read_log(log, &announce)));
        Ok(Frames { path: path.to_owned(), process, pixels, announced, size: None, log })
    }
}

impl Frames {
    fn next_frame(&mut self) -> Result<Option<(Frame, Image)>> {
        let Ok((frame, size)) = self.announced.recv() else { return Ok(None) };
        let size = *self.size.get_or_insert(size);
        ensure!(size.area() <= MAX_PIXELS, "its frames have more than {MAX_PIXELS} pixels");
        let mut pixels = vec![0; size.area() * 3];
        // Whatever ended the output early is in the log.
        let is_whole = self.pixels.read_exact(&mut pixels).is_ok();
        Ok(Image::from_rgb(size, pixels).filter(|_| is_whole).map(|image| (frame, image)))
    }

    fn check_ending(&mut self, log: JoinHandle<Option<String>>) -> Result<()> {
        let status = self.process.0.wait()?;
        if let Some(error) = log.join().ok().flatten() {
            return Err(anyhow!("ffmpeg says: {error}"));
        }
        ensure!(status.success(), "ffmpeg ended with {status}");
        ensure!(self.size.is_some(), "it has no frame");
        Ok(())
    }
}

impl Iterator for Frames {
    type Item = Result<(Frame, Image)>;

    fn next(&mut self) -> Option<Self::Item> {
        let log = self.log.take()?;
        let error = match self.next_frame() {
            Ok(Some(frame)) => {
                self.log = Some(log);
                return Some(Ok(frame));
            }
            Ok(None) => self.check_ending(log).err()?,
            Err(error) => error,
        };
        Some(Err(error.context(format!("{} is damaged, or no video", shown(&self.path)))))
    }
}

/// Announces each frame that the filter `showinfo` logs, and returns the first error.
fn read_log(log: ChildStderr, announce: &Sender<(Frame, Size)>) -> Option<String> {
    // Each starts at a line's start, where no text of the file's own can stand.
    let [duration, clock, frame, error] = [
        r"^\[info\]   Duration: (\d+):(\d+):([\d.]+)",
        r"^\[Parsed_showinfo.*config in time_base: (\d+)/(\d+), frame_rate: (\d+)/(\d+)",
        r"^\[Parsed_showinfo.* n: *\d+ pts: *(\S+) .* s:(\d+)x(\d+) ",
        r"^(?:\[[^\]]* @ [^\]]*\] )*\[(?:error|fatal|panic)\] (.*)",
    ]
    .map(|pattern| Regex::new(pattern).expect("the patterns are valid"));
    let mut next = Frame { number: 0, time: 0.0, rate: USUAL_RATE, duration: None };
    let (mut tick, mut first_error) = (f64::NAN, None);
    for line in BufReader::new(log).split(b'\n').map_while(Result::ok) {
        let line = String::from_utf8_lossy(&line);
        if let Some([pts, width, height]) = numbers(&frame, &line) {
            // Without a time stamp, a frame follows the one before at the usual rate.
            next.time = Some(pts * tick).filter(|time| time.is_finite()).unwrap_or(next.time);
            announce.send((next, Size::new(width as u32, height as u32))).ok()?;
            (next.number, next.time) = (next.number + 1, next.time + next.rate.recip());
        } else if let Some([seconds, ticks, frames, per_seconds]) = numbers(&clock, &line) {
            let rate = frames / per_seconds;
            tick = seconds / ticks;
            next.rate = if rate > 0.0 && rate <= MAX_RATE { rate } else { USUAL_RATE };
        } else if let Some([hours, minutes, seconds]) = numbers(&duration, &line) {
            next.duration = Some((hours * 60.0 + minutes) * 60.0 + seconds);
        } else if let Some(found) = error.captures(&line) {
            first_error.get_or_insert_with(|| found[1].trim().to_owned());
        }
    }
    first_error
}

/// The groups of a match; NaN for one that is no number.
fn numbers<const N: usize>(pattern: &Regex, line: &str) -> Option<[f64; N]> {
    Some(pattern.captures(line)?.extract().1.map(|text: &str| text.parse().unwrap_or(f64::NAN)))
}
