//! The crate's one error type.

use std::fmt::{self, Display, Write};
use std::io;
use std::ops::Range;
use std::sync::Arc;
use std::time::Duration;

/// A result whose error is hyperslab's [`Error`].
pub type Result<T, E = Error> = std::result::Result<T, E>;

/// What went wrong, in enough detail to pick an HTTP status.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum ErrorKind {
    /// There is no array, group or file at the location.
    NotFound,
    /// A chunk is absent and the option `strict` is on.
    MissingChunk,
    /// Something is at the location already.
    AlreadyExists,
    /// A selection is malformed, or does not fit the array or the slab.
    InvalidSelection,
    /// Any other argument, URL or option is wrong, or a bucket does not exist.
    InvalidInput,
    /// Values have another data type than the one asked for, or a node is of the other kind.
    TypeMismatch,
    /// A size is past one of the limits.
    TooLarge,
    /// The store refused access, or there are no credentials.
    PermissionDenied,
    /// The store or the handle cannot be written to.
    ReadOnly,
    /// Stored data or metadata is damaged.
    Corrupt,
    /// The data needs a format, type or codec that hyperslab lacks, or the store lacks an operation.
    Unsupported,
    /// An object is not at the version that the request named.
    Conflict,
    /// The store did not answer, or failed in a way that may pass.
    Unavailable,
    /// The operating system or the store failed in a way that a retry will not mend.
    Io,
}

/// A failure, with its place and its cause.
///
/// Match on [`kind`](Error::kind), since the wording of messages may change. A message holds no
/// credentials, its control characters are escaped, and long quotes are shortened. It includes every
/// cause, so there is no [`source`](std::error::Error::source).
///
/// Each method names the kinds that are particular to it. Any call that reaches a store may also
/// fail as the store does: with [`PermissionDenied`](ErrorKind::PermissionDenied),
/// [`Unavailable`](ErrorKind::Unavailable) or [`Io`](ErrorKind::Io), with
/// [`Corrupt`](ErrorKind::Corrupt) for damaged metadata, and with [`ReadOnly`](ErrorKind::ReadOnly)
/// if it writes.
///
/// ```
/// # #[tokio::main] async fn main() {
/// # let folder = tempfile::tempdir().unwrap();
/// # let place = folder.path().join("nothing.zarr");
/// use hyperslab::{Array, ErrorKind};
///
/// let error = Array::open(&place).await.unwrap_err();
/// assert_eq!(error.kind(), ErrorKind::NotFound);
/// assert!(error.to_string().contains("nothing.zarr"));
/// # }
/// ```
#[derive(Clone)]
pub struct Error(Arc<Inner>);

#[derive(Clone)]
struct Inner {
    kind: ErrorKind,
    place: Option<String>,
    message: String,
    rows: Option<Range<u64>>,
    mark: Option<Mark>,
    wait: Option<Duration>,
}

/// A cause that is treated apart from others of its kind.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Mark {
    /// No connection could be made. That is often a typo, so it is retried only briefly.
    Unreachable,
    /// It was retried for as long as is allowed, so no outer loop tries again.
    GivenUp,
    /// A plain 403, which some stores give for an absent key.
    Forbidden,
    /// A key was written too soon after its last write, which GCS refuses.
    KeyRate,
    /// An object is longer than its reader allows.
    Oversized,
    /// Another host replaced a file while it was open, so it must be opened again.
    Stale,
    /// A swap was not tried, since another process has claimed the file.
    Deferred,
    /// A selection would fit a longer array.
    PastTheEnd,
}

impl Error {
    /// Makes an error, for a [`Store`](crate::store::Store) or a token source of your own.
    pub fn new(kind: ErrorKind, message: impl Display) -> Error {
        let message = brief(message);
        Error(Arc::new(Inner { kind, place: None, message, rows: None, mark: None, wait: None }))
    }

    /// The kind of failure.
    pub fn kind(&self) -> ErrorKind {
        self.0.kind
    }

    /// The rows that a failed append had reserved. Write the same slab to them to finish it.
    pub fn reserved_rows(&self) -> Option<Range<u64>> {
        self.0.rows.clone()
    }

    pub(crate) fn corrupt(message: impl Display) -> Error {
        Error::new(ErrorKind::Corrupt, message)
    }

    pub(crate) fn unsupported(message: impl Display) -> Error {
        Error::new(ErrorKind::Unsupported, message)
    }

    pub(crate) fn invalid(message: impl Display) -> Error {
        Error::new(ErrorKind::InvalidInput, message)
    }

    pub(crate) fn too_large(message: impl Display) -> Error {
        Error::new(ErrorKind::TooLarge, message)
    }

    pub(crate) fn oversized(limit: u64) -> Error {
        Error::too_large(format_args!("its size is past the limit of {limit} bytes"))
            .marked(Mark::Oversized)
    }

    pub(crate) fn mismatch(message: impl Display) -> Error {
        Error::new(ErrorKind::TypeMismatch, message)
    }

