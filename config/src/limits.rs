//! The sizes past which input is refused with [`Error::Limit`].

use crate::error::{Error, Report, Result};
use crate::source::Span;
use crate::tree::Node;

/// Bytes in all the files of one config.
pub const FILE_BYTES: usize = 16 << 20;
/// Files in one config. A file that is included twice counts twice.
pub const FILES: usize = 4096;
/// Levels of maps and lists, and also of includes.
pub const DEPTH: usize = 64;
/// Values in one config, with every copy that an alias or an interpolation makes.
pub const VALUES: usize = 1_000_000;
/// Bytes of text in one config, with every copy that an alias or an interpolation makes.
pub const TEXT_BYTES: usize = 32 << 20;
/// Values that may wait on each other while one interpolation is resolved.
pub const REFERENCES: usize = 128;

/// What one load or one resolution has used so far.
#[derive(Default)]
pub(crate) struct Budget {
    values: usize,
    text_bytes: usize,
}

impl Budget {
    /// Counts one value that lies `depth` levels down and holds `text_bytes` of text.
    pub fn spend(&mut self, text_bytes: usize, depth: usize, at: &Span) -> Result<()> {
        self.values += 1;
        self.text_bytes += text_bytes;
        if depth > DEPTH {
            Err(too_deep(at))
        } else if self.values > VALUES {
            Err(exceeded(format!("the config expands to more than {VALUES} values"), at))
        } else if self.text_bytes > TEXT_BYTES {
            let mib = TEXT_BYTES >> 20;
            Err(exceeded(format!("the config expands to more than {mib} MiB of text"), at))
        } else {
            Ok(())
        }
    }

    /// Counts a copy at its full size. Copies share memory, but whoever reads them pays in full.
    pub fn spend_on_copy(&mut self, node: &Node, depth: usize, at: &Span) -> Result<()> {
        let keys = node.as_map().map_or(0, |map| map.keys().map(String::len).sum());
        self.spend(keys + node.as_text().map_or(0, str::len), depth, at)?;
        node.children().try_for_each(|child| self.spend_on_copy(child, depth + 1, at))
    }
}

pub(crate) fn too_deep(at: &Span) -> Error {
    exceeded(format!("nested more than {DEPTH} levels deep"), at)
}

pub(crate) fn exceeded(message: String, at: &Span) -> Error {
    Error::Limit(Report::at(at, message))
}
