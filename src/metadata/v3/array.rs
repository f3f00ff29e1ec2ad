//! The `zarr.json` of an array: read in every writer's dialect, written in the most portable one.

use serde_json::json;

use super::codecs::{self, Encoding};
use super::data_type;
use super::extension::{self, CONFIGURATION, Extension, is_optional};
use super::node::{check_node, new_node};
use crate::dtype::{ByteOrder, Descr};
use crate::error::Result;
use crate::metadata::members::{
    as_corrupt, check_counts, chunk_lengths, lengths, malformed, replace_zero_lengths, required,
    separator,
};
use crate::metadata::{
    ArrayMetadata, Attribute, Attributes, AxisOrder, Codec, CodecKind, Document, IndexSpec,
    KeyEncoding, ShardSpec, ZarrFormat, fill_value,
};

const GRID: &str = "chunk_grid";
const CHUNK_SHAPE: &str = "chunk_shape";
const KEYS: &str = "chunk_key_encoding";
const NAMES: &str = "dimension_names";
const TRANSFORMERS: &str = "storage_transformers";
const MEMBERS: [&str; 8] =
    ["shape", "data_type", GRID, KEYS, "fill_value", "codecs", NAMES, TRANSFORMERS];

pub(crate) fn parse_array(document: &Document) -> Result<ArrayMetadata> {
    read(document).map_err(as_corrupt)
}

fn read(document: &Document) -> Result<ArrayMetadata> {
    let members = &document.0;
    check_node(document, "array", &MEMBERS)?;
    check_counts(members, &["data_type", "codecs"])?;
    check_transformers(&members[TRANSFORMERS])?;
    let shape = lengths(members, "shape")?;
    let chunks = chunk_grid(members, &shape)?;
    let data_type = Extension::required(members, "data_type")?;
    // Only the older name of records leaves their byte order out.
    let default_order = (data_type.name == "structured").then_some(ByteOrder::Little);
    let data_type = data_type::parse(&data_type).map_err(|error| error.context("`data_type`"))?;
    let descr = Descr::new(data_type, ByteOrder::Little);
    let mut metadata = ArrayMetadata {
        format: ZarrFormat::V3,
        key_encoding: key_encoding(members)?,
        dimension_names: dimension_names(&members[NAMES])?,
        fill: fill_value::parse(required(members, "fill_value")?, &descr, ZarrFormat::V3)?,
        source: Some(document.clone()),
        ..ArrayMetadata::new(shape, chunks, descr)
    };
    metadata.validate()?;
    let encoding = codecs::parse(members, &metadata, default_order)?;
    set_encoding(&mut metadata, encoding);
    Ok(metadata)
}

/// If nothing but transpositions surrounds the sharding codec, the grid is one of shards.
fn set_encoding(metadata: &mut ArrayMetadata, encoding: Encoding) {
    let Encoding { mut order, mut byte_order, mut codecs } = encoding;
    if let [Codec(CodecKind::Sharding(inner))] = &codecs[..] {
        let rank = metadata.shape.len();
        let index_order = AxisOrder::of_axes(order.axes(rank).chain([rank]));
        let index_order = index_order.then(&inner.index.order, rank + 1);
        let index = IndexSpec { order: index_order, ..inner.index.clone() };
        let shape = std::mem::replace(&mut metadata.chunks, order.to_array(&inner.chunks));
        metadata.shards = Some(ShardSpec { shape, index });
        (order, byte_order) = (order.then(&inner.order, rank), inner.byte_order);
        codecs = inner.codecs.clone();
    }
    metadata.descr = metadata.descr.with_byte_order(byte_order);
    (metadata.order, metadata.codecs) = (order, codecs);
}

/// An unknown transformer may move any key, so not even stored chunks could be copied.
fn check_transformers(list: &Attribute) -> Result<()> {
    let transformers = list.as_array().or(list.is_null().then_some(&[]));
    let transformers = transformers.ok_or_else(|| malformed(TRANSFORMERS, "a list", list))?;
    match transformers.iter().find(|transformer| !is_optional(transformer)) {
        Some(it) => Err(Extension::parse(it, TRANSFORMERS)?.unsupported("storage transformer")),
        None => Ok(()),
    }
}

fn chunk_grid(members: &Attributes, shape: &[u64]) -> Result<Vec<u64>> {
    let grid = Extension::required(members, GRID)?;
    if grid.name != "regular" {
        return Err(grid.unsupported("chunk grid").advise("only a regular grid is"));
    }
    chunk_lengths(&grid.configuration, CHUNK_SHAPE, shape)
}

fn key_encoding(members: &Attributes) -> Result<KeyEncoding> {
    let keys = Extension::required(members, KEYS)?;
    let usual = match keys.name {
        "default" => KeyEncoding::V3,
        "v2" => KeyEncoding::V2,
        _ => return Err(keys.unsupported("chunk key encoding")),
    };
    let separator = separator(&keys.configuration, "separator")?;
    Ok(KeyEncoding { separator: separator.unwrap_or(usual.separator), ..usual })
}

fn dimension_names(list: &Attribute) -> Result<Option<Vec<String>>> {
    if list.is_null() {
        return Ok(None);
    }
    let name = |item: &Attribute| item.as_str().or(item.is_null().then_some("")).map(str::to_owned);
    let names = list.as_array().and_then(|items| items.iter().map(name).collect());
    names.map(Some).ok_or_else(|| malformed(NAMES, "a list of strings and nulls", list))
}

/// The document of a new array.
pub(crate) fn array_document(metadata: &ArrayMetadata) -> Result<Document> {
    metadata.validate()?;
    let ArrayMetadata { chunks, shards, descr, key_encoding, .. } = metadata;
    let grid = shards.as_ref().map_or(chunks, |shards| &shards.shape);
    let keys = if key_encoding.prefixed { "default" } else { "v2" };

    let mut members = new_node("array");
    members.insert("shape", metadata.shape.as_slice());
    members.insert("data_type", data_type::spell(&descr.data_type)?);
    members.insert(GRID, extension::spell("regular", json!({CHUNK_SHAPE: grid})));
    members.insert(KEYS, extension::spell(keys, json!({"separator": key_encoding.separator})));
    let fill = match &metadata.fill {
        Some(fill) => fill_value::spell(fill, descr, ZarrFormat::V3)?,
        None => fill_value::spell_zero(descr)?,
    };
    members.insert("fill_value", fill);
    members.insert("codecs", codecs::spell(metadata)?);
    if let Some(names) = &metadata.dimension_names {
        let names = names.iter().map(|name| Some(name).filter(|name| !name.is_empty()));
        members.insert(NAMES, Attribute::from_iter(names));
    }
    Ok(Document(members))
}

/// The same document with another shape.
pub(crate) fn with_shape(document: &Document, shape: &[u64]) -> Document {
    let mut members = document.0.clone();
    members.insert("shape", shape);
    if let Some(mut grid) = members[GRID].as_object().cloned()
        && let Some(mut configuration) = grid[CONFIGURATION].as_object().cloned()
    {
        replace_zero_lengths(&mut configuration, CHUNK_SHAPE);
        grid.insert(CONFIGURATION, configuration);
        members.insert(GRID, grid);
    }
    Document(members)
}
