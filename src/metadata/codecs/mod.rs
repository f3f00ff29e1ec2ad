//! Which codecs an array has, and their settings. The `codec` module runs them.

mod bind;
mod compressor;
mod custom;
mod lossy;
mod pcodec;
mod settings;

use std::fmt;

use serde_json::Value;

pub(crate) use bind::{Flow, bind, components, is_time, mantissa_bits};
pub use compressor::Compressor;
pub(crate) use custom::read_only;
pub use custom::{CodecContext, CustomCodec};
pub(crate) use pcodec::{PcodecDelta, PcodecSettings};
pub use settings::{BloscCodec, BloscShuffle, Codec};
pub(crate) use settings::{
    BloscSettings, Checksum, CodecKind, Compression, Decoder, IndexSpec, LzmaFilter, LzmaFormat,
    LzmaSettings, Member, NUMCODECS_PREFIX, Operation, PredictorSettings, Role, Scalar, Sharding,
};

use crate::dtype::{ByteOrder, DataType, Descr};

impl Codec {
    /// Groups the items' first bytes, then their second bytes and so on, which helps a compressor.
    pub fn shuffle() -> Codec {
        Codec(CodecKind::Shuffle { size: None })
    }

    /// Stores the difference between each item and the one before it.
    ///
    /// Integers come back exactly. Floats gather rounding errors along the chunk, and a number
    /// cannot follow a NaN or an infinity.
    pub fn delta() -> Codec {
        Codec::numeric(Operation::Delta, None)
    }

    /// Stores values as another type, by NumPy's cast. A float that becomes an integer loses its
    /// fraction, and a time is rounded down to a longer unit.
    pub fn astype(stored: DataType) -> Codec {
        Codec::numeric(Operation::Cast, Some(stored))
    }

    /// Stores `round((value - offset) * scale)` as the type `stored`.
    pub fn fixed_scale_offset(offset: f64, scale: f64, stored: DataType) -> Codec {
        let (offset, scale) = (Scalar::Float(offset), Scalar::Float(scale));
        Codec::numeric(Operation::ScaleOffset { offset, scale }, Some(stored))
    }

    /// Rounds floats to a multiple of a power of two that keeps `digits` decimal places.
    pub fn quantize(digits: i32) -> Codec {
        Codec::numeric(Operation::Quantize { digits }, None)
    }

    /// Rounds floats to `keep_bits` bits of mantissa.
    pub fn bitround(keep_bits: u32) -> Codec {
        Codec(CodecKind::BitRound { keep_bits })
    }

    /// Stores eight booleans in a byte.
    pub fn packbits() -> Codec {
        Codec(CodecKind::PackBits)
    }

    /// Adds a CRC-32, which every read checks.
    pub fn crc32() -> Codec {
        Codec::checksum(Checksum::Crc32)
    }

    /// Adds a CRC-32C, which every read checks.
    pub fn crc32c() -> Codec {
        Codec::checksum(Checksum::Crc32c)
    }

    /// Adds an Adler-32 checksum, which every read checks.
    pub fn adler32() -> Codec {
        Codec::checksum(Checksum::Adler32)
    }

    /// Adds HDF5's Fletcher-32 checksum, which every read checks.
    pub fn fletcher32() -> Codec {
        Codec::checksum(Checksum::Fletcher32)
    }

    /// The codec's id in numcodecs, such as `"zstd"`.
    pub fn name(&self) -> &str {
        match &self.0 {
            CodecKind::Identity => "none",
            CodecKind::Compress(compression) => compression.name(),
            CodecKind::Shuffle { .. } => "shuffle",
            CodecKind::Numeric { operation, .. } => operation.name(),
            CodecKind::BitRound { .. } => "bitround",
            CodecKind::PackBits => "packbits",
            CodecKind::Checksum { algorithm, .. } => algorithm.name(),
            CodecKind::Member(_) => Member::NAME,
            CodecKind::Transpose(_) => "transpose",
            CodecKind::Sharding(_) => Sharding::NAME,
            CodecKind::ReadOnly { decoder, .. } => decoder.name(),
            CodecKind::Unknown { id, .. } => id,
        }
    }

    /// Whether Zarr v3 counts it among the codecs that take an array, not bytes.
    pub(crate) fn takes_items(&self) -> bool {
        use CodecKind::{BitRound, Numeric, PackBits, Sharding, Transpose};
        matches!(self.0, Numeric { .. } | BitRound { .. } | PackBits | Transpose(_) | Sharding(_))
            || matches!(self.decoder(), Some(Decoder::Predictor(_)))
    }

    /// Whether Zarr v3 has it in the place of the `bytes` codec.
    pub(crate) fn is_serializer(&self) -> bool {
        matches!(
            self.0,
            CodecKind::Compress(Compression::Pcodec(_))
                | CodecKind::Unknown { role: Role::Serializer, .. }
        )
    }

    pub(crate) fn is_unknown(&self) -> bool {
        matches!(self.0, CodecKind::Unknown { .. })
    }

    /// What it is, if it is decoded but never written.
    pub(crate) fn decoder(&self) -> Option<&Decoder> {
        if let CodecKind::ReadOnly { decoder, .. } = &self.0 { Some(decoder) } else { None }
    }

    pub(crate) fn is_compressor(&self) -> bool {
        matches!(self.0, CodecKind::Compress(_) | CodecKind::Member(_))
            || self.decoder() == Some(&Decoder::Lzw)
    }

    fn numeric(operation: Operation, stored: Option<DataType>) -> Codec {
        let stored = stored.map(|stored| Descr::new(stored, ByteOrder::Little));
        Codec(CodecKind::Numeric { operation, decoded: None, stored })
    }

    fn checksum(algorithm: Checksum) -> Codec {
        Codec(CodecKind::Checksum { algorithm, at_end: algorithm.at_end_by_default() })
    }
}

/// The name and the settings, such as `zstd(level=3)`.
impl fmt::Display for Codec {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let configuration = self.to_json();
        let settings: Vec<String> = (configuration.as_object().into_iter().flatten())
            .filter(|(name, value)| *name != "id" && !value.is_null())
            .map(|(name, value)| match value {
                Value::String(text) => format!("{name}={text}"),
                other => format!("{name}={other}"),
            })
            .collect();
        if settings.is_empty() {
            return f.write_str(self.name());
        }
        write!(f, "{}({})", self.name(), settings.join(", "))
    }
}

impl fmt::Debug for Codec {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}

/// The filters and the compressor of a list of codecs.
pub(crate) fn split_codecs(codecs: &[Codec]) -> (&[Codec], Option<&Codec>) {
    match codecs.split_last() {
        Some((last, filters)) if last.is_compressor() => (filters, Some(last)),
        _ => (codecs, None),
    }
}

/// Puts the default compressor in the place of the codecs that new chunks do not inherit: those that
/// are only read, and a caller's, which may lose data or suit only one shape.
pub(crate) fn replace_foreign(codecs: &mut Vec<Codec>) {
    let is_foreign = |codec: &Codec| codec.is_unknown() || codec.decoder().is_some();
    let Some(last) = codecs.iter().rposition(is_foreign) else { return };
    if !codecs.iter().any(|codec| codec.is_compressor() && !is_foreign(codec)) {
        let after_filters = codecs.iter().rposition(Codec::takes_items).map_or(0, |at| at + 1);
        codecs.insert(last.max(after_filters), Compressor::default().into());
    }
    codecs.retain(|codec| !is_foreign(codec));
}

#[cfg(test)]
mod tests;
