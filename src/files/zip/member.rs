//! One member of a zip.

use std::io::Read;
use std::ops::Range;
use std::sync::{Arc, OnceLock};

use bytes::Bytes;
use futures::{StreamExt, TryStreamExt, stream};
use rawzip::{CompressionMethod, ZipFileHeaderRecord};

use crate::error::{Error, Result};
use crate::files::blob::{Blob, run, slice};
use crate::files::content::{Content, Method, damaged};
use crate::files::crc::crc_mismatch;
use crate::files::window::{RANGE_BYTES, Window, check_length};
use crate::store::{BoxStream, ReadAt, Uninit};

const LOCAL_HEADER_LEN: u64 = 30;

/// Only the local header tells the length of its extra fields. Allowing this many saves a request.
const LIKELY_EXTRA_LEN: u64 = 128;

/// The limit on a decoded chunk, with an allowance for a codec's overhead.
const MAX_INFLATED_LEN: u64 = (2 << 30) + (64 << 20);

pub(in crate::files) struct Member {
    blob: Arc<Blob>,
    name: Arc<str>,
    header_offset: u64,
    stored_len: u64,
    size: u64,
    crc: u32,
    method: CompressionMethod,
    encrypted: bool,
    /// The stored bytes, once the local header has told where they begin.
    stored: OnceLock<Window>,
}

impl Member {
    pub(super) fn new(
        blob: &Arc<Blob>,
        name: Arc<str>,
        record: &ZipFileHeaderRecord<'_>,
    ) -> Member {
        Member {
            blob: blob.clone(),
            name,
            header_offset: record.local_header_offset(),
            stored_len: record.compressed_size_hint(),
            size: record.uncompressed_size_hint(),
            crc: record.crc32(),
            method: record.compression_method(),
            encrypted: record.flags().is_encrypted(),
            stored: OnceLock::new(),
        }
    }

    pub fn size(&self) -> u64 {
        self.size
    }

    pub fn is_stored(&self) -> bool {
        self.method == CompressionMethod::STORE
    }

    pub fn blob(&self) -> &Arc<Blob> {
        &self.blob
    }

    /// The content, for the direct path.
    pub async fn open(self: Arc<Self>) -> Result<Arc<dyn ReadAt>> {
        let Content { stored, .. } = self.locate(0).await?;
        Ok(match self.is_stored() {
            true => Arc::new(stored),
            false => Arc::new(Inflated { member: self, content: OnceLock::new() }),
        })
    }

