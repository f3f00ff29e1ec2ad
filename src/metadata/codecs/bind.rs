//! Follows the type of the items along a list of codecs, to complete and check their settings.

use super::settings::check_range;
use super::{Codec, CodecKind, Compression, Decoder, Operation, Role, read_only};
use crate::dtype::{ByteOrder, DataType, Descr, Swap};
use crate::error::{Error, Result};

/// What reaches a codec when a chunk is encoded.
pub(crate) struct Flow {
    /// None once the data is plain bytes.
    pub items: Option<Descr>,
    /// The size of the items, or what it was before they became plain bytes.
    pub item_size: usize,
}

impl Flow {
    pub(crate) fn new(descr: &Descr) -> Flow {
        let size = descr.data_type.item_size();
        Flow { items: size.map(|_| descr.clone()), item_size: size.unwrap_or(1).max(1) }
    }

    /// The decoded and stored types of a numeric filter, with the open ones filled in.
    pub(crate) fn types(
        &self,
        decoded: Option<&Descr>,
        stored: Option<&Descr>,
    ) -> Result<(Descr, Descr)> {
        let decoded = match (decoded, &self.items) {
            (Some(decoded), _) => decoded.clone(),
            // NumPy does no sums on dates, but it casts them to other units.
            (None, Some(items)) if is_time(items) && !stored.is_some_and(is_time) => {
                components(items)
            }
            (None, Some(items)) => items.clone(),
            (None, None) => return Err(self.refuse("numbers")),
        };
        let stored = stored.unwrap_or(&decoded).clone();
        Ok((decoded, stored))
    }

    /// Moves on to what leaves `codec`.
    pub(crate) fn pass(&mut self, codec: &Codec) {
        self.item_size = codec.item_size_after(self.item_size);
        match &codec.0 {
            CodecKind::Identity | CodecKind::BitRound { .. } | CodecKind::Transpose(_) => {}
            CodecKind::ReadOnly { decoder: Decoder::Predictor(_), .. } => {}
            CodecKind::Numeric { decoded, stored, .. } => {
                self.items = self.types(decoded.as_ref(), stored.as_ref()).ok().map(|both| both.1);
            }
            _ => self.items = None,
        }
    }

    /// The item size that a compressor is told.
    pub(crate) fn compressed_item_size(&self) -> usize {
        if self.items.is_some() { self.item_size } else { 1 }
    }

    fn data_type(&self) -> Option<&DataType> {
        self.items.as_ref().map(|items| &items.data_type)
    }

    fn refuse(&self, wanted: impl std::fmt::Display) -> Error {
        let given = self.items.as_ref().map_or("plain bytes".to_owned(), describe);
        Error::invalid(format_args!("it takes {wanted}, but is given {given}"))
    }
}

impl Codec {
    pub(crate) fn item_size_after(&self, item_size: usize) -> usize {
        match &self.0 {
            CodecKind::Numeric { decoded, stored, .. } => {
                let named = stored.as_ref().or(decoded.as_ref());
                named.and_then(|descr| descr.data_type.item_size()).unwrap_or(item_size).max(1)
            }
            CodecKind::PackBits => 1,
            _ => item_size,
        }
    }
}

/// Fills in the types and sizes that `codecs` leave open, for an array of the type `descr`, and
/// checks that they can be written with.
pub(crate) fn bind(codecs: &[Codec], descr: &Descr) -> Result<Vec<Codec>> {
    let mut flow = Flow::new(descr);
    let mut bound = Vec::with_capacity(codecs.len());
    for codec in codecs {
        match codec.0 {
            CodecKind::Identity => continue,
            CodecKind::Unknown { role: Role::Opaque, .. } => return Err(codec.unsupported()),
            _ => bound.push(bind_one(codec, &flow).map_err(|error| error.context(codec.name()))?),
        }
        flow.pass(codec);
    }
    Ok(bound)
}

