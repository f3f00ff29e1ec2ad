//! Reads a zip's central directory, with one request for its end and one for any more of it.

use std::collections::BTreeMap;
use std::io;
use std::sync::Arc;

use bytes::Bytes;
use percent_encoding::{CONTROLS, percent_encode};
use rawzip::{MAX_CENTRAL_DIRECTORY_RECORD_SIZE, ReaderAt, ZipArchive, ZipLocator};

use super::member::Member;
use crate::error::{Error, Result};
use crate::files::blob::Blob;

/// Holds the end records even after the longest comment.
const TAIL_LEN: u64 = 65 << 10;
const MAX_DIRECTORY_LEN: u64 = 256 << 20;

/// The members by name. Of several with one name, the last counts.
pub(in crate::files) type Members = BTreeMap<Arc<str>, Arc<Member>>;

pub(in crate::files) async fn read_directory(blob: &Arc<Blob>) -> Result<Members> {
    let start = blob.size().saturating_sub(TAIL_LEN);
    let mut tail = Tail { start, bytes: blob.read_header(start..blob.size()).await? };
    let start = tail.locate()?.directory_offset();
    if start < tail.start {
        let len = blob.size() - start;
        if len > MAX_DIRECTORY_LEN {
            return Err(Error::too_large(format_args!(
                "the zip's central directory takes {len} bytes; the limit is 256 MiB"
            )));
        }
        let rest = blob.read_header(start..tail.start).await?;
        tail = Tail { start, bytes: [rest, tail.bytes].concat().into() };
    }
    let shared = blob.clone();
    blob.compute(move || members(&tail.locate()?, &shared)).await
}

fn members(archive: &ZipArchive<&Tail>, blob: &Arc<Blob>) -> Result<Members> {
    let mut buffer = vec![0; MAX_CENTRAL_DIRECTORY_RECORD_SIZE];
    let (mut records, mut members, mut count) =
        (archive.entries(&mut buffer), Members::new(), 0_u64);
    while let Some(record) = records.next_entry().map_err(damaged)? {
        count += 1;
        if !record.is_dir() {
            let name = record.file_path().as_bytes();
            // Replacement characters could make two names one, and so hide a member.
            let name: Arc<str> = str::from_utf8(name)
                .map_or_else(|_| percent_encode(name, CONTROLS).to_string().into(), Arc::from);
            // Old Windows tools write `a\0`, and tar `./a/0`. An npz's names are the caller's own.
            let name = match name.ends_with(".npy") {
                true => name,
                false => name.replace('\\', "/").trim_start_matches("./").into(),
            };
            members.insert(name.clone(), Arc::new(Member::new(blob, name, &record)));
        }
    }
    // A lost member would read as an absent chunk. Some writers let the count wrap at 16 bits.
    let promised = archive.entries_hint();
    if count < promised {
        return Err(damaged(format_args!("it has {count} of {promised} entries")));
    }
    Ok(members)
}

fn damaged(cause: impl std::fmt::Display) -> Error {
    Error::corrupt(format_args!("the zip's central directory is damaged or truncated: {cause}"))
}

/// The end of a file, from `start` on.
struct Tail {
    start: u64,
    bytes: Bytes,
}

impl Tail {
    fn locate(&self) -> Result<ZipArchive<&Tail>> {
        let locator = ZipLocator::new().max_search_space(TAIL_LEN);
        let end = self.start + self.bytes.len() as u64;
        locator
            .locate_in_reader(self, &mut vec![0; TAIL_LEN as usize], end)
            .map_err(|(_, cause)| damaged(cause))
    }
}

impl ReaderAt for Tail {
    fn read_at(&self, buffer: &mut [u8], offset: u64) -> io::Result<usize> {
        match offset.checked_sub(self.start) {
            Some(offset) => ReaderAt::read_at(&self.bytes[..], buffer, offset),
            None => Ok(0),
        }
    }
}
