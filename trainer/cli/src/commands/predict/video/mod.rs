//! Videos, which the `ffmpeg` program decodes and encodes one frame at a time.

mod decoder;
mod encoder;

use std::ffi::OsString;
use std::io::ErrorKind;
use std::path::Path;
use std::process::{Child, Command, Stdio};

use anyhow::{Context, Result, bail};

pub(super) use self::encoder::Encoder;
use crate::console::shown;

const EXTENSIONS: [&str; 13] =
    ["mp4", "m4v", "mov", "mkv", "webm", "avi", "mpg", "mpeg", "wmv", "asf", "ts", "mts", "gif"];

pub(super) fn is_video(path: &Path) -> bool {
    path.extension().is_some_and(|own| EXTENSIONS.iter().any(|it| own.eq_ignore_ascii_case(it)))
}

/// A picture's place in its video.
#[derive(Clone, Copy)]
pub(super) struct Frame {
    /// From 0.
    pub number: u64,
    /// The seconds from the video's start until it is shown.
    pub time: f64,
    /// The video's usual frames a second.
    pub rate: f64,
    /// The video's length in seconds, if its file says.
    pub duration: Option<f64>,
}

/// The installed program.
pub(super) struct Ffmpeg {
    /// The option that keeps every frame, which version 5.1 renamed.
    sync_option: &'static str,
}

impl Ffmpeg {
    /// `video` is the file that needs it.
    pub fn find(video: &Path) -> Result<Self> {
        let help = match Self::command().args(["-h", "long"]).output() {
            Err(cause) if cause.kind() == ErrorKind::NotFound => bail!(
                "{} is a video, which needs the program ffmpeg; install it, and put it on the PATH",
                shown(video)
            ),
            help => help.context("cannot start ffmpeg")?,
        };
        let is_recent = String::from_utf8_lossy(&help.stdout).contains("-fps_mode");
        Ok(Self { sync_option: if is_recent { "-fps_mode" } else { "-vsync" } })
    }

    fn command() -> Command {
        let mut command = Command::new("ffmpeg");
        command.args(["-hide_banner", "-nostats", "-nostdin"]).stdin(Stdio::null());
        // Colour codes would hide the level of each line of its log.
        command.env("AV_LOG_FORCE_NOCOLOR", "1").env_remove("FFREPORT");
        // Ctrl-C must reach railkit alone, which then closes the video properly.
        #[cfg(unix)]
        std::os::unix::process::CommandExt::process_group(&mut command, 0);
        #[cfg(windows)]
        std::os::windows::process::CommandExt::creation_flags(
            &mut command,
            CREATE_NEW_PROCESS_GROUP,
        );
        command
    }
}

#[cfg(windows)]
const CREATE_NEW_PROCESS_GROUP: u32 = 0x200;

/// Without the protocol, ffmpeg would take a name with a colon for an address.
fn file_argument(path: &Path) -> OsString {
    OsString::from_iter(["file:".as_ref(), path.as_os_str()])
}

/// A running ffmpeg, which does not outlive this.
struct Process(Child);

impl Drop for Process {
    fn drop(&mut self) {
        // Both fail only if it has ended and been waited for.
        _ = self.0.kill().and_then(|()| self.0.wait());
    }
}
