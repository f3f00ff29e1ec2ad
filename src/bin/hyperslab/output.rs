//! Standard output and standard error.

use std::fmt::Display;
use std::io::{self, BufWriter, IsTerminal, StdoutLock, Write};

use crate::escape;

/// Standard output, whose errors say what failed.
struct Stdout(StdoutLock<'static>);

fn explain(error: io::Error) -> io::Error {
    io::Error::new(error.kind(), format!("cannot write to standard output: {error}"))
}

impl Write for Stdout {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.0.write(bytes).map_err(explain)
    }

    fn flush(&mut self) -> io::Result<()> {
        self.0.flush().map_err(explain)
    }
}

/// Buffered standard output. Flush it at the end, or a full disk goes unnoticed.
pub fn stdout() -> impl Write {
    BufWriter::with_capacity(64 << 10, Stdout(io::stdout().lock()))
}

/// Writes lines that may hold text from a store.
pub fn print(lines: impl IntoIterator<Item = impl AsRef<str>>) -> anyhow::Result<()> {
    let mut out = stdout();
    for line in lines {
        writeln!(out, "{}", escape::plain(line.as_ref()))?;
    }
    Ok(out.flush()?)
}

/// The size of a terminal, in characters.
#[derive(Clone, Copy)]
pub struct Screen {
    pub rows: usize,
    pub columns: usize,
}

impl Default for Screen {
    fn default() -> Screen {
        Screen { rows: 24, columns: 80 }
    }
}

/// The terminal that standard output goes to, if it goes to one.
pub fn screen() -> Option<Screen> {
    let sized = |(rows, columns): (u16, u16)| Screen { rows: rows.into(), columns: columns.into() };
    let size = || console::Term::stdout().size_checked().map(sized).unwrap_or_default();
    io::stdout().is_terminal().then(size)
}

/// Whether standard output is known to go to a file, and so not to a pager either.
pub fn is_file() -> bool {
    std::fs::metadata("/dev/stdout").is_ok_and(|target| target.is_file())
}

/// Whether the error only says that our reader has left, as `head` does.
pub fn is_closed(error: &anyhow::Error) -> bool {
    error.downcast_ref::<io::Error>().is_some_and(|error| error.kind() == io::ErrorKind::BrokenPipe)
}

/// Writes one line to standard error.
pub fn report(message: impl Display) {
    let line = format!("hyperslab: {}\n", escape::plain(&message.to_string()));
    // There is nowhere left to tell of a failure here.
    let _ = io::stderr().write_all(line.as_bytes());
}