    /// A failure of the operating system while `doing` something.
    pub(crate) fn io(doing: impl Display, cause: &io::Error) -> Error {
        let kind = match cause.kind() {
            io::ErrorKind::PermissionDenied => ErrorKind::PermissionDenied,
            io::ErrorKind::ReadOnlyFilesystem => ErrorKind::ReadOnly,
            _ => ErrorKind::Io,
        };
        Error::new(kind, format_args!("cannot {doing}: {cause}"))
    }

    /// The error for a task or a job that ended without an answer.
    pub(crate) fn task_lost() -> Error {
        Error::new(ErrorKind::Io, "a task panicked, or its runtime shut down")
    }

    pub(crate) fn unreachable(message: impl Display) -> Error {
        Error::new(ErrorKind::Unavailable, message).marked(Mark::Unreachable)
    }

    pub(crate) fn marked(self, mark: Mark) -> Error {
        self.edit(|inner| inner.mark = Some(mark))
    }

    pub(crate) fn is(&self, mark: Mark) -> bool {
        self.0.mark == Some(mark)
    }

    /// Names the place of the failure. The first place given stays, as it is the most exact.
    pub(crate) fn at(self, place: impl Display) -> Error {
        self.edit(|inner| _ = inner.place.get_or_insert_with(|| brief(place)))
    }

    /// Puts what was being handled before the cause.
    pub(crate) fn context(self, what: impl Display) -> Error {
        self.edit(|inner| inner.message = format!("{}: {}", brief(what), inner.message))
    }

    /// Adds a consequence or a remedy after the cause.
    pub(crate) fn advise(self, advice: impl Display) -> Error {
        self.edit(|inner| inner.message = format!("{}; {}", inner.message, brief(advice)))
    }

    pub(crate) fn with_kind(self, kind: ErrorKind) -> Error {
        self.edit(|inner| inner.kind = kind)
    }

    /// Notes how long the store asked to be left alone, as by `Retry-After`.
    pub(crate) fn with_wait(self, wait: Duration) -> Error {
        self.edit(|inner| inner.wait = Some(wait))
    }

    pub(crate) fn wait(&self) -> Option<Duration> {
        self.0.wait
    }

    pub(crate) fn with_rows(self, rows: Range<u64>) -> Error {
        self.edit(|inner| inner.rows = Some(rows))
    }

    fn edit(mut self, change: impl FnOnce(&mut Inner)) -> Error {
        change(Arc::make_mut(&mut self.0));
        self
    }
}

/// Cuts the middle out of long text. Messages quote names, types and values of any size, and their
/// own words stand before and after the quote.
fn brief(text: impl Display) -> String {
    const KEPT_AT_EACH_END: usize = 300;
    let text = text.to_string();
    if text.len() <= 3 * KEPT_AT_EACH_END {
        return text;
    }
    let head = text.floor_char_boundary(KEPT_AT_EACH_END);
    let tail = text.ceil_char_boundary(text.len() - KEPT_AT_EACH_END);
    format!("{}[… {} bytes …]{}", &text[..head], tail - head, &text[tail..])
}

/// Refuses a Git LFS pointer, which stands in for a file whose content was never fetched.
pub(crate) fn refuse_lfs_pointer(content: &[u8]) -> Result<()> {
    if content.starts_with(b"version https://git-lfs") {
        return Err(Error::corrupt("this is a Git LFS pointer, not the data; run `git lfs pull`"));
    }
    Ok(())
}

impl Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let place = self.0.place.iter().flat_map(|place| place.chars().chain(": ".chars()));
        // Messages quote names from stores, and end up in terminals and logs.
        place.chain(self.0.message.chars()).try_for_each(|c| {
            if c.is_control() { write!(f, "{}", c.escape_default()) } else { f.write_char(c) }
        })
    }
}

impl fmt::Debug for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:?}: {self}", self.0.kind)
    }
}

impl std::error::Error for Error {}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_message_gives_place_cause_and_remedy() {
        let error = Error::corrupt("cut short").context("zstd").at("a/0.0").at("a").advise("redo");
        assert_eq!(error.to_string(), "a/0.0: zstd: cut short; redo");
        assert_eq!(size_of::<Error>(), size_of::<usize>());
    }

    #[test]
    fn long_text_is_cut_wherever_it_stands() {
        let long = "é".repeat(1 << 20);
        let error = Error::invalid(format_args!("a `{long}` is bad")).context(&long);
        let message = error.at(&long).advise(format_args!("try {long}!")).to_string();
        assert!(message.len() < 2600, "{message}");
        assert!(message.contains(": a `éé") && message.contains("éé` is bad; try éé"), "{message}");
        assert!(message.starts_with(&format!("{}[… 2096552 bytes …]é", "é".repeat(150))));
    }

    #[test]
    fn control_codes_are_escaped() {
        let error = Error::invalid("no codec \u{1b}[2J").at("a\nb");
        assert_eq!(error.to_string(), r"a\nb: no codec \u{1b}[2J");
    }
}
