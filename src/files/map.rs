//! Maps a local file into memory.
#![allow(unsafe_code)]

use std::fs::File;
use std::io;
use std::path::Path;
use std::sync::Arc;

use bytes::Bytes;

use super::blob::Blob;
use crate::error::{Error, ErrorKind, Result};
use crate::store::Store;

/// Opens a file as a store whose `get` answers with one slice of the map. It blocks.
///
/// # Safety
///
/// Nothing may change or truncate the file while the store, or any bytes from it, are alive.
pub(crate) unsafe fn map(path: &Path) -> Result<Arc<dyn Store>> {
    let place = path.display().to_string();
    // SAFETY: the caller keeps the file unchanged for as long as the map lives.
    let map = File::open(path).and_then(|file| unsafe { memmap2::Mmap::map(&file) });
    let map = map.map_err(|cause| {
        let error = Error::io("map the file", &cause).at(&place);
        match cause.kind() {
            io::ErrorKind::NotFound => error.with_kind(ErrorKind::NotFound),
            _ => error,
        }
    })?;
    let blob = Blob::from_memory(place.clone(), Bytes::from_owner(map));
    pollster::block_on(super::present(blob, &place, None)).map_err(|error| error.at(&place))
}
