//! Filling a file from a server, through as many tries as make progress.

use std::error::Error;
use std::fs::File;
use std::io::{self, Read, Seek, SeekFrom, Write};
use std::time::Duration;

use ureq::Body;
use ureq::http::Response;

use super::client::{Client, Failure, header};
use crate::error::DownloadError;

const MAX_BYTES: u64 = 64 << 30;
/// Tries after the first that may fail in a row without bringing new bytes.
const RETRIES: u32 = 5;
/// It doubles with each of them.
const FIRST_PAUSE: Duration = Duration::from_millis(200);
const LONGEST_PAUSE: Duration = Duration::from_secs(60);

struct Download<'a> {
    client: &'a mut Client,
    file: &'a mut File,
    /// The size of the whole, and its strong ETag or its date, which show whether it has changed.
    length: Option<u64>,
    version: Option<String>,
}

/// Completes `file`, which is empty or holds the start of the download. `false` if the server has no such file.
pub(super) fn download(client: &mut Client, file: &mut File) -> Result<bool, DownloadError> {
    let mut download = Download { client, file, length: None, version: None };
    let (mut furthest, mut failures) = (download.written()?, 0);
    loop {
        let (error, asked) = match download.attempt() {
            Ok(found) => return Ok(found),
            Err(Failure::Permanent(error)) => return Err(error),
            Err(Failure::Transient(error, asked)) => (error, asked),
        };
        // A server without ranges that always breaks off at one place makes no progress.
        if download.written()? > furthest {
            (furthest, failures) = (download.written()?, 0);
        }
        if failures == RETRIES {
            return Err(DownloadError::RetriesExhausted {
                tries: RETRIES + 1,
                source: error.into(),
            });
        }
        let pause = asked.unwrap_or(FIRST_PAUSE * (1 << failures)).min(LONGEST_PAUSE);
        let cause = error.source().map(|cause| format!(": {cause}")).unwrap_or_default();
        tracing::warn!("{error}{cause}; trying again in {:.1} s", pause.as_secs_f32());
        std::thread::sleep(pause);
        failures += 1;
    }
}

impl Download<'_> {
    fn written(&mut self) -> Result<u64, DownloadError> {
        self.file.seek(SeekFrom::End(0)).map_err(DownloadError::CacheFile)
    }

    fn attempt(&mut self) -> Result<bool, Failure> {
        let (start, mut headers) = (self.written()?, Vec::new());
        if start > 0 {
            headers.push(("Range", format!("bytes={start}-")));
            headers.extend(self.version.clone().map(|version| ("If-Range", version)));
        }
        let Some(response) = self.client.get(&headers)? else { return Ok(false) };
        if response.status() == 200 {
            self.file.set_len(0).map_err(DownloadError::CacheFile)?;
            self.length = response.body().content_length();
            self.version = version(&response);
        } else if let Some(length) = self.continued_length(&response, start) {
            self.length = Some(length);
        } else {
            self.file.set_len(0).map_err(DownloadError::CacheFile)?;
            let error = DownloadError::NotResumed { url: self.client.address.to_string(), start };
            return Err(Failure::Transient(error, Some(Duration::ZERO)));
        }
        self.copy(response.into_body()).map(|()| true)
    }

    /// The size of the whole, if `response` has the same file from `start` on.
    fn continued_length(&self, response: &Response<Body>, start: u64) -> Option<u64> {
        let range = header(response, "content-range")?.strip_prefix(&format!("bytes {start}-"))?;
        let length = range.split_once('/')?.1.parse().ok()?;
        let has_changed = self.length.is_some_and(|earlier| earlier != length)
            || self.version.as_ref().zip(version(response)).is_some_and(|(old, new)| *old != new);
        (!has_changed).then_some(length)
    }

    fn copy(&mut self, body: Body) -> Result<(), Failure> {
        let url = self.client.address.to_string();
        tracing::info!("downloading {url}");
        let (mut written, body) = (self.written()?, body.into_reader());
        #[cfg(feature = "progress-bar")]
        let body = with_progress_bar(body, written, self.length);
        let (mut body, mut chunk) = (body, vec![0; 1 << 16]);
        let source = loop {
            if written.max(self.length.unwrap_or(0)) > MAX_BYTES {
                return Err(DownloadError::TooLarge { url, limit: MAX_BYTES }.into());
            }
            match body.read(&mut chunk) {
                Ok(0) if self.length.is_none_or(|length| written >= length) => return Ok(()),
                Ok(0) => break io::Error::other("the server sent only a part"),
                Ok(count) => {
                    self.file.write_all(&chunk[..count]).map_err(DownloadError::CacheFile)?;
                    written += count as u64;
                }
                Err(cause) => break cause,
            }
        };
        Err(Failure::Transient(DownloadError::BrokeOff { url, source }, None))
    }
}

#[cfg(feature = "progress-bar")]
fn with_progress_bar(body: impl Read, start: u64, length: Option<u64>) -> impl Read {
    use indicatif::{ProgressBar, ProgressFinish, ProgressStyle};
    let style = ProgressStyle::with_template("{bar:30} {bytes}/{total_bytes} {bytes_per_sec}");
    let bar = length.map_or_else(ProgressBar::hidden, ProgressBar::new);
    let bar = bar.with_style(style.expect("the template is valid")).with_position(start);
    bar.with_finish(ProgressFinish::AndClear).wrap_read(body)
}

fn version(response: &Response<Body>) -> Option<String> {
    let tag = header(response, "etag").filter(|tag| !tag.starts_with("W/"));
    tag.or_else(|| header(response, "last-modified")).map(String::from)
}
