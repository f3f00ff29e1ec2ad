//! Tells a file's format from its first bytes or, failing that, from its name.

use super::{content, idx, npy, safetensors};
use crate::error::{Error, Result, refuse_lfs_pointer};
use crate::store::split;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Format {
    Npy,
    /// Only a name says this. To a reader, the members tell an npz from any other zip.
    Npz,
    Zip,
    Safetensors,
    CheckpointIndex,
    Idx,
}

impl Format {
    /// The format that a key's ending suggests, in any letter case.
    pub(crate) fn from_name(key: &str) -> Option<Format> {
        const ENDINGS: [(&str, Format); 9] = [
            (".npy", Format::Npy),
            (".npz", Format::Npz),
            (".zip", Format::Zip),
            (".safetensors", Format::Safetensors),
            (".index.json", Format::CheckpointIndex),
            (".idx", Format::Idx),
            (".idx.gz", Format::Idx),
            ("-ubyte", Format::Idx),
            ("-ubyte.gz", Format::Idx),
        ];
        let name = split(key).1.to_ascii_lowercase();
        ENDINGS.into_iter().find(|(ending, _)| name.ends_with(ending)).map(|(_, format)| format)
    }

    pub(crate) fn is_writable(self) -> bool {
        matches!(self, Format::Npy | Format::Npz | Format::Safetensors | Format::Zip)
    }

    /// The format of a file of `size` bytes that starts with `head`.
    pub(super) fn of(head: &[u8], size: u64, key: &str) -> Result<Format> {
        refuse_lfs_pointer(head)?;
        let found = Format::from_magic(head, size);
        if found.is_none() && is_web_page(head) {
            let advice = "sign in, or use the link that downloads the file itself";
            return Err(Error::unsupported("this is an HTML page").advise(advice));
        }
        found.or_else(|| Format::from_name(key)).ok_or_else(|| {
            Error::unsupported("unknown format: not an npy, npz, safetensors, IDX or zip file")
        })
    }

    fn from_magic(head: &[u8], size: u64) -> Option<Format> {
        // Safetensors goes first: it starts with a length, which can look like any short magic.
        if safetensors::is_likely(head, size) {
            Some(Format::Safetensors)
        } else if head.starts_with(npy::MAGIC) {
            Some(Format::Npy)
        } else if head.starts_with(b"PK\x03\x04") || head.starts_with(b"PK\x05\x06") {
            Some(Format::Zip)
        } else if head.starts_with(content::GZIP_MAGIC) || idx::is_likely(head) {
            Some(Format::Idx)
        } else {
            let member = b"\"weight_map\"";
            let is_index = head.trim_ascii_start().starts_with(b"{")
                && head.windows(member.len()).any(|text| text == member);
            is_index.then_some(Format::CheckpointIndex)
        }
    }
}

/// Hosts send a page for signing in, or one that shows the file, under the file's own name.
fn is_web_page(head: &[u8]) -> bool {
    let text = head.trim_ascii_start().to_ascii_lowercase();
    text.starts_with(b"<!doctype html") || text.starts_with(b"<html")
}
