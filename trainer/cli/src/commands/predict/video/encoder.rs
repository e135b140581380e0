//! Frames to an MP4 file, without sound.

use std::fs::File;
use std::io::{Read, Seek, Write};
use std::path::Path;
use std::process::Stdio;

use anyhow::{Context, Result, bail};
use railkit_vision::{Image, Size};

use super::{Ffmpeg, Frame, Process, file_argument};

/// A longer gap between two frames is a jump of the clock, and is not filled.
const MAX_GAP_SECONDS: f64 = 60.0;

pub(in super::super) struct Encoder {
    process: Process,
    log: File,
    /// The frame that is on show, and the time at which the next one in the file would be.
    shown: Option<(Image, f64)>,
}

impl Encoder {
    /// Replaces `path`.
    pub fn start(path: &Path, size: Size, rate: f64) -> Result<Self> {
        let mut command = Ffmpeg::command();
        command.args(["-loglevel", "error", "-f", "rawvideo", "-pixel_format", "rgb24"]);
        command.args(["-video_size", &size.to_string(), "-framerate", &rate.to_string()]);
        // Every player takes 4:2:0, which needs even sides.
        command.args([
            "-i",
            "pipe:0",
            "-vf",
            "pad=ceil(iw/2)*2:ceil(ih/2)*2",
            "-pix_fmt",
            "yuv420p",
        ]);
        command.args(["-f", "mp4", "-y"]).arg(file_argument(path));
        // A file, which unlike a pipe never fills up and stops the program.
        let log = tempfile::tempfile()?;
        command.stdin(Stdio::piped()).stdout(Stdio::null()).stderr(log.try_clone()?);
        let process = Process(command.spawn().context("cannot start ffmpeg")?);
        Ok(Self { process, log, shown: None })
    }

    /// The file has a constant rate, so where the input's varies, frames are repeated or left out.
    pub fn add(&mut self, image: Image, Frame { time, rate, .. }: Frame) -> Result<()> {
        let (period, earlier) = (rate.recip(), self.shown.take());
        let earlier = earlier.filter(|(_, due)| (time - due).abs() <= MAX_GAP_SECONDS);
        let mut due = earlier.as_ref().map_or(time, |(_, due)| *due);
        while due < time + period / 2.0 {
            let repeated = earlier.as_ref().filter(|_| due < time - period / 2.0);
            let pixels = repeated.map_or(&image, |(earlier, _)| earlier).pixels();
            if self.process.0.stdin.as_mut().is_none_or(|pipe| pipe.write_all(pixels).is_err()) {
                self.finish()?;
                bail!("ffmpeg ended early");
            }
            due += period;
        }
        self.shown = Some((image, due));
        Ok(())
    }

    /// Waits until the file is complete.
    pub fn finish(&mut self) -> Result<()> {
        drop(self.process.0.stdin.take());
        let (status, mut log) = (self.process.0.wait()?, Vec::new());
        self.log.rewind().and_then(|()| (&self.log).take(4096).read_to_end(&mut log))?;
        match String::from_utf8_lossy(&log).lines().next() {
            Some(error) => bail!("ffmpeg says: {error}"),
            None if !status.success() => bail!("ffmpeg ended with {status}"),
            None => Ok(()),
        }
    }
}
