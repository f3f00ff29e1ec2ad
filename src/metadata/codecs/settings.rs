//! The settings of each codec, and the ranges that writing accepts.

use std::collections::BTreeMap;
use std::ops::RangeInclusive;
use std::sync::Arc;

use serde_json::Value;

use super::pcodec::{PcodecDelta, PcodecSettings};
use crate::dtype::{ByteOrder, Descr};
use crate::error::{Error, Result};
use crate::metadata::order::AxisOrder;

/// One step on the way from a chunk's values to its stored bytes: a filter or a compressor.
///
/// Each is the [numcodecs](https://numcodecs.readthedocs.io) codec of the same name. A filter takes
/// its input type from the array, or from the filter before it. Settings are checked when the array
/// is created.
///
/// A filter that cannot store a value, such as NaN in an integer, makes the write fail. That goes
/// for the fill value too, which pads edge chunks and chunks that are written in part.
///
/// # Example
///
/// ```
/// use hyperslab::{Codec, DataType};
///
/// // Kelvin, kept to a hundredth of a degree in 16 bits.
/// let filters = [Codec::fixed_scale_offset(273.15, 100.0, DataType::Int16), Codec::shuffle()];
/// assert_eq!(filters[0].name(), "fixedscaleoffset");
/// assert_eq!(filters[0].to_json()["scale"], 100.0);
/// ```
#[derive(Clone, PartialEq)]
pub struct Codec(pub(crate) CodecKind);

#[derive(Clone, Debug, PartialEq)]
pub(crate) enum CodecKind {
    /// No compressor, given where a codec is asked for.
    Identity,
    Compress(Compression),
    /// With no size, it is that of the items.
    Shuffle {
        size: Option<usize>,
    },
    /// With no `decoded` type, it is the incoming one; with no `stored` type, it is `decoded`.
    Numeric {
        operation: Operation,
        decoded: Option<Descr>,
        stored: Option<Descr>,
    },
    BitRound {
        keep_bits: u32,
    },
    PackBits,
    Checksum {
        algorithm: Checksum,
        at_end: bool,
    },
    Member(Member),
    /// A transposition after a filter. Those before all filters are the array's order.
    Transpose(AxisOrder),
    /// Sharding within what is read and written as one chunk.
    Sharding(Arc<Sharding>),
    ReadOnly {
        decoder: Decoder,
        configuration: Value,
    },
    /// One that is not built in. A caller may register it.
    Unknown {
        id: String,
        configuration: Value,
        role: Role,
    },
}

/// What zarr-python puts before the id of a codec of numcodecs in Zarr v3.
pub(crate) const NUMCODECS_PREFIX: &str = "numcodecs.";

/// What the place of an unknown codec tells about it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Role {
    /// It takes bytes, as every codec of Zarr v2 does.
    Bytes,
    /// It stands in for the `bytes` codec of Zarr v3.
    Serializer,
    /// It may change types and shapes, so no registered codec can serve.
    Opaque,
}

/// The codecs that are decoded but never written.
#[derive(Clone, Debug, PartialEq)]
pub(crate) enum Decoder {
    Lzw,
    Predictor(PredictorSettings),
    /// In the place of `vlen-utf8`.
    Json,
}

impl Decoder {
    pub(crate) const LZW: &str = "imagecodecs_lzw";
    pub(crate) const PREDICTOR: &str = "imagecodecs_delta";
    pub(crate) const JSON: &str = "json2";

    pub(super) fn name(&self) -> &'static str {
        match self {
            Decoder::Lzw => Decoder::LZW,
            Decoder::Predictor(_) => Decoder::PREDICTOR,
            Decoder::Json => Decoder::JSON,
        }
    }
}

#[derive(Clone, Debug, PartialEq)]
pub(crate) struct PredictorSettings {
    /// Without one, it is the incoming type.
    pub descr: Option<Descr>,
    /// Without one, the chunk is a single row.
    pub shape: Option<Vec<u64>>,
    pub axis: i64,
    pub distance: i64,
}

/// The settings of `sharding_indexed`, along the axes of what reaches it.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Sharding {
    pub chunks: Vec<u64>,
    pub order: AxisOrder,
    pub byte_order: ByteOrder,
    pub codecs: Vec<Codec>,
    pub index: IndexSpec,
}

impl Sharding {
    pub(crate) const NAME: &str = "sharding_indexed";
}

/// How a shard's index is stored.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct IndexSpec {
    pub at_start: bool,
    /// Of the array's axes and one more, which holds an entry's offset and length.
    pub order: AxisOrder,
    pub byte_order: ByteOrder,
    pub codecs: Vec<Codec>,
}

