//! Standard output and standard error.

use std::fmt::Display;
use std::io::{self, BufWriter, StdoutLock, Write};

use crate::escape;

/// Buffered standard output. Flush it at the end, or a full disk goes unnoticed.
pub fn stdout() -> BufWriter<StdoutLock<'static>> {
    BufWriter::with_capacity(64 << 10, io::stdout().lock())
}

/// Whether the error only says that our reader has left, as `head` does.
pub fn is_closed(error: &anyhow::Error) -> bool {
    error.downcast_ref::<io::Error>().is_some_and(|error| error.kind() == io::ErrorKind::BrokenPipe)
}

/// Writes one line to standard error.
pub fn report(message: impl Display) {
    // There is nowhere left to tell of a failure here.
    let _ = writeln!(io::stderr(), "hyperslab: {}", escape::plain(&message.to_string()));
}
