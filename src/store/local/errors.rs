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

/// Whether a failure means that nothing is at the path.
pub(super) fn is_absent(cause: &io::Error) -> bool {
    matches!(cause.kind(), io::ErrorKind::NotFound | io::ErrorKind::NotADirectory)
}
