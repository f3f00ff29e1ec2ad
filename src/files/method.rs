//! How a file or a zip member is compressed.

use std::io::{self, BufRead, Read};

use deflate64::Deflate64Decoder;
use flate2::bufread::{DeflateDecoder, MultiGzDecoder};

use crate::error::Error;

#[derive(Clone, Copy)]
pub(super) enum Method {
    Stored,
    Deflate { size: u64, crc: u32 },
    Deflate64 { size: u64, crc: u32 },
    Gzip,
}

impl Method {
    pub(super) fn decoder<'a>(self, stored: impl BufRead + Send + 'a) -> Box<dyn Read + Send + 'a> {
        match self {
            Method::Stored => Box::new(stored),
            Method::Deflate { .. } => Box::new(DeflateDecoder::new(stored)),
            Method::Deflate64 { .. } => Box::new(Deflate64Decoder::with_buffer(stored)),
            Method::Gzip => Box::new(MultiGzDecoder::new(stored)),
        }
    }

    /// What a zip says of the inflated content. gzip's decoder does its own checking.
    pub(super) fn size_and_crc(self) -> Option<(u64, u32)> {
        match self {
            Method::Deflate { size, crc } | Method::Deflate64 { size, crc } => Some((size, crc)),
            Method::Stored | Method::Gzip => None,
        }
    }

    /// The most that this many stored bytes hold.
    pub(super) fn max_size(self, stored_len: u64) -> u64 {
        let max_ratio = match self {
            Method::Stored => 1,
            Method::Deflate { .. } | Method::Gzip => 1032,
            Method::Deflate64 { .. } => 1 << 15,
        };
        let stated = self.size_and_crc().map_or(u64::MAX, |(size, _)| size);
        stored_len.saturating_mul(max_ratio).min(stated)
    }
}

pub(super) fn damaged(cause: &io::Error) -> Error {
    match cause.kind() {
        io::ErrorKind::OutOfMemory => Error::too_large("cannot decompress: out of memory"),
        _ => Error::corrupt(format_args!("cannot decompress the damaged data: {cause}")),
    }
}
