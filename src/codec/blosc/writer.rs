//! Writes frames, with the block sizes and levels that c-blosc would choose.
//!
//! LZ4 and zstd frames are put together here, which saves c-blosc's allocations and its slower
//! shuffle. The rarer codecs are left to c-blosc.

use std::ops::Range;

use super::frame::{self, Format, HEADER_LEN, Header, Shuffle};
use super::{Scratch, ffi};
use crate::codec::simd::{self, Simd};
use crate::error::{Error, Result};
use crate::metadata::{BloscCodec, BloscSettings, BloscShuffle};

const MAX_LEN: usize = i32::MAX as usize - HEADER_LEN;
/// c-blosc's readers refuse larger blocks.
const MAX_BLOCK_LEN: usize = (i32::MAX as usize - 255 * 4) / 3;
/// Shorter data is not worth compressing.
const MIN_LEN: usize = 128;

/// Writes a range of the data to a buffer of its length, byte-shuffled if the flag says so.
type Gather<'a> = &'a dyn Fn(Range<usize>, bool, &mut [u8]);

/// The data of a frame.
#[derive(Clone, Copy)]
pub(crate) enum Input<'a> {
    Bytes(&'a [u8]),
    /// Data that is collected block by block. It needs [`Writer::gathers`].
    Gathered(Gather<'a>),
}

impl Input<'_> {
    fn copy(self, range: Range<usize>, out: &mut [u8]) {
        match self {
            Input::Bytes(bytes) => out.copy_from_slice(&bytes[range]),
            Input::Gathered(gather) => gather(range, false, out),
        }
    }

    fn shuffle(self, range: Range<usize>, item_size: usize, out: &mut [u8]) {
        match self {
            Input::Bytes(bytes) => simd::shuffle(&bytes[range], out, item_size),
            Input::Gathered(gather) => gather(range, item_size > 1, out),
        }
    }
}

/// How to write frames for data of one length.
pub(crate) struct Writer {
    /// The header of a compressed frame, but for its stored length.
    pub header: Header,
    codec: BloscCodec,
    request: ffi::Request,
}

impl Writer {
    pub fn new(len: usize, item_size: usize, settings: &BloscSettings) -> Result<Writer> {
        let (codec, level) = (settings.inner, settings.level.min(9));
        let (name, format) = match codec {
            BloscCodec::Lz4 => (c"lz4", Format::Lz4),
            BloscCodec::Lz4Hc => (c"lz4hc", Format::Lz4),
            BloscCodec::BloscLz => (c"blosclz", Format::BloscLz),
            BloscCodec::Zlib => (c"zlib", Format::Zlib),
            BloscCodec::Zstd => (c"zstd", Format::Zstd),
            BloscCodec::Snappy => {
                return Err(Error::unsupported("Blosc with snappy can be read but not written"));
            }
        };
        if len > MAX_LEN {
            let cause = format_args!("Blosc takes at most {MAX_LEN} bytes, not {len}");
            return Err(Error::too_large(cause).advise("use smaller chunks"));
        }
        let (shuffle, shuffle_flag) = match settings.shuffle.for_items(item_size) {
            BloscShuffle::None => (Shuffle::None, 0),
            BloscShuffle::Bit => (Shuffle::Bit, frame::BIT_SHUFFLE),
            BloscShuffle::Byte | BloscShuffle::Auto => (Shuffle::Byte, frame::BYTE_SHUFFLE),
        };
        let item_size = if (1..=255).contains(&item_size) { item_size } else { 1 };
        let hint = settings.block_size.min(MAX_BLOCK_LEN);
        let request = ffi::Request { codec: name, level, shuffle, item_size, block_len: hint };
        let block_len = block_len(len, codec, &request);
        let split_flag = if splits(codec, item_size, block_len) { 0 } else { frame::UNSPLIT };
        let flags = shuffle_flag | split_flag | (format as u8) << frame::CODEC_SHIFT;
        let header = Header { flags, item_size, len, block_len, stored_len: 0 };
        Ok(Writer { header, codec, request })
    }

    /// The space that [`write`](Self::write) needs.
    pub fn max_len(&self) -> usize {
        HEADER_LEN + self.header.len
    }

    /// Whether it takes [`Input::Gathered`], and would ask for whole items of this size.
    pub fn gathers(&self, item_size: usize) -> bool {
        self.is_ours() && self.header.item_size == item_size
    }

    fn is_ours(&self) -> bool {
        matches!(self.codec, BloscCodec::Lz4 | BloscCodec::Zstd)
    }

    /// Writes a frame to the start of `out`, and gives its length.
    pub(in crate::codec) fn write(
        &self,
        input: Input,
        out: &mut [u8],
        scratch: &mut Scratch,
    ) -> Result<usize> {
        if let (Input::Bytes(bytes), false) = (input, self.is_ours()) {
            return ffi::compress(self.request, bytes, out);
        }
        let (mut header, out) = (self.header, &mut out[..self.max_len()]);
        let compresses = self.request.level > 0 && header.len >= MIN_LEN;
        let compressed = if compresses { self.write_blocks(input, out, scratch)? } else { None };
        header.stored_len = compressed.unwrap_or(out.len());
        if compressed.is_none() {
            header.flags |= frame::PLAIN;
            input.copy(0..header.len, &mut out[HEADER_LEN..]);
        }
        out[..HEADER_LEN].copy_from_slice(&header.to_bytes());
        Ok(header.stored_len)
    }

