//! What the operating system's failures mean.

use std::io;
use std::path::Path;

use crate::error::{Error, ErrorKind, Mark};

/// Names what the operating system refused, and where.
pub(super) fn failed(doing: &'static str, path: &Path) -> impl FnOnce(io::Error) -> Error {
    move |cause| {
        let error = Error::io(doing, &cause).at(path.display());
        match cause.kind() {
            io::ErrorKind::StaleNetworkFileHandle => {
                error.with_kind(ErrorKind::Conflict).marked(Mark::Stale)
            }
            _ => error,
        }
    }
}

/// Like [`failed`]. FUSE may find no file at the path of one that is open.
pub(super) fn examining(path: &Path) -> impl FnOnce(io::Error) -> Error {
    move |cause| match is_absent(&cause) {
        true => replaced(path),
        false => failed("examine the file", path)(cause),
    }
}

/// The error for a file that must be opened again.
pub(super) fn replaced(path: &Path) -> Error {
    Error::new(ErrorKind::Conflict, "the file was replaced while it was being read")
        .at(path.display())
        .marked(Mark::Stale)
}

/// Whether a failure means that nothing is at the path.
pub(super) fn is_absent(cause: &io::Error) -> bool {
    matches!(cause.kind(), io::ErrorKind::NotFound | io::ErrorKind::NotADirectory)
}
