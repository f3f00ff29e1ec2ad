//! Writes a list of codecs as zarr-python, TensorStore and zarrs all read it.

use serde_json::{Value, json};

use crate::dtype::{ByteOrder, DataType, Descr};
use crate::error::{Error, Result};
use crate::metadata::v3::extension;
use crate::metadata::{
    ArrayMetadata, Attribute, Attributes, AxisOrder, BloscSettings, Checksum, Codec, CodecKind,
    Compression, Flow, IndexSpec, NUMCODECS_PREFIX, Role, Sharding, components,
};

/// A shard is the only codec, with transposition and compression inside it.
pub(in crate::metadata::v3) fn spell(metadata: &ArrayMetadata) -> Result<Vec<Attribute>> {
    let ArrayMetadata { chunks, descr, order, codecs, .. } = metadata;
    let list = spell_list(descr, order, chunks.len(), codecs)?;
    match &metadata.shards {
        Some(shards) => Ok(vec![spell_sharding(chunks, list, &shards.index)?]),
        None => Ok(list),
    }
}

fn spell_list(
    descr: &Descr,
    order: &AxisOrder,
    rank: usize,
    codecs: &[Codec],
) -> Result<Vec<Attribute>> {
    let (filters, rest) = codecs.split_at(codecs.iter().take_while(|it| it.takes_items()).count());
    let late = rest.iter().skip(1).find(|it| it.takes_items() || it.is_serializer());
    if let (Some(first), Some(late)) = (rest.first(), late) {
        let (first, late) = (first.name(), late.name());
        let cause = format_args!("in Zarr v3 the codec {late:?} cannot come after {first:?}");
        return Err(Error::unsupported(cause).advise("put it first, or use Zarr v2"));
    }
    let (mut flow, mut list) = (Flow::new(descr), Vec::new());
    if *order != AxisOrder::C && rank > 1 {
        list.push(transpose(order, rank));
    }
    let append = |codecs: &[Codec], flow: &mut Flow, list: &mut Vec<Attribute>| {
        for codec in codecs {
            list.push(spell_codec(codec, flow, descr, rank)?);
            flow.pass(codec);
        }
        Ok::<(), Error>(())
    };
    append(filters, &mut flow, &mut list)?;
    let is_sharded = matches!(filters.last(), Some(Codec(CodecKind::Sharding(_))));
    if !is_sharded && !rest.first().is_some_and(Codec::is_serializer) {
        list.push(serializer(&descr.data_type, &flow)?);
    }
    append(rest, &mut flow, &mut list)?;
    Ok(list)
}

fn transpose(order: &AxisOrder, rank: usize) -> Attribute {
    extension::spell("transpose", json!({"order": Vec::from_iter(order.axes(rank))}))
}

fn serializer(data_type: &DataType, flow: &Flow) -> Result<Attribute> {
    Ok(match (data_type, &flow.items) {
        (DataType::String, _) => extension::spell("vlen-utf8", json!({})),
        (DataType::Bytes, _) => extension::spell("vlen-bytes", json!({})),
        (_, Some(items)) if items.data_type.has_byte_order() => {
            let order = items.byte_order().ok_or_else(|| {
                Error::unsupported("Zarr v3 has no records whose fields differ in byte order")
            })?;
            let endian = if order == ByteOrder::Big { "big" } else { "little" };
            extension::spell("bytes", json!({"endian": endian}))
        }
        _ => extension::spell("bytes", Value::Null),
    })
}

fn spell_codec(codec: &Codec, flow: &Flow, array: &Descr, rank: usize) -> Result<Attribute> {
    let core = |configuration: Value| Ok(extension::spell(codec.name(), configuration));
    let configuration = match &codec.0 {
        CodecKind::Compress(Compression::Gzip { level }) => {
            // zlib's -1 stands for its default.
            return core(json!({"level": if *level < 0 { 6 } else { *level }}));
        }
        CodecKind::Compress(Compression::Zstd { level, checksum }) => {
            return core(json!({"level": level, "checksum": checksum}));
        }
        CodecKind::Compress(Compression::Blosc(settings)) => return core(blosc(settings, flow)),
        CodecKind::Checksum { algorithm: Checksum::Crc32c, at_end: true } => {
            return core(Value::Null);
        }
        CodecKind::Transpose(order) => return Ok(transpose(order, rank)),
        CodecKind::Sharding(sharding) => {
            let Sharding { chunks, order, byte_order, codecs, index } = &**sharding;
            let descr = flow.items.as_ref().unwrap_or(array).with_byte_order(*byte_order);
            return spell_sharding(chunks, spell_list(&descr, order, chunks.len(), codecs)?, index);
        }
        CodecKind::Identity
        | CodecKind::Member(_)
        | CodecKind::ReadOnly { .. }
        | CodecKind::Unknown { role: Role::Opaque, .. } => return Err(codec.unsupported()),
        CodecKind::Unknown { .. } => return core(without_id(codec.to_json())),
        &CodecKind::Numeric { operation, ref decoded, ref stored } => {
            let (decoded, stored) = flow.types(decoded.as_ref(), stored.as_ref())?;
            let numbers = |descr: &Descr| (components(descr), descr.data_type.item_size());
            if flow.items.as_ref().map(numbers) != Some(numbers(&decoded)) {
                return Err(Error::unsupported(format_args!(
                    "in Zarr v3 the codec {:?} cannot take its input as another type",
                    codec.name()
                )));
            }
            let [decoded, stored] =
                [decoded, stored].map(|it| Some(it.with_byte_order(ByteOrder::Little)));
            Codec(CodecKind::Numeric { operation, decoded, stored }).to_json()
        }
        _ => codec.to_v2(flow.item_size),
    };
    Ok(extension::spell(&format!("{NUMCODECS_PREFIX}{}", codec.name()), without_id(configuration)))
}

fn without_id(mut configuration: Value) -> Value {
    configuration.as_object_mut().and_then(|members| members.remove("id"));
    configuration
}

fn blosc(settings: &BloscSettings, flow: &Flow) -> Value {
    let item_size = flow.compressed_item_size();
    json!({
        "cname": settings.inner.name(),
        "clevel": settings.level,
        "shuffle": settings.shuffle.for_items(item_size).name(),
        // A frame has one byte for it.
        "typesize": u8::try_from(item_size).unwrap_or(1),
        "blocksize": settings.block_size,
    })
}

fn spell_sharding(chunks: &[u64], codecs: Vec<Attribute>, index: &IndexSpec) -> Result<Attribute> {
    let descr = Descr::new(DataType::UInt64, index.byte_order);
    let mut configuration = Attributes::from([("chunk_shape", chunks)]);
    configuration.insert("codecs", codecs);
    configuration
        .insert("index_codecs", spell_list(&descr, &index.order, chunks.len() + 1, &index.codecs)?);
    configuration.insert("index_location", if index.at_start { "start" } else { "end" });
    Ok(extension::spell(Sharding::NAME, configuration))
}