    /// A range of the content. Nothing is fetched or inflated until the stream is polled.
    pub fn into_stream(self: Arc<Self>, range: Range<u64>) -> BoxStream<'static, Bytes> {
        let blocks = self.blob.blocks() || (self.blob.is_local() && !self.is_stored());
        let body = async move {
            let content = if self.is_stored() {
                let wanted =
                    if range.start == 0 && range.end <= RANGE_BYTES { range.end } else { 0 };
                let Content { stored, prefetched, .. } = self.locate(wanted).await?;
                if range.end > prefetched.len() as u64 {
                    return Ok(stored
                        .part(range.start, range.end - range.start, "the read")?
                        .into_stream());
                }
                stored.count(0, &prefetched)?;
                prefetched
            } else {
                self.inflate().await?
            };
            Ok(stream::iter([Ok(slice(&content, range))]).boxed())
        };
        stream::once(run(blocks, body)).try_flatten().boxed()
    }

    fn checked_method(&self) -> Result<Method> {
        match self.method {
            _ if self.encrypted => Err(Error::unsupported("the zip member is encrypted")),
            CompressionMethod::STORE if self.size == self.stored_len => Ok(Method::Stored),
            CompressionMethod::STORE => Err(Error::corrupt("the stored zip member has two sizes")),
            CompressionMethod::DEFLATE => Ok(Method::Deflate { size: self.size, crc: self.crc }),
            method => Err(Error::unsupported(format_args!(
                "the zip member has compression method {method}; only stored and deflated ones can be read"
            ))),
        }
    }

    /// Where the local header lies, with most likely the first `wanted` stored bytes.
    pub fn header_range(&self, wanted: u64) -> Result<Range<u64>> {
        self.checked_method()?;
        let present = self.blob.size().saturating_sub(self.header_offset);
        check_length("the zip member's header", LOCAL_HEADER_LEN, present)?;
        let len = LOCAL_HEADER_LEN + self.name.len() as u64 + LIKELY_EXTRA_LEN;
        let len = len.saturating_add(wanted.min(self.stored_len)).min(present);
        Ok(self.header_offset..self.header_offset + len)
    }

    /// Finds the stored bytes from those of a [`header_range`](Self::header_range).
    pub fn content(&self, header: &Bytes) -> Result<Content> {
        if !header.starts_with(b"PK\x03\x04") {
            return Err(Error::corrupt("the zip member's header is damaged"));
        }
        let field = |at: usize| u64::from(u16::from_le_bytes([header[at], header[at + 1]]));
        let (skip, len) = (LOCAL_HEADER_LEN + field(26) + field(28), header.len() as u64);
        let (file, method) = (Window::whole(&self.blob), self.checked_method()?);
        let stored = file.part(self.header_offset + skip, self.stored_len, "the zip member")?;
        let stored = self.stored.get_or_init(|| match method {
            Method::Stored => stored.checked(self.name.clone(), self.crc),
            _ => stored,
        });
        let prefetched = slice(header, skip.min(len)..(skip + self.stored_len).min(len));
        Ok(Content { stored: stored.clone(), method, prefetched })
    }

    /// Finds the stored bytes. If that takes a read, it brings the first `wanted` along.
    async fn locate(&self, wanted: u64) -> Result<Content> {
        match self.stored.get() {
            Some(stored) => Ok(Content::new(stored.clone(), self.checked_method()?)),
            None => self.content(&self.blob.read(self.header_range(wanted)?).await?),
        }
    }

    async fn inflate(self: &Arc<Self>) -> Result<Bytes> {
        let (size, method) = (self.size, self.checked_method()?);
        if size.max(self.stored_len) > MAX_INFLATED_LEN {
            return Err(Error::too_large(format_args!(
                "the deflated zip member {:?} holds {size} bytes; the limit is 2 GiB",
                self.name
            )));
        }
        let Content { stored: window, prefetched, .. } = self.locate(self.stored_len).await?;
        let stored = if prefetched.len() as u64 == window.len() {
            prefetched
        } else {
            window.read().await?
        };
        let member = self.clone();
        let inflate = move || {
            let mut content = Vec::new();
            let inflated = method.decoder(&stored).take(size + 1).read_to_end(&mut content);
            let within = |error: Error| error.context(format_args!("zip member {:?}", member.name));
            if inflated.map_err(|cause| within(damaged(&cause)))? as u64 != size {
                return Err(within(Error::corrupt(format_args!(
                    "it does not inflate to its size, {size} bytes"
                ))));
            }
            if zlib_rs::crc32::crc32(0, &content) != member.crc {
                return Err(crc_mismatch(&member.name));
            }
            Ok(content.into())
        };
        self.blob.compute(inflate).await.map_err(|error| error.at(self.blob.url()))
    }
}

/// A deflated member that is inflated at the first read, so that its size can be refused before.
struct Inflated {
    member: Arc<Member>,
    content: OnceLock<Result<Bytes>>,
}

impl Inflated {
    fn content(&self) -> &Result<Bytes> {
        self.content.get_or_init(|| pollster::block_on(self.member.inflate()))
    }
}

impl ReadAt for Inflated {
    fn size(&self) -> u64 {
        self.member.size
    }

    fn read_uninit<'a>(&self, offset: u64, buffer: &'a mut Uninit) -> Result<&'a mut [u8]> {
        self.content().as_ref().map_err(Error::clone)?.read_uninit(offset, buffer)
    }

    fn lend(&self, range: Range<u64>) -> Option<&[u8]> {
        self.content().as_ref().ok()?.lend(range)
    }
}
