//! Maps a local file into memory.
#![allow(unsafe_code)]

use std::fs::File;
use std::io;

use bytes::Bytes;

use crate::error::{Error, ErrorKind, Result};
use crate::location::MappedPath;

pub(super) fn map(path: &MappedPath) -> Result<Bytes> {
    // SAFETY: whoever made the `MappedPath` keeps the file unchanged for as long as the map lives.
    let map = File::open(path).and_then(|file| unsafe { memmap2::Mmap::map(&file) });
    map.map(Bytes::from_owner).map_err(|cause| {
        let error = Error::io("map the file", &cause);
        match cause.kind() {
            io::ErrorKind::NotFound => error.with_kind(ErrorKind::NotFound),
            _ => error,
        }
    })
}
