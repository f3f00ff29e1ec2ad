//! The content of a file or a zip member, which may be deflated.

use std::io::{self, Read};

use bytes::Bytes;
use flate2::bufread::{DeflateDecoder, MultiGzDecoder};

use super::window::{Window, check_length};
use crate::error::{Error, Result};
use crate::metadata::{Codec, CodecKind, Member};

pub(super) const GZIP_MAGIC: &[u8] = b"\x1f\x8b\x08";

/// No deflate stream expands more than this.
const MAX_RATIO: u64 = 1032;

#[derive(Clone, Copy)]
pub(super) enum Method {
    Stored,
    Deflate { size: u64, crc: u32 },
    Gzip,
}

#[derive(Clone)]
pub(super) struct Content {
    pub stored: Window,
    pub method: Method,
    /// The first stored bytes, as far as they have been fetched.
    pub prefetched: Bytes,
}

impl Content {
    pub(super) fn new(stored: Window, method: Method) -> Content {
        Content { stored, method, prefetched: Bytes::new() }
    }

    async fn stored_prefix(&self, len: u64) -> Result<Bytes> {
        match len.min(self.stored.len()) {
            len if len <= self.prefetched.len() as u64 => Ok(self.prefetched.slice(..len as usize)),
            len => self.stored.prefix(len).await,
        }
    }

    /// Up to `len` leading bytes of the content.
    pub(super) async fn prefix(&self, len: u64) -> Result<Bytes> {
        if matches!(self.method, Method::Stored) {
            return self.stored_prefix(len).await;
        }
        // The second try allows for the longest gzip header and the most wasteful deflater.
        let mut content = Vec::new();
        for stored_len in [len + 512, 2 * len + (128 << 10)] {
            let stored = self.stored_prefix(stored_len).await?;
            content.clear();
            match self.method.decoder(&stored).take(len).read_to_end(&mut content) {
                Err(cause)
                    if cause.kind() == io::ErrorKind::UnexpectedEof
                        && stored_len < self.stored.len() => {}
                Err(cause) => return Err(damaged(&cause)),
                Ok(_) => break,
            }
        }
        Ok(content.into())
    }

    /// The chunk that holds the `len` bytes after `header`, and the codec that gets them out.
    pub(super) fn chunk(self, header: &[u8], len: u64) -> Result<(Window, Option<Codec>)> {
        let (what, skip) = ("the array's data", header.len() as u64);
        let most = self.stored.len().saturating_mul(MAX_RATIO);
        let (gzip, size, crc32) = match self.method {
            Method::Stored => {
                let data = self.stored.part(skip, len, what)?;
                self.stored.count(0, header)?;
                return Ok((data, None));
            }
            Method::Deflate { size, crc } => (false, size.min(most), Some(crc)),
            Method::Gzip => (true, most, None),
        };
        check_length(what, len, size.saturating_sub(skip))?;
        let codec = Codec(CodecKind::Member(Member { gzip, skip: header.len(), crc32 }));
        Ok((self.stored, Some(codec)))
    }
}

impl Method {
    pub(super) fn decoder<'a>(self, stored: &'a [u8]) -> Box<dyn Read + 'a> {
        match self {
            Method::Stored => Box::new(stored),
            Method::Deflate { .. } => Box::new(DeflateDecoder::new(stored)),
            Method::Gzip => Box::new(MultiGzDecoder::new(stored)),
        }
    }
}

pub(super) fn damaged(cause: &io::Error) -> Error {
    match cause.kind() {
        io::ErrorKind::OutOfMemory => Error::too_large("cannot decompress: out of memory"),
        _ => Error::corrupt(format_args!("cannot decompress the damaged data: {cause}")),
    }
}
