//! One codec, made ready for the data that reaches it.

use std::ops::Range;

use crate::codec::filters::{BitRound, Numeric, Predictor, checksum, json, packbits};
use crate::codec::streams::deflate::Wrapper;
use crate::codec::streams::{Contexts, Size, bz2, lz4, lzma, lzw, pcodec, sized};
use crate::codec::walk::Walk;
use crate::codec::{blosc, simd};
use crate::dtype::DataType;
use crate::error::{Error, Result};
use crate::metadata::{
    Checksum, Codec, CodecKind, Compression, Decoder, Flow, LzmaFormat, Member, read_only,
};

/// The bytes allowed for headers, padding and trailing bytes around compressed data.
pub(crate) const MAX_OVERHEAD: usize = 1 << 20;

/// The most that pcodec adds for each of its pages.
const PCODEC_PAGE_OVERHEAD: usize = 256;

pub(super) struct Stage {
    pub name: String,
    pub action: Action,
    /// The size of the decoded side.
    pub size: Size,
}

pub(super) enum Action {
    Compress { compression: Compression, item_size: usize, data_type: Option<DataType> },
    Lzw,
    Predictor(Predictor),
    Json,
    Shuffle(usize),
    Numeric(Numeric),
    BitRound(BitRound),
    PackBits,
    Checksum { algorithm: Checksum, at_end: bool },
    Member(Member),
    Shaped(Box<dyn ShapedCodec>),
}

/// A codec that knows the shape of a chunk, and so comes from the pipeline.
pub(crate) trait ShapedCodec: Send + Sync {
    fn stored_size(&self, decoded: Size) -> Size;

    fn check_writable(&self) -> Result<()>;

    /// Returns how many leading bytes of `out` are the result. Only `wanted` items need be right.
    fn decode(&self, src: &[u8], wanted: Option<&Walk>, out: &mut Vec<u8>) -> Result<usize>;

    fn encode(&self, src: &[u8], out: &mut Vec<u8>) -> Result<usize>;
}

/// Makes the next such codec of a chain, for a decoded side of this size.
pub(crate) type MakeShaped<'a> =
    &'a mut dyn FnMut(&Codec, &Flow, Size) -> Result<Box<dyn ShapedCodec>>;

/// Where a stage left its result.
pub(super) enum Produced {
    InSource(Range<usize>),
    InOutput(Range<usize>),
}

impl Stage {
    /// None if the codec changes nothing.
    pub(super) fn new(
        codec: &Codec,
        flow: &Flow,
        size: Size,
        shaped: MakeShaped,
    ) -> Result<Option<Stage>> {
        let whole_items = |item_size| match size {
            Size::Exact(len) => count_items(len, item_size).map(drop),
            Size::AtMost(_) => Ok(()),
        };
        let action = match &codec.0 {
            CodecKind::Identity => None,
            #[cfg(not(feature = "pcodec"))]
            CodecKind::Compress(Compression::Pcodec(_)) => return Err(pcodec::missing()),
            CodecKind::Compress(compression) => {
                if let Compression::Lzma(settings) = compression
                    && settings.format == LzmaFormat::Raw
                {
                    lzma::check(settings)?;
                }
                let item_size = flow.compressed_item_size();
                let data_type = flow.items.as_ref().map(|items| items.data_type.clone());
                Some(Action::Compress { compression: compression.clone(), item_size, data_type })
            }
            CodecKind::ReadOnly { decoder, .. } => Some(match decoder {
                Decoder::Lzw => Action::Lzw,
                Decoder::Predictor(it) => {
                    Action::Predictor(Predictor::new(it, flow.items.as_ref())?)
                }
                Decoder::Json => Action::Json,
            }),
            CodecKind::Shuffle { size } => {
                // numcodecs refuses a remainder. netCDF-C, which gives no size, copies it.
                size.map_or(Ok(()), whole_items)?;
                Some(size.unwrap_or(flow.item_size)).filter(|&size| size > 1).map(Action::Shuffle)
            }
            CodecKind::Numeric { operation, decoded, stored } => {
                let (decoded, stored) = flow.types(decoded.as_ref(), stored.as_ref())?;
                let numeric = Numeric::new(*operation, &decoded, &stored)?;
                whole_items(numeric.item_sizes().0)?;
                Some(Action::Numeric(numeric))
            }
            CodecKind::BitRound { keep_bits } => {
                let items = flow.items.as_ref();
                items.and_then(|items| BitRound::new(items, *keep_bits)).map(Action::BitRound)
            }
            CodecKind::PackBits => Some(Action::PackBits),
            &CodecKind::Checksum { algorithm, at_end } => {
                Some(Action::Checksum { algorithm, at_end })
            }
            CodecKind::Member(member) => Some(Action::Member(*member)),
            CodecKind::Transpose(_) | CodecKind::Sharding(_) | CodecKind::Unknown { .. } => {
                Some(Action::Shaped(shaped(codec, flow, size)?))
            }
        };
        Ok(action.map(|action| Stage { name: codec.name().to_owned(), action, size }))
    }