impl Default for IndexSpec {
    fn default() -> IndexSpec {
        let checksum = Codec(CodecKind::Checksum { algorithm: Checksum::Crc32c, at_end: true });
        let (order, byte_order) = (AxisOrder::C, ByteOrder::Little);
        IndexSpec { at_start: false, order, byte_order, codecs: vec![checksum] }
    }
}

#[derive(Clone, Debug, PartialEq)]
pub(crate) enum Compression {
    Zlib { level: i32 },
    Gzip { level: i32 },
    Zstd { level: i32, checksum: bool },
    Lz4 { acceleration: i32 },
    Bz2 { level: i32 },
    Lzma(LzmaSettings),
    Blosc(BloscSettings),
    Pcodec(PcodecSettings),
}

impl Compression {
    pub(crate) fn name(&self) -> &'static str {
        match self {
            Compression::Zlib { .. } => "zlib",
            Compression::Gzip { .. } => "gzip",
            Compression::Zstd { .. } => "zstd",
            Compression::Lz4 { .. } => "lz4",
            Compression::Bz2 { .. } => "bz2",
            Compression::Lzma(_) => "lzma",
            Compression::Blosc(_) => "blosc",
            Compression::Pcodec(_) => "pcodec",
        }
    }

    /// Reading needs none of these settings, so only writing checks them.
    pub(super) fn check(&self) -> Result<()> {
        match self {
            Compression::Zlib { level } | Compression::Gzip { level } => {
                check_range("the level", *level, -1..=9)
            }
            Compression::Zstd { level, .. } => check_range("the level", *level, -131_072..=22),
            Compression::Lz4 { .. } => Ok(()),
            Compression::Bz2 { level } => check_range("the level", *level, 1..=9),
            Compression::Lzma(settings) => settings.check(),
            Compression::Blosc(BloscSettings { inner: BloscCodec::Snappy, .. }) => {
                Err(Error::unsupported("snappy can be read but not written")
                    .advise("use another compressor, such as Blosc with lz4"))
            }
            Compression::Blosc(settings) => check_range("the level", settings.level, 0..=9),
            Compression::Pcodec(settings) => {
                if let PcodecDelta::Consecutive(order) = settings.delta {
                    check_range("the order of differences", order, 0..=7)?;
                }
                check_range("the level", settings.level, 0..=12)
            }
        }
    }
}

pub(super) fn check_range<T>(what: &str, value: T, range: RangeInclusive<T>) -> Result<()>
where
    T: PartialOrd + std::fmt::Display,
{
    if range.contains(&value) {
        return Ok(());
    }
    let (low, high) = range.into_inner();
    Err(Error::invalid(format_args!("{what} is {value}, but must be from {low} to {high}")))
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct BloscSettings {
    pub inner: BloscCodec,
    pub level: u8,
    pub shuffle: BloscShuffle,
    /// A hint; 0 leaves the choice to Blosc.
    pub block_size: usize,
}

impl Default for BloscSettings {
    fn default() -> BloscSettings {
        BloscSettings {
            inner: BloscCodec::Lz4,
            level: 5,
            shuffle: BloscShuffle::Byte,
            block_size: 0,
        }
    }
}

/// The compressor that Blosc runs on each block.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum BloscCodec {
    /// The fastest to read and write.
    Lz4,
    /// Smaller than `Lz4` and as fast to read, but slow to write.
    Lz4Hc,
    /// Blosc's own compressor.
    BloscLz,
    /// Deflate.
    Zlib,
    /// Usually the smallest.
    Zstd,
    /// Can be read but not written.
    Snappy,
}

impl BloscCodec {
    pub(crate) fn name(self) -> &'static str {
        match self {
            BloscCodec::Lz4 => "lz4",
            BloscCodec::Lz4Hc => "lz4hc",
            BloscCodec::BloscLz => "blosclz",
            BloscCodec::Zlib => "zlib",
            BloscCodec::Zstd => "zstd",
            BloscCodec::Snappy => "snappy",
        }
    }

    pub(crate) fn from_name(name: &str) -> Result<BloscCodec> {
        use BloscCodec::*;
        let mut all = [Lz4, Lz4Hc, BloscLz, Zlib, Zstd, Snappy].into_iter();
        all.find(|inner| inner.name().eq_ignore_ascii_case(name)).ok_or_else(|| {
            Error::invalid(format_args!(
                "{name:?} is not lz4, lz4hc, blosclz, zlib, zstd or snappy"
            ))
        })
    }
}

/// How Blosc reorders a block before it compresses it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum BloscShuffle {
    /// Not at all.
    None,
    /// By each byte's place in its item.
    Byte,
    /// By each bit's place in its item.
    Bit,
    /// `Bit` for items of one byte, `Byte` for the rest.
    Auto,
}

