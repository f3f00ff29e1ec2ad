//! The content of a file or a zip member, which may be deflated.

use std::io::{self, Read};

use bytes::Bytes;

use super::method::{Method, damaged};
use super::tensor::Decoding;
use super::window::{Window, check_length};
use crate::error::Result;
use crate::metadata::{Codec, CodecKind, Member};

pub(super) const GZIP_MAGIC: &[u8] = b"\x1f\x8b\x08";

/// A deflated array is streamed from this size on. A smaller one is decoded whole, as any chunk is.
const STREAMED_BYTES: u64 = 8 << 20;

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
            match self.method.decoder(&stored[..]).take(len).read_to_end(&mut content) {
                Err(cause)
                    if cause.kind() == io::ErrorKind::UnexpectedEof
                        && stored_len < self.stored.len() => {}
                Err(cause) => return Err(damaged(&cause)),
                // Deflate64's decoder takes the end of its input for that of the stream.
                Ok(read)
                    if (read as u64) < len && matches!(self.method, Method::Deflate64 { .. }) => {}
                Ok(_) => break,
            }
        }
        Ok(content.into())
    }

    /// The chunk that holds the `len` bytes after `header`, and what gets them out.
    pub(super) fn chunk(self, header: &[u8], len: u64) -> Result<(Window, Option<Decoding>)> {
        let (what, skip, method) = ("the array's data", header.len() as u64, self.method);
        check_length(what, len, method.max_size(self.stored.len()).saturating_sub(skip))?;
        let decoding = match method {
            Method::Stored => {
                self.stored.count(0, header)?;
                return Ok((self.stored.part(skip, len, what)?, None));
            }
            Method::Deflate { .. } | Method::Gzip if len < STREAMED_BYTES => {
                let crc32 = method.size_and_crc().map(|(_, crc)| crc);
                let member = Member { gzip: crc32.is_none(), skip: header.len(), crc32 };
                Decoding::Codec(Codec(CodecKind::Member(member)))
            }
            _ => Decoding::Stream(method, skip..skip + len),
        };
        Ok((self.stored, Some(decoding)))
    }
}
