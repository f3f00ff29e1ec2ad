//! Locations whose file is mapped into memory.
#![allow(unsafe_code)]

use std::path::{Path, PathBuf};
use std::sync::Arc;

use super::{Location, Source};
use crate::error::Result;
use crate::files;
use crate::store::Store;

impl Location {
    /// A local npy or safetensors file, which is mapped into memory when it is opened.
    ///
    /// A read of one contiguous, aligned, little-endian run then copies nothing: its slab points into
    /// the map, and keeps the map alive.
    ///
    /// # Safety
    ///
    /// Nothing may change or shorten the file while a handle or a slab from this location exists.
    /// Replacing it by a rename is safe.
    pub unsafe fn mapped(path: impl Into<PathBuf>) -> Location {
        Location::of(Source::Mapped(path.into()))
    }
}

pub(super) async fn open(path: &Path) -> Result<Arc<dyn Store>> {
    // SAFETY: only `Location::mapped` makes this source, and its caller vouched for the file.
    unsafe { files::map(path) }
}