    /// Writes the table and the blocks. Gives their end, or `None` if a plain copy is shorter.
    fn write_blocks(
        &self,
        input: Input,
        out: &mut [u8],
        scratch: &mut Scratch,
    ) -> Result<Option<usize>> {
        let Scratch { shuffled, planes, zstd } = scratch;
        let mut zstd = self.zstd_context(zstd)?;
        let (header, size) = (&self.header, self.header.item_size);
        let mut at = header.head_len() as usize;
        for index in 0..header.blocks() {
            put_word(out, HEADER_LEN + 4 * index, at);
            let range = header.decoded_range(index);
            let (len, buffer) = (range.len(), shuffled.take(range.len())?);
            let block = match (header.shuffle(len), input) {
                (Shuffle::None, Input::Bytes(bytes)) => &bytes[range],
                (shuffle, _) => {
                    match shuffle {
                        Shuffle::None => input.copy(range, buffer),
                        Shuffle::Byte => input.shuffle(range, size, buffer),
                        Shuffle::Bit => {
                            let planes = planes.take(len)?;
                            input.shuffle(range, size, planes);
                            bit_shuffle(planes, size, buffer);
                        }
                    }
                    buffer
                }
            };
            for stream in block.chunks_exact(len / header.streams(len)) {
                let Some(space) = out.get_mut(at + 4..) else { return Ok(None) };
                let Some(len) = self.write_stream(stream, space, zstd.as_deref_mut()) else {
                    return Ok(None);
                };
                put_word(out, at, len);
                at += 4 + len;
            }
        }
        Ok(Some(at))
    }

    /// Compresses `stream`, or copies it if that is no longer. Gives `None` if `out` is too short.
    fn write_stream(
        &self,
        stream: &[u8],
        out: &mut [u8],
        zstd: Option<&mut zstd::bulk::Compressor>,
    ) -> Option<usize> {
        // With no more space than a copy takes, liblz4 gives up before it copies noise itself.
        let capacity = out.len().min(stream.len());
        let compressed = match zstd {
            Some(zstd) => zstd.compress_to_buffer(stream, out).ok(),
            None => {
                ffi::lz4_encode(stream, &mut out[..capacity], 10 - i32::from(self.request.level))
            }
        };
        compressed.filter(|&len| len < stream.len()).or_else(|| {
            out.get_mut(..stream.len())?.copy_from_slice(stream);
            Some(stream.len())
        })
    }

    /// The thread's zstd context at this writer's level, if it writes zstd.
    fn zstd_context<'a>(
        &self,
        cached: &'a mut Option<zstd::bulk::Compressor<'static>>,
    ) -> Result<Option<&'a mut zstd::bulk::Compressor<'static>>> {
        if self.codec != BloscCodec::Zstd {
            return Ok(None);
        }
        let level = match self.request.level {
            9 => zstd::zstd_safe::max_c_level(),
            level => 2 * i32::from(level) - 1,
        };
        let context = cached.get_or_insert_default();
        context.set_compression_level(level).map_err(|cause| Error::io("set up zstd", &cause))?;
        Ok(Some(context))
    }
}

fn put_word(out: &mut [u8], at: usize, value: usize) {
    out[at..at + 4].copy_from_slice(&(value as u32).to_le_bytes());
}

/// Turns a byte-shuffled block into a bit-shuffled one.
fn bit_shuffle(planes: &[u8], item_size: usize, out: &mut [u8]) {
    let (simd, items) = (Simd::detect(), planes.len() / item_size);
    let (planes, rest) = planes.split_at(items * item_size);
    for (plane, bits) in planes.chunks_exact(items).zip(out.chunks_exact_mut(items)) {
        simd.bit_shuffle(plane, bits);
    }
    out[planes.len()..].copy_from_slice(rest);
}

fn splits(codec: BloscCodec, item_size: usize, block_len: usize) -> bool {
    codec != BloscCodec::Zstd && frame::can_split(item_size, block_len)
}

/// The block size that c-blosc 1.21 picks for `len` bytes.
fn block_len(len: usize, codec: BloscCodec, request: &ffi::Request) -> usize {
    const KIB_BY_LEVEL: [usize; 10] = [8, 16, 32, 64, 128, 128, 256, 256, 256, 256];
    let ffi::Request { level, item_size, block_len: hint, .. } = *request;
    if len < item_size {
        return 1;
    }
    let thorough = matches!(codec, BloscCodec::Lz4Hc | BloscCodec::Zlib | BloscCodec::Zstd);
    let mut block = match hint {
        0 if len < 32 << 10 => len,
        0 if thorough && level == 9 => 1 << 20,
        0 => KIB_BY_LEVEL[usize::from(level)] << (10 + u32::from(thorough)),
        hint => hint.max(MIN_LEN),
    };
    if level > 0 && splits(codec, item_size, block) {
        block = (block.min(256 << 10) * item_size).clamp(64 << 10, 1 << 20);
    }
    // Whole items, even where c-blosc would follow a hint that is shorter than one.
    (block.min(len) / item_size).max(1) * item_size
}
