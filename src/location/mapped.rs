//! The path of a file that may be mapped into memory.
#![allow(unsafe_code)]

use std::fmt;
use std::path::{Path, PathBuf};

/// A path whose file stays unchanged while it is mapped.
#[derive(Clone)]
pub(crate) struct MappedPath(PathBuf);

impl MappedPath {
    /// # Safety
    ///
    /// Nothing may change or shorten the file while a map of it, or any bytes from one, are alive.
    pub(super) unsafe fn new(path: PathBuf) -> MappedPath {
        MappedPath(path)
    }
}

impl AsRef<Path> for MappedPath {
    fn as_ref(&self) -> &Path {
        &self.0
    }
}

impl fmt::Display for MappedPath {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.display().fmt(f)
    }
}
