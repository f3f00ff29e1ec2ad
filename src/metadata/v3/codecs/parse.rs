//! Reads a list of codecs, and checks their sequence.

use std::sync::Arc;

use crate::dtype::{ByteOrder, DataType, Descr};
use crate::error::{Error, Result};
use crate::metadata::members::{lengths, malformed, required};
use crate::metadata::v3::extension::{Extension, is_optional};
use crate::metadata::{
    ArrayMetadata, Attribute, Attributes, AxisOrder, Codec, CodecKind, Decoder, Flow, IndexSpec,
    NUMCODECS_PREFIX, Role, ShardSpec, Sharding,
};

/// Each level of shards within shards takes buffers of its own.
const MAX_SHARD_LEVELS: usize = 8;

/// A list of codecs in the terms of the model.
pub(in crate::metadata::v3) struct Encoding {
    pub order: AxisOrder,
    pub byte_order: ByteOrder,
    pub codecs: Vec<Codec>,
}

/// What a list of codecs is given.
#[derive(Clone)]
struct Input {
    shape: Vec<u64>,
    /// Little-endian.
    descr: Descr,
    /// What a `bytes` codec without `endian` means.
    default_order: Option<ByteOrder>,
    /// How many shards lie around it.
    level: usize,
}

enum Entry<'a> {
    Transpose(Attributes),
    Filter(Codec),
    Serializer(Extension<'a>),
    /// A serializer that is a codec of the model too.
    OfItems(Codec),
    OfBytes(Codec),
    Unknown(Codec),
}

/// Reads the codecs of `array`, whose chunks are still those of its grid.
pub(in crate::metadata::v3) fn parse(
    members: &Attributes,
    array: &ArrayMetadata,
    default_order: Option<ByteOrder>,
) -> Result<Encoding> {
    let (shape, descr) = (array.chunks.clone(), array.descr.clone());
    parse_list(members, "codecs", Input { shape, descr, default_order, level: 0 })
}

fn parse_list(members: &Attributes, name: &str, input: Input) -> Result<Encoding> {
    let list = required(members, name)?;
    let list = list.as_array().ok_or_else(|| malformed(name, "a list", list))?;
    let entries = list.iter().filter_map(|value| match Entry::parse(value, name) {
        Ok(Entry::Unknown(_)) if is_optional(value) => None,
        entry => Some(entry),
    });
    let encoding = entries.collect::<Result<_>>().and_then(|entries| assemble(entries, input));
    encoding.map_err(|error| error.context(format_args!("`{name}`")))
}

impl<'a> Entry<'a> {
    fn parse(value: &'a Attribute, member: &str) -> Result<Entry<'a>> {
        let extension = Extension::parse(value, member)?;
        let name = extension.name;
        let id = match name {
            "transpose" => return Ok(Entry::Transpose(extension.configuration)),
            "bytes" | "endian" | "vlen-utf8" | "vlen-bytes" | Sharding::NAME => {
                return Ok(Entry::Serializer(extension));
            }
            "blosc" | "crc32c" | "gzip" | "zstd" => Some(name),
            _ if name.starts_with("imagecodecs_") => Some(name),
            _ => name.strip_prefix(NUMCODECS_PREFIX),
        };
        let mut configuration = extension.configuration.to_json();
        configuration["id"] = id.into();
        let mut kind = id.map(|_| Codec::from_v2(&configuration)).transpose()?.map(|codec| codec.0);
        match &mut kind {
            // Filters work on values here. Only the serializer has a byte order.
            Some(CodecKind::Numeric { decoded, stored, .. }) => {
                for descr in decoded.iter_mut().chain(stored) {
                    *descr = descr.with_byte_order(ByteOrder::Little);
                }
            }
            // zarr-python's default is the item size, where that of numcodecs is 4.
            Some(CodecKind::Shuffle { size }) if configuration["elementsize"].is_null() => {
                *size = None;
            }
            _ => {}
        }
        Ok(match kind.map(Codec) {
            None | Some(Codec(CodecKind::Unknown { .. } | CodecKind::Member(_))) => {
                configuration["id"] = name.into();
                let role = Role::Opaque;
                Entry::Unknown(Codec(CodecKind::Unknown { id: name.into(), configuration, role }))
            }
            Some(codec) if codec.is_serializer() => Entry::OfItems(codec),
            Some(codec) if codec.takes_items() => Entry::Filter(codec),
            Some(codec) => Entry::OfBytes(codec),
        })
    }

    fn into_codec(self) -> Option<Codec> {
        match self {
            Entry::Filter(codec)
            | Entry::OfItems(codec)
            | Entry::OfBytes(codec)
            | Entry::Unknown(codec) => Some(codec),
            Entry::Transpose(_) | Entry::Serializer(_) => None,
        }
    }
}

/// Gives each unknown codec the role that its place leaves it, if there is only one.
fn assign_roles<'a>(entries: Vec<Entry<'a>>, input: &Input) -> Vec<Entry<'a>> {
    let unknown = entries.iter().filter(|entry| matches!(entry, Entry::Unknown(_))).count();
    let serializer =
        entries.iter().position(|entry| matches!(entry, Entry::Serializer(_) | Entry::OfItems(_)));
    let assign = |(at, entry)| {
        let Entry::Unknown(Codec(CodecKind::Unknown { id, configuration, .. })) = entry else {
            return entry;
        };
        let with = |role| Codec(CodecKind::Unknown { id, configuration, role });
        match serializer {
            Some(serializer) if at > serializer => Entry::OfBytes(with(Role::Bytes)),
            None if unknown == 1 && input.descr.data_type.item_size().is_some() => {
                Entry::OfItems(with(Role::Serializer))
            }
            _ => Entry::Unknown(with(Role::Opaque)),
        }
    };
    entries.into_iter().enumerate().map(assign).collect()
}

