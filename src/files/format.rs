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
    /// Only a name says this, since a set of references must never open by surprise.
    JsonReferences,
    /// The same, of a folder.
    ParquetReferences,
}

impl Format {
    /// The format that a key's ending suggests, in any letter case.
    pub(crate) fn from_name(key: &str) -> Option<Format> {
        const ENDINGS: [(&str, Format); 12] = [
            (".npy", Format::Npy),
            (".npz", Format::Npz),
            (".zip", Format::Zip),
            (".safetensors", Format::Safetensors),
            (".index.json", Format::CheckpointIndex),
            (".json", Format::JsonReferences),
            (".parq", Format::ParquetReferences),
            (".parquet", Format::ParquetReferences),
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

    pub(crate) fn is_references(self) -> bool {
        matches!(self, Format::JsonReferences | Format::ParquetReferences)
    }

    /// The format of a file of `size` bytes that starts with `head`.
    pub(super) fn of(head: &[u8], size: u64, key: &str) -> Result<Format> {
        refuse_lfs_pointer(head)?;
        let found = Format::from_magic(head, size);
        if found.is_none() && is_web_page(head) {
            let advice = "sign in, or use the link that downloads the file itself";
            return Err(Error::unsupported("this is an HTML page").advise(advice));
        }
        if let (None, Some((what, reader))) = (found, needs_references(head)) {
            let advice = format!(
                "make references for it with VirtualiZarr or kerchunk, as in `json.dump(kerchunk.{reader}, \
                 open(\"refs.json\", \"w\"))`, and open those"
            );
            return Err(Error::unsupported(format_args!("this is {what} file")).advise(advice));
        }
        let named = Format::from_name(key).map(|named| match named {
            Format::CheckpointIndex if contains(head, b"\"refs\"") => Format::JsonReferences,
            named => named,
        });
        found.or(named).ok_or_else(|| {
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
            let is_index =
                head.trim_ascii_start().starts_with(b"{") && contains(head, b"\"weight_map\"");
            is_index.then_some(Format::CheckpointIndex)
        }
    }
}

fn contains(head: &[u8], word: &[u8]) -> bool {
    head.windows(word.len()).any(|text| text == word)
}

/// The kind of a file that is read through references, and the call in kerchunk that makes them.
fn needs_references(head: &[u8]) -> Option<(&'static str, &'static str)> {
    // A block of the writer's own may come before an HDF5 file's signature.
    let mut starts = [0].into_iter().chain((9..15).map(|power| 1 << power));
    if starts.any(|at| head.get(at..at + 8) == Some(b"\x89HDF\r\n\x1a\n")) {
        return Some(("a netCDF-4 or HDF5", "hdf.SingleHdf5ToZarr(url).translate()"));
    }
    match head.get(..4)? {
        b"CDF\x01" | b"CDF\x02" | b"CDF\x05" => {
            Some(("a classic netCDF", "netCDF3.NetCDF3ToZarr(url).translate()"))
        }
        b"II*\0" | b"MM\0*" | b"II+\0" | b"MM\0+" => Some(("a TIFF", "tiff.tiff_to_zarr(url)")),
        _ => None,
    }
}

/// Hosts send a page for signing in, or one that shows the file, under the file's own name.
fn is_web_page(head: &[u8]) -> bool {
    let text = head.trim_ascii_start().to_ascii_lowercase();
    text.starts_with(b"<!doctype html") || text.starts_with(b"<html")
}
