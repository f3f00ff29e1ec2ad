//! `.zarray`: read in every writer's dialect, written in the most portable one.

use super::codecs::codecs_to_v2;
use crate::dtype::{ByteOrder, DataType, Descr, Dialect};
use crate::error::{Error, Result};
use crate::metadata::members::{
    FORMAT, as_corrupt, check_counts, check_version, chunk_lengths, lengths, malformed,
    replace_zero_lengths, required, separator,
};
use crate::metadata::{
    ArrayMetadata, Attribute, Attributes, AxisOrder, Codec, CodecKind, Decoder, Document,
    KeyEncoding, ZarrFormat, fill_value,
};

pub(crate) fn parse_array(document: &Document) -> Result<ArrayMetadata> {
    read(document).map_err(as_corrupt)
}

fn read(document: &Document) -> Result<ArrayMetadata> {
    let members = &document.0;
    check_version(members, FORMAT, 2)?;
    let shape = lengths(members, "shape")?;
    let chunks = chunk_lengths(members, "chunks", &shape)?;
    let (descr, codecs) = encoding(members, shape.len())?;
    let order = required(members, "order")?;
    let order = match order.as_str() {
        Some("C") => AxisOrder::C,
        Some("F") => AxisOrder::F,
        _ => return Err(malformed("order", r#""C" or "F""#, order)),
    };
    let separator = separator(members, "dimension_separator")?.unwrap_or('.');
    let fill = fill_value::parse(&members["fill_value"], &descr, ZarrFormat::V2)?;
    let (key_encoding, source) =
        (KeyEncoding { prefixed: false, separator }, Some(document.clone()));
    let metadata = ArrayMetadata {
        fill,
        order,
        codecs,
        key_encoding,
        source,
        ..ArrayMetadata::new(shape, chunks, descr)
    };
    metadata.validate()?;
    Ok(metadata)
}

/// The data type and the codecs, together because a codec tells what an object array holds.
fn encoding(members: &Attributes, rank: usize) -> Result<(Descr, Vec<Codec>)> {
    check_counts(members, &["dtype", "filters", "compressor"])?;
    let dtype = required(members, "dtype")?;
    let filters = match &members["filters"] {
        none if none.is_null() => &[],
        list => list.as_array().ok_or_else(|| malformed("filters", "a list or null", list))?,
    };
    let compressor = members.get("compressor").filter(|entry| !entry.is_null());
    let mut entries = (filters.iter().map(|entry| ("`filters`", entry)))
        .chain(compressor.map(|entry| ("`compressor`", entry)))
        .peekable();

    let code = dtype.as_str().and_then(|name| name.trim_start_matches(['|', '<', '>']).get(..1));
    // zarr-python 3.0 put these codecs on `U` and `S` too, whose chunks then hold no padding.
    let variable = match (code, entries.peek().map(|(_, entry)| entry["id"].as_str())) {
        (Some("O" | "U"), Some(Some("vlen-utf8"))) => Some(DataType::String),
        (Some("O" | "S"), Some(Some("vlen-bytes"))) => Some(DataType::Bytes),
        (Some("O"), None) => {
            let message = "the dtype `|O` needs an object codec such as vlen-utf8 in `filters`";
            return Err(Error::corrupt(message));
        }
        _ => None,
    };
    let json =
        entries.next_if(|(_, entry)| code == Some("O") && has_json_strings(members, entry, rank));
    let json = json.map(|(_, entry)| {
        Codec(CodecKind::ReadOnly { decoder: Decoder::Json, configuration: entry.to_json() })
    });
    let descr = match variable {
        Some(data_type) => {
            entries.next();
            Descr::new(data_type, ByteOrder::Little)
        }
        None if json.is_some() => Descr::new(DataType::String, ByteOrder::Little),
        None => Descr::from_json(&dtype.to_json(), Dialect::Zarr)
            .map_err(|error| error.context("`dtype`"))?,
    };
    let codecs = entries
        .map(|(name, entry)| Codec::from_v2(&entry.to_json()).map_err(|error| error.context(name)));
    Ok((descr, json.map(Ok).into_iter().chain(codecs).collect::<Result<_>>()?))
}

/// Whether an object array whose first codec is `entry` can be read as strings in JSON.
fn has_json_strings(members: &Attributes, entry: &Attribute, rank: usize) -> bool {
    let text = entry["encoding"].as_str().unwrap_or("utf-8").to_ascii_lowercase();
    let strings = Descr::new(DataType::String, ByteOrder::Little);
    entry["id"].as_str() == Some(Decoder::JSON)
        && ["utf-8", "utf8", "ascii"].contains(&&*text)
        && fill_value::parse(&members["fill_value"], &strings, ZarrFormat::V2).is_ok()
        // zarr-python writes such lists in C order and reads them in F order, so neither is sure.
        && (rank < 2 || members["order"].as_str() == Some("C"))
}

/// The document of a new array.
pub(crate) fn array_document(metadata: &ArrayMetadata) -> Result<Document> {
    metadata.validate()?;
    if let Some(feature) = feature_of_v3(metadata) {
        return Err(Error::unsupported(format!("Zarr v2 has no {feature}")).advise("use Zarr v3"));
    }
    let ArrayMetadata { descr, codecs, .. } = metadata;
    let mut filters = codecs_to_v2(codecs, descr.data_type.item_size().unwrap_or(1));
    let compresses = |last: &Codec| last.is_compressor() || last.is_unknown();
    let compressor = filters.pop_if(|_| codecs.last().is_some_and(compresses));
    match descr.data_type {
        _ if codecs.first().and_then(Codec::decoder) == Some(&Decoder::Json) => {}
        DataType::String => filters.insert(0, serde_json::json!({"id": "vlen-utf8"})),
        DataType::Bytes => filters.insert(0, serde_json::json!({"id": "vlen-bytes"})),
        _ => {}
    }
    let fill = metadata
        .fill
        .as_ref()
        .map(|fill| fill_value::spell(fill, descr, ZarrFormat::V2))
        .transpose()?;

    let mut members = Attributes::new();
    members.insert("chunks", metadata.chunks.as_slice());
    members.insert("compressor", compressor);
    // Readers older than this member know only the dot, and strict ones refuse what they don't know.
    if metadata.key_encoding.separator != '.' {
        members.insert("dimension_separator", metadata.key_encoding.separator.to_string());
    }
    members.insert("dtype", descr.to_json(Dialect::Zarr)?);
    members.insert("fill_value", fill);
    members.insert("filters", Some(filters).filter(|filters| !filters.is_empty()));
    members.insert("order", if metadata.order == AxisOrder::C { "C" } else { "F" });
    members.insert("shape", metadata.shape.as_slice());
    members.insert(FORMAT, 2);
    Ok(Document(members))
}

fn feature_of_v3(metadata: &ArrayMetadata) -> Option<&'static str> {
    let has = |test: fn(&CodecKind) -> bool| metadata.codecs.iter().any(|codec| test(&codec.0));
    let features = [
        ("shards", metadata.shards.is_some() || has(|it| matches!(it, CodecKind::Sharding(_)))),
        ("order but C and F", matches!(metadata.order, AxisOrder::Permuted(_))),
        ("transposition after a filter", has(|it| matches!(it, CodecKind::Transpose(_)))),
        ("keys that start with `c`", metadata.key_encoding.prefixed),
    ];
    features.into_iter().find(|(_, is_used)| *is_used).map(|(feature, _)| feature)
}

/// The same document with another shape.
pub(crate) fn with_shape(document: &Document, shape: &[u64]) -> Document {
    let mut members = document.0.clone();
    members.insert("shape", shape);
    replace_zero_lengths(&mut members, "chunks");
    Document(members)
}