    /// The size of the stored side.
    pub(super) fn stored_size(&self) -> Size {
        // No compressor makes data a quarter longer.
        let compressed =
            |len: usize| Size::AtMost(len.saturating_add(len / 4).saturating_add(MAX_OVERHEAD));
        match &self.action {
            Action::Compress { compression: Compression::Pcodec(settings), item_size, .. } => {
                let pages = self.size.max() / item_size / settings.page_len;
                compressed(
                    self.size.max().saturating_add(pages.saturating_mul(PCODEC_PAGE_OVERHEAD)),
                )
            }
            Action::Compress { .. } => compressed(self.size.max()),
            // At worst it spends 12 bits on a byte.
            Action::Lzw => compressed(self.size.max().saturating_add(self.size.max() / 4)),
            Action::Json => Size::AtMost(Size::LIMIT),
            Action::Member(member) => compressed(self.inflated_max(member)),
            Action::Shuffle(_) | Action::BitRound(_) | Action::Predictor(_) => self.size,
            Action::Shaped(codec) => codec.stored_size(self.size),
            Action::Numeric(numeric) => {
                let (decoded, stored) = numeric.item_sizes();
                self.size.map(|len| (len / decoded).saturating_mul(stored))
            }
            Action::PackBits => self.size.map(packbits::stored_len),
            Action::Checksum { .. } => self.size.map(|len| len.saturating_add(checksum::LEN)),
        }
    }

    /// Checks the size of the result, unless the decoder could stop after the `needed` bytes.
    pub(super) fn decode(
        &self,
        src: &[u8],
        wanted: Option<&Walk>,
        needed: Option<usize>,
        out: &mut Vec<u8>,
        contexts: &mut Contexts,
    ) -> Result<Produced> {
        let size = self.size;
        let unchanged = || size.check(src.len()).map(|()| Produced::InSource(0..src.len()));
        let len = match &self.action {
            Action::Compress { compression, .. } => {
                decompress(compression, src, size, needed, out, contexts)?
            }
            Action::Shuffle(item_size) => {
                size.check(src.len())?;
                simd::unshuffle(src, sized(out, src.len())?, *item_size);
                src.len()
            }
            Action::Lzw => {
                lzw::decode(src, size, out).and_then(|len| size.check(len).map(|()| len))?
            }
            Action::Predictor(predictor) => {
                predictor
                    .len
                    .map_or(size, Size::Exact)
                    .check(src.len())
                    .and(size.check(src.len()))?;
                count_items(src.len(), predictor.item_size())?;
                let items = sized(out, src.len())?;
                items.copy_from_slice(src);
                predictor.decode(items);
                src.len()
            }
            Action::Json => {
                *out = json::decode(src)?;
                out.len()
            }
            Action::BitRound(_) => return unchanged(),
            Action::Numeric(numeric) if numeric.decodes_to_itself() => return unchanged(),
            Action::Numeric(numeric) => {
                let (decoded, stored) = numeric.item_sizes();
                let len = count_items(src.len(), stored)?.saturating_mul(decoded);
                size.check(len)?;
                numeric.decode(src, sized(out, len)?)?;
                len
            }
            Action::PackBits => packbits::decode(src, size, out)?,
            Action::Shaped(codec) => codec.decode(src, wanted, out)?,
            &Action::Checksum { algorithm, at_end } => {
                let data = checksum::decode(algorithm, at_end, src)?;
                return size.check(data.len()).map(|()| Produced::InSource(data));
            }
            Action::Member(member) => {
                return self.inflate_member(member, src, out, contexts).map(Produced::InOutput);
            }
        };
        Ok(Produced::InOutput(0..len))
    }

