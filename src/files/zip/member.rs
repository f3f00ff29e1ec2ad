//! One member of a zip.

use std::io::Read;
use std::ops::Range;
use std::sync::{Arc, OnceLock};

use bytes::Bytes;
use futures::{StreamExt, TryStreamExt, stream};
use rawzip::{CompressionMethod, ZipFileHeaderRecord};

use super::tally::crc_mismatch;
use crate::error::{Error, Result};
use crate::files::blob::{Blob, cut, drive};
use crate::files::npy;
use crate::files::packed::{Packed, Packing, damaged};
use crate::files::tensor::Tensor;
use crate::files::window::{PIECE_LEN, Window};
use crate::store::{BoxStream, ReadAt, Uninit};

const LOCAL_HEADER_LEN: u64 = 30;

/// Only the local header tells the length of its extra fields. Allowing this many saves a request.
const LIKELY_EXTRA_LEN: u64 = 128;

/// The limit on a decoded chunk, and room for a codec's overhead.
const MAX_INFLATED_LEN: u64 = (2 << 30) + (64 << 20);

pub(crate) struct Member {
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

    pub(in crate::files) fn size(&self) -> u64 {
        self.size
    }

    pub(in crate::files) fn is_stored(&self) -> bool {
        self.method == CompressionMethod::STORE
    }

    pub(in crate::files) async fn read_npy(&self) -> Result<Tensor> {
        let (stored, lead) = self.locate(2 * npy::LIKELY_HEADER_LEN, true).await?;
        npy::read_member(Packed { stored, packing: self.packing()?, lead }).await
    }

    /// The content, for the direct path.
    pub(in crate::files) async fn open(self: Arc<Self>) -> Result<Arc<dyn ReadAt>> {
        let (stored, _) = self.locate(0, false).await?;
        Ok(match self.is_stored() {
            true => Arc::new(stored),
            false => Arc::new(Inflated { member: self, content: OnceLock::new() }),
        })
    }

    /// A range of the content. Nothing is fetched or inflated until the stream is polled.
    pub(in crate::files) fn into_stream(
        self: Arc<Self>,
        range: Range<u64>,
    ) -> BoxStream<'static, Bytes> {
        let blocks = self.blob.blocks() || (self.blob.is_at_hand() && !self.is_stored());
        let body = async move {
            let content = if self.is_stored() {
                let wanted = if range.start == 0 && range.end <= PIECE_LEN { range.end } else { 0 };
                let (stored, lead) = self.locate(wanted, false).await?;
                if range.end > lead.len() as u64 {
                    return Ok(stored
                        .part(range.start, range.end - range.start, "the read")?
                        .into_stream());
                }
                stored.count(0, &lead)?;
                lead
            } else {
                self.inflate().await?
            };
            Ok(stream::iter([Ok(cut(&content, range))]).boxed())
        };
        stream::once(drive(blocks, body)).try_flatten().boxed()
    }

    fn packing(&self) -> Result<Packing> {
        match self.method {
            _ if self.encrypted => Err(Error::unsupported("the zip member is encrypted")),
            CompressionMethod::STORE if self.size == self.stored_len => Ok(Packing::Plain),
            CompressionMethod::STORE => Err(Error::corrupt("the stored zip member has two sizes")),
            CompressionMethod::DEFLATE => Ok(Packing::Deflate { size: self.size, crc: self.crc }),
            method => Err(Error::unsupported(format_args!(
                "the zip member has compression method {method}; only stored and deflated ones can be read"
            ))),
        }
    }

    /// Finds the stored bytes, and gives as many of the first `wanted` as came with the header.
    async fn locate(&self, wanted: u64, from_head: bool) -> Result<(Window, Bytes)> {
        let packing = self.packing()?;
        if let Some(stored) = self.stored.get() {
            return Ok((stored.clone(), Bytes::new()));
        }
        let (file, wanted) = (Window::whole(&self.blob), wanted.min(self.stored_len));
        let present = self.blob.size().saturating_sub(self.header_offset);
        let len = LOCAL_HEADER_LEN + self.name.len() as u64 + LIKELY_EXTRA_LEN;
        let len = len.saturating_add(wanted).min(present).max(LOCAL_HEADER_LEN);
        let header = file.part(self.header_offset, len, "the zip member's header")?;
        let header = if from_head { header.prefix(len).await? } else { header.read().await? };
        if !header.starts_with(b"PK\x03\x04") {
            return Err(Error::corrupt("the zip member's header is damaged"));
        }
        let field = |at: usize| u64::from(u16::from_le_bytes([header[at], header[at + 1]]));
        let skip = LOCAL_HEADER_LEN + field(26) + field(28);
        let stored = file.part(self.header_offset + skip, self.stored_len, "the zip member")?;
        let stored = self.stored.get_or_init(|| match packing {
            Packing::Plain => stored.checked(self.name.clone(), self.crc),
            _ => stored,
        });
        Ok((stored.clone(), cut(&header, skip.min(len)..(skip + wanted).min(len))))
    }

    async fn inflate(self: &Arc<Self>) -> Result<Bytes> {
        let (size, packing) = (self.size, self.packing()?);
        if size.max(self.stored_len) > MAX_INFLATED_LEN {
            return Err(Error::too_large(format_args!(
                "the deflated zip member {:?} holds {size} bytes; the limit is 2 GiB",
                self.name
            )));
        }
        let (window, lead) = self.locate(self.stored_len, false).await?;
        let stored = if lead.len() as u64 == window.len() { lead } else { window.read().await? };
        let member = self.clone();
        let inflate = move || {
            let mut content = Vec::new();
            let inflated = packing.decoder(&stored).take(size + 1).read_to_end(&mut content);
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
