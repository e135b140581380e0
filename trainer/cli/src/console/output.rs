//! Standard output, whose reader may leave early.

use std::io::{self, ErrorKind, Write};

/// Standard output for results. Once its reader has gone, as after `| head`, the rest is discarded,
/// so the command still does all its work and exits with the status of that work. Any other fault,
/// such as a full disk, is an error.
pub fn stdout() -> impl Write {
    Output(io::stdout())
}

struct Output(io::Stdout);

impl Write for Output {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        unless_closed(self.0.write(bytes), bytes.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        unless_closed(self.0.flush(), ())
    }
}

fn unless_closed<T>(result: io::Result<T>, discarded: T) -> io::Result<T> {
    result.or_else(|error| match error.kind() {
        ErrorKind::BrokenPipe => Ok(discarded),
        kind => Err(io::Error::new(kind, format!("cannot write to standard output: {error}"))),
    })
}