    /// Returns how many leading bytes of `out` are the result.
    pub(super) fn encode(
        &self,
        src: &[u8],
        out: &mut Vec<u8>,
        contexts: &mut Contexts,
    ) -> Result<usize> {
        match &self.action {
            Action::Compress { compression, item_size, data_type } => {
                compress(compression, src, *item_size, data_type.as_ref(), out, contexts)
            }
            Action::Shuffle(item_size) => {
                count_items(src.len(), *item_size)?;
                simd::shuffle(src, sized(out, src.len())?, *item_size);
                Ok(src.len())
            }
            Action::Numeric(numeric) => {
                let (decoded, stored) = numeric.item_sizes();
                let len = count_items(src.len(), decoded)?.saturating_mul(stored);
                numeric.encode(src, sized(out, len)?).map(|()| len)
            }
            Action::BitRound(round) => {
                round.encode(src, sized(out, src.len())?).map(|()| src.len())
            }
            Action::PackBits => packbits::encode(src, out),
            Action::Shaped(codec) => codec.encode(src, out),
            &Action::Checksum { algorithm, at_end } => {
                checksum::encode(algorithm, at_end, src, out)
            }
            Action::Member(_) | Action::Lzw | Action::Predictor(_) | Action::Json => {
                Err(read_only())
            }
        }
    }

    /// A file may go on after its array, and the checksum covers that too.
    fn inflated_max(&self, member: &Member) -> usize {
        self.size.max().saturating_add(member.skip).saturating_add(MAX_OVERHEAD)
    }

    fn inflate_member(
        &self,
        member: &Member,
        src: &[u8],
        out: &mut Vec<u8>,
        contexts: &mut Contexts,
    ) -> Result<Range<usize>> {
        let wrapper = if member.gzip { Wrapper::Gzip } else { Wrapper::None };
        let max_len =
            Size::AtMost(self.inflated_max(member).min(Size::LIMIT.saturating_add(MAX_OVERHEAD)));
        let len = contexts.deflate.decode(src, wrapper, max_len, out)?;
        if let Some(stored) = member.crc32 {
            checksum::verify(Checksum::Crc32, &out[..len], stored)?;
        }
        let start = member.skip.min(len);
        let data_len = (len - start).min(self.size.max());
        self.size.check(data_len).map(|()| start..start + data_len)
    }
}

fn count_items(len: usize, item_size: usize) -> Result<usize> {
    if len.is_multiple_of(item_size) {
        return Ok(len / item_size);
    }
    Err(Error::corrupt(format_args!("{len} bytes do not divide into items of {item_size} bytes")))
}

fn decompress(
    compression: &Compression,
    src: &[u8],
    size: Size,
    needed: Option<usize>,
    out: &mut Vec<u8>,
    contexts: &mut Contexts,
) -> Result<usize> {
    if src.is_empty() {
        return Err(Error::corrupt("the data is empty"));
    }
    let len = match compression {
        Compression::Lz4 { .. } => {
            // The decoder that can stop early takes nearly twice as long for each byte.
            let needed = needed.filter(|&needed| needed <= size.max() / 5 * 2);
            return lz4::decode(src, size, needed, out);
        }
        Compression::Zstd { .. } => return contexts.zstd.decode(src, size, needed, out),
        Compression::Zlib { .. } => contexts.deflate.decode(src, Wrapper::Zlib, size, out)?,
        Compression::Gzip { .. } => contexts.deflate.decode(src, Wrapper::Gzip, size, out)?,
        Compression::Pcodec(_) => pcodec::decode(src, size, out)?,
        Compression::Bz2 { .. } => bz2::decode(src, size, out)?,
        Compression::Lzma(settings) => lzma::decode(src, settings, size, out)?,
        Compression::Blosc(_) => {
            blosc::decode(src, out, size.max(), contexts).map(|()| out.len())?
        }
    };
    size.check(len).map(|()| len)
}

fn compress(
    compression: &Compression,
    src: &[u8],
    item_size: usize,
    data_type: Option<&DataType>,
    out: &mut Vec<u8>,
    contexts: &mut Contexts,
) -> Result<usize> {
    match *compression {
        Compression::Zlib { level } => contexts.deflate.encode(src, Wrapper::Zlib, level, out),
        Compression::Gzip { level } => contexts.deflate.encode(src, Wrapper::Gzip, level, out),
        Compression::Zstd { level, checksum } => contexts.zstd.encode(src, level, checksum, out),
        Compression::Lz4 { acceleration } => lz4::encode(src, acceleration, out),
        Compression::Pcodec(ref settings) => pcodec::encode(src, data_type, settings, out),
        Compression::Bz2 { level } => bz2::encode(src, level, out),
        Compression::Lzma(ref settings) => lzma::encode(src, settings, out),
        Compression::Blosc(ref settings) => {
            blosc::encode(src, item_size, settings, out).map(|()| out.len())
        }
    }
}