fn assemble(entries: Vec<Entry>, mut input: Input) -> Result<Encoding> {
    let mut encoding =
        Encoding { order: AxisOrder::C, byte_order: ByteOrder::Little, codecs: Vec::new() };
    let entries = assign_roles(entries, &input);
    // Beside a codec that may be of any kind, the others cannot be judged. The array only opens.
    if entries.iter().any(|entry| matches!(entry, Entry::Unknown(_))) {
        encoding.codecs.extend(entries.into_iter().filter_map(Entry::into_codec));
        return Ok(encoding);
    }
    let mut is_serialized = false;
    for entry in entries {
        let misplaced = match (entry, is_serialized) {
            (Entry::Transpose(configuration), false) => {
                encoding
                    .transpose(&configuration, &mut input)
                    .map_err(|error| error.context("transpose"))?;
                continue;
            }
            (Entry::Filter(mut codec), false) => {
                if let CodecKind::ReadOnly { decoder: Decoder::Predictor(it), .. } = &mut codec.0 {
                    (it.descr, it.shape) = (None, Some(input.shape.clone()));
                }
                input.pass(&codec);
                encoding.codecs.push(codec);
                continue;
            }
            (Entry::Serializer(extension), false) => {
                encoding
                    .serialize(&extension, &input)
                    .map_err(|error| error.context(extension.name))?;
                is_serialized = true;
                continue;
            }
            (Entry::OfItems(codec), false) | (Entry::OfBytes(codec), true) => {
                encoding.codecs.push(codec);
                is_serialized = true;
                continue;
            }
            (Entry::Transpose(_), true) => "transpose".to_owned(),
            (Entry::Serializer(extension), true) => extension.name.to_owned(),
            (
                Entry::Filter(codec)
                | Entry::OfItems(codec)
                | Entry::OfBytes(codec)
                | Entry::Unknown(codec),
                _,
            ) => codec.name().to_owned(),
        };
        let side = if is_serialized { "after" } else { "before" };
        return Err(Error::corrupt(format_args!(
            "the codec {misplaced:?} cannot come {side} the array-to-bytes codec"
        )));
    }
    if !is_serialized {
        return Err(Error::corrupt("an array-to-bytes codec, such as \"bytes\", is missing"));
    }
    Ok(encoding)
}

impl Input {
    /// Moves on to what leaves a filter.
    fn pass(&mut self, filter: &Codec) {
        let mut flow = Flow::new(&self.descr);
        flow.pass(filter);
        if filter.0 == CodecKind::PackBits {
            let items = self.shape.iter().fold(1_u64, |items, &len| items.saturating_mul(len));
            self.shape = vec![items.div_ceil(8) + 1];
            self.descr = Descr::new(DataType::UInt8, ByteOrder::Little);
        } else if let Some(items) = flow.items {
            self.descr = items;
        }
    }
}