impl BloscShuffle {
    /// Settles `Auto`.
    pub(crate) fn for_items(self, item_size: usize) -> BloscShuffle {
        match self {
            BloscShuffle::Auto if item_size == 1 => BloscShuffle::Bit,
            BloscShuffle::Auto => BloscShuffle::Byte,
            chosen => chosen,
        }
    }

    pub(crate) fn name(self) -> &'static str {
        match self {
            BloscShuffle::None => "noshuffle",
            BloscShuffle::Byte => "shuffle",
            BloscShuffle::Bit => "bitshuffle",
            BloscShuffle::Auto => "autoshuffle",
        }
    }

    pub(crate) fn number(self) -> i32 {
        match self {
            BloscShuffle::None => 0,
            BloscShuffle::Byte => 1,
            BloscShuffle::Bit => 2,
            BloscShuffle::Auto => -1,
        }
    }

    /// Takes Blosc's names, GDAL's and numcodecs' numbers.
    pub(crate) fn from_name(name: &str) -> Result<BloscShuffle> {
        match name.to_ascii_lowercase().as_str() {
            "noshuffle" | "none" | "0" => Ok(BloscShuffle::None),
            "shuffle" | "byte" | "1" => Ok(BloscShuffle::Byte),
            "bitshuffle" | "bit" | "2" => Ok(BloscShuffle::Bit),
            "autoshuffle" | "auto" | "-1" => Ok(BloscShuffle::Auto),
            _ => Err(Error::invalid(format_args!(
                "{name:?} is not noshuffle, shuffle, bitshuffle or autoshuffle"
            ))),
        }
    }
}

/// The arguments of Python's `lzma.compress`.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct LzmaSettings {
    pub format: LzmaFormat,
    /// xz's id of the checksum, or -1 for the format's default.
    pub check: i32,
    pub preset: Option<u32>,
    /// If there are any, the last one compresses.
    pub filters: Vec<LzmaFilter>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum LzmaFormat {
    Xz = 1,
    Alone = 2,
    Raw = 3,
}

/// A filter by liblzma's id and option names.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct LzmaFilter {
    pub id: u64,
    pub options: BTreeMap<String, u32>,
}

impl LzmaFilter {
    pub(crate) const LZMA1: u64 = 0x4000_0000_0000_0001;
    pub(crate) const LZMA2: u64 = 0x21;

    pub(crate) fn option(&self, name: &str) -> Option<u32> {
        self.options.get(name).copied()
    }
}

impl LzmaSettings {
    /// The flag in a preset that asks for a slower search.
    pub(crate) const EXTREME: u32 = 1 << 31;
    pub(crate) const DEFAULT_PRESET: u32 = 6;

    fn check(&self) -> Result<()> {
        let of_filters = self.filters.iter().filter_map(|filter| filter.option("preset"));
        for preset in of_filters.chain(self.preset) {
            check_range("the preset", preset & !LzmaSettings::EXTREME, 0..=9)?;
        }
        match (self.format, self.check) {
            (_, -1 | 0) | (LzmaFormat::Xz, 1 | 4 | 10) => Ok(()),
            (format, check) => {
                Err(Error::invalid(format_args!("format {} has no check {check}", format as u8)))
            }
        }
    }
}

/// What a filter from numbers to numbers does before it casts to the stored type.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Operation {
    Cast,
    Delta,
    ScaleOffset { offset: Scalar, scale: Scalar },
    Quantize { digits: i32 },
}

impl Operation {
    pub(crate) fn name(self) -> &'static str {
        match self {
            Operation::Cast => "astype",
            Operation::Delta => "delta",
            Operation::ScaleOffset { .. } => "fixedscaleoffset",
            Operation::Quantize { .. } => "quantize",
        }
    }
}

/// A number as Python has it. Integer items and an integer setting give exact arithmetic.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Scalar {
    Int(i64),
    Float(f64),
}

impl Scalar {
    pub(crate) fn to_f64(self) -> f64 {
        match self {
            Scalar::Int(value) => value as f64,
            Scalar::Float(value) => value,
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Checksum {
    Crc32,
    Crc32c,
    Adler32,
    Fletcher32,
}

impl Checksum {
    pub(crate) fn name(self) -> &'static str {
        match self {
            Checksum::Crc32 => "crc32",
            Checksum::Crc32c => "crc32c",
            Checksum::Adler32 => "adler32",
            Checksum::Fletcher32 => "fletcher32",
        }
    }

    pub(crate) fn at_end_by_default(self) -> bool {
        matches!(self, Checksum::Crc32c | Checksum::Fletcher32)
    }
}

/// A deflated zip member or a gzipped file, whose first `skip` bytes are a header.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Member {
    pub gzip: bool,
    pub skip: usize,
    pub crc32: Option<u32>,
}

impl Member {
    pub(crate) const NAME: &str = "hyperslab.member";
}