fn bind_one(codec: &Codec, flow: &Flow) -> Result<Codec> {
    match &codec.0 {
        CodecKind::Shuffle { size: None } => {
            return Ok(Codec(CodecKind::Shuffle { size: Some(flow.item_size) }));
        }
        &CodecKind::Numeric { operation, ref decoded, ref stored } => {
            let (decoded, stored) = flow.types(decoded.as_ref(), stored.as_ref())?;
            check_numeric(operation, &decoded, &stored, flow)?;
            let (decoded, stored) = (Some(decoded), Some(stored));
            return Ok(Codec(CodecKind::Numeric { operation, decoded, stored }));
        }
        CodecKind::Compress(Compression::Pcodec(_))
            if !flow.items.as_ref().is_some_and(suits_pcodec) =>
        {
            return Err(flow.refuse("little-endian integers, floats or times"));
        }
        CodecKind::Compress(compression) => compression.check()?,
        CodecKind::BitRound { keep_bits } => {
            let bits =
                flow.data_type().and_then(mantissa_bits).ok_or_else(|| flow.refuse(FLOATS))?;
            check_range("the number of bits to keep", *keep_bits, 0..=bits)?;
        }
        CodecKind::PackBits if flow.data_type().and_then(DataType::item_size) != Some(1) => {
            return Err(flow.refuse("booleans or other items of one byte"));
        }
        CodecKind::Member(_) | CodecKind::ReadOnly { .. } => return Err(read_only()),
        _ => {}
    }
    Ok(codec.clone())
}

const FLOATS: &str = "floats of 16, 32 or 64 bits";

fn check_numeric(operation: Operation, decoded: &Descr, stored: &Descr, flow: &Flow) -> Result<()> {
    let is_float = |descr: &Descr| mantissa_bits(&descr.data_type).is_some();
    for descr in [decoded, stored] {
        let number = components(descr);
        let (fits, wanted) = match operation {
            Operation::Quantize { .. } => (is_float(descr), FLOATS),
            Operation::Cast => continue,
            _ if descr.data_type == DataType::Bool => continue,
            _ => (is_float(&number) || is_integer(&number), "NumPy's numbers"),
        };
        if !fits {
            return Err(Error::invalid(format_args!("it takes {wanted}, not {}", describe(descr))));
        }
    }
    // Differences of integers restore any bytes. Other filters must see the values as they are.
    let lossless = operation == Operation::Delta && is_integer(decoded);
    if !lossless && flow.items.as_ref().map(components) != Some(components(decoded)) {
        return Err(flow.refuse(describe(decoded)));
    }
    match operation {
        Operation::ScaleOffset { offset, scale } => {
            let (offset, scale) = (offset.to_f64(), scale.to_f64());
            if offset.is_finite() && scale.is_finite() && scale != 0.0 {
                return Ok(());
            }
            Err(Error::invalid(format_args!(
                "the offset {offset} and the scale {scale} must be finite, and the scale not zero"
            )))
        }
        Operation::Quantize { digits } => check_range("the number of digits", digits, -307..=307),
        Operation::Cast | Operation::Delta => Ok(()),
    }
}

pub(crate) fn mantissa_bits(data_type: &DataType) -> Option<u32> {
    match data_type {
        DataType::Float16 => Some(10),
        DataType::Float32 => Some(23),
        DataType::Float64 => Some(52),
        _ => None,
    }
}

fn suits_pcodec(descr: &Descr) -> bool {
    let is_number =
        is_integer(descr) || is_time(descr) || mantissa_bits(&descr.data_type).is_some();
    is_number && !is_big_endian(descr)
}

fn is_integer(descr: &Descr) -> bool {
    use DataType::*;
    matches!(descr.data_type, Int8 | Int16 | Int32 | Int64 | UInt8 | UInt16 | UInt32 | UInt64)
}

pub(crate) fn is_time(descr: &Descr) -> bool {
    matches!(descr.data_type, DataType::DateTime(_) | DataType::TimeDelta(_))
}

fn is_big_endian(descr: &Descr) -> bool {
    !matches!(descr.swap(), Swap::None)
}

/// The type of the real numbers that make up an item.
pub(crate) fn components(descr: &Descr) -> Descr {
    let data_type = match descr.data_type {
        DataType::DateTime(_) | DataType::TimeDelta(_) => DataType::Int64,
        DataType::Complex64 => DataType::Float32,
        DataType::Complex128 => DataType::Float64,
        _ => return descr.clone(),
    };
    Descr::new(data_type, if is_big_endian(descr) { ByteOrder::Big } else { ByteOrder::Little })
}

fn describe(descr: &Descr) -> String {
    format!("{}{}", if is_big_endian(descr) { "big-endian " } else { "" }, descr.data_type)
}