impl Encoding {
    fn transpose(&mut self, configuration: &Attributes, input: &mut Input) -> Result<()> {
        let (value, rank) = (required(configuration, "order")?, input.shape.len());
        let axes = match value.as_str() {
            Some("C") => Vec::from_iter(0..rank as u64),
            Some("F") => Vec::from_iter((0..rank as u64).rev()),
            _ => lengths(configuration, "order")?,
        };
        if axes.len() != rank || !(0..rank as u64).all(|axis| axes.contains(&axis)) {
            return Err(malformed("order", &format!("a permutation of {rank} axes"), value));
        }
        let order = AxisOrder::of_axes(axes.into_iter().map(|axis| axis as usize));
        input.shape = order.to_stored(&input.shape);
        if self.codecs.is_empty() {
            self.order = self.order.then(&order, rank);
        } else if order != AxisOrder::C {
            self.codecs.push(Codec(CodecKind::Transpose(order)));
        }
        Ok(())
    }

    fn serialize(&mut self, extension: &Extension, input: &Input) -> Result<()> {
        let (configuration, data_type) = (&extension.configuration, &input.descr.data_type);
        match (extension.name, data_type) {
            (Sharding::NAME, _) if self.codecs.contains(&Codec::packbits()) => {
                return Err(Error::unsupported("shards of packed bits are not supported"));
            }
            (Sharding::NAME, _) => {
                let sharding = Arc::new(sharding(configuration, input)?);
                self.codecs.push(Codec(CodecKind::Sharding(sharding)));
            }
            (_, DataType::Unsupported(_))
            | ("vlen-utf8", DataType::String)
            | ("vlen-bytes", DataType::Bytes) => {}
            ("bytes" | "endian", _) if data_type.item_size().is_some() => {
                if endian(configuration, input)? == ByteOrder::Big {
                    self.store_big_endian(&input.descr);
                }
            }
            _ => return Err(Error::corrupt(format!("it cannot store the data type {data_type}"))),
        }
        Ok(())
    }

    /// The bytes are those of the last filter that makes numbers, or else the array's own.
    fn store_big_endian(&mut self, items: &Descr) {
        let last = self.codecs.iter_mut().rev().find_map(|codec| match &mut codec.0 {
            CodecKind::Numeric { stored, .. } => Some(stored),
            _ => None,
        });
        match last {
            Some(stored) => *stored = Some(items.with_byte_order(ByteOrder::Big)),
            None => self.byte_order = ByteOrder::Big,
        }
    }
}

fn endian(configuration: &Attributes, input: &Input) -> Result<ByteOrder> {
    let (value, has_order) = (&configuration["endian"], input.descr.data_type.has_byte_order());
    let order = match value.as_str() {
        Some("big") if has_order => Some(ByteOrder::Big),
        Some("little" | "big") => Some(ByteOrder::Little),
        None if value.is_null() && has_order => input.default_order,
        None if value.is_null() => Some(ByteOrder::Little),
        _ => None,
    };
    order.ok_or_else(|| malformed("endian", r#""little" or "big""#, value))
}

fn sharding(configuration: &Attributes, input: &Input) -> Result<Sharding> {
    let level = input.level + 1;
    if level > MAX_SHARD_LEVELS {
        let cause = format_args!("shards nest deeper than the limit of {MAX_SHARD_LEVELS} levels");
        return Err(Error::too_large(cause));
    }
    let chunks = lengths(configuration, "chunk_shape")?;
    let mut index_shape = ShardSpec::new(input.shape.clone()).chunk_counts(&chunks)?;
    index_shape.push(2);
    let location = &configuration["index_location"];
    let at_start = match location.as_str() {
        Some("start") => true,
        Some("end") => false,
        None if location.is_null() => false,
        _ => return Err(malformed("index_location", r#""start" or "end""#, location)),
    };
    let descr = Descr::new(DataType::UInt64, ByteOrder::Little);
    let of_index = Input { shape: index_shape, descr, default_order: None, level };
    let Encoding { order, byte_order, codecs } =
        parse_list(configuration, "index_codecs", of_index)?;
    let index = IndexSpec { at_start, order, byte_order, codecs };
    let of_chunk = Input { shape: chunks.clone(), level, ..input.clone() };
    let Encoding { order, byte_order, codecs } = parse_list(configuration, "codecs", of_chunk)?;
    Ok(Sharding { chunks, order, byte_order, codecs, index })
}
