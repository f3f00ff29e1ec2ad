//! One member of a zip.

use std::ops::Range;
use std::sync::{Arc, OnceLock};

use bytes::Bytes;
use futures::{StreamExt, TryStreamExt, stream};
use rawzip::{CompressionMethod, ZipFileHeaderRecord};

use crate::chunks::Spool;
use crate::error::{Error, Result};
use crate::files::blob::{Blob, run, slice};
use crate::files::content::Content;
use crate::files::inflater::{Inflater, STEP_BYTES};
use crate::files::method::Method;
use crate::files::window::{RANGE_BYTES, Window, check_length};
use crate::store::{BoxStream, ReadAt, Uninit};

const LOCAL_HEADER_LEN: u64 = 30;

/// Only the local header tells the length of its extra fields. Allowing this many saves a request.
const LIKELY_EXTRA_LEN: u64 = 128;

/// A deflated member up to this size is inflated in one piece.
const MAX_WHOLE_BYTES: u64 = 32 << 20;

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
            } else if self.size <= MAX_WHOLE_BYTES {
                self.inflate().await?
            } else {
                let inflater = self.inflater().await?;
                return Ok(self.inflate_in_steps(inflater, range));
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
            CompressionMethod::DEFLATE64 => {
                Ok(Method::Deflate64 { size: self.size, crc: self.crc })
            }
            method => Err(Error::unsupported(format_args!(
                "the zip member has compression method {method}; only stored, Deflate and Deflate64 ones can be read"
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

    async fn inflater(&self) -> Result<Inflater> {
        let Content { stored, method, prefetched } = self.locate(RANGE_BYTES).await?;
        Ok(Inflater::new(stored, method, prefetched))
    }

    async fn inflate(&self) -> Result<Bytes> {
        let inflated = self.inflater().await?.next_here(self.size).await;
        inflated.map(|(_, content)| content).map_err(|error| self.name_in(error))
    }

    fn inflate_in_steps(
        self: Arc<Self>,
        inflater: Inflater,
        range: Range<u64>,
    ) -> BoxStream<'static, Bytes> {
        let Range { start, end } = range;
        let step = move |inflater: Inflater| async move {
            let at = inflater.position();
            if at >= end {
                return Ok(None);
            }
            let (inflater, part) = inflater.next(STEP_BYTES.min(end - at)).await?;
            let unwanted = start.saturating_sub(at).min(part.len() as u64);
            Ok(Some((part.slice(unwanted as usize..), inflater)))
        };
        stream::try_unfold(inflater, step).map_err(move |error| self.name_in(error)).boxed()
    }

    /// The content of a local member, in a temporary file if it is large.
    async fn inflate_for_ranges(&self) -> Result<Box<dyn ReadAt>> {
        if self.size <= MAX_WHOLE_BYTES {
            return Ok(Box::new(self.inflate().await?));
        }
        let (mut inflater, spool) = (self.inflater().await?, Spool::default());
        while inflater.position() < self.size {
            let part;
            (inflater, part) =
                inflater.next_here(STEP_BYTES).await.map_err(|it| self.name_in(it))?;
            spool.append(&part)?;
        }
        Ok(Box::new(spool))
    }

    fn name_in(&self, error: Error) -> Error {
        error.context(format_args!("zip member {:?}", self.name)).at(self.blob.url())
    }
}

/// A deflated member that is inflated at the first read, so that its size can be refused before.
struct Inflated {
    member: Arc<Member>,
    content: OnceLock<Result<Box<dyn ReadAt>>>,
}

impl Inflated {
    fn content(&self) -> &Result<Box<dyn ReadAt>> {
        self.content.get_or_init(|| pollster::block_on(self.member.inflate_for_ranges()))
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
