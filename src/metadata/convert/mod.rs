//! Carries an array from one format to the other, so that xarray sees the same variable.
//!
//! In Zarr v2 xarray masks the fill value. In v3 it masks the attribute `_FillValue` instead.

use std::mem::take;

use base64::Engine;
use base64::engine::general_purpose::STANDARD as BASE64;

use super::fill::{default_fill, padded};
use super::{
    ArrayMetadata, Attribute, Attributes, AxisOrder, Codec, CodecKind, Compression, Flow,
    ZarrFormat, components, fill_value, mantissa_bits, replace_foreign, v2,
};
use crate::dtype::{ByteOrder, DataType, Descr, Dialect};
use crate::error::{Error, Result};
use crate::slab::Slab;

const MASK: &str = "_FillValue";

impl ArrayMetadata {
    /// The same array in `format`, with as little change to its encoding as that allows.
    ///
    /// Ask [`same_chunk_bytes`](Self::same_chunk_bytes) whether its chunks can move as they are, and
    /// [`same_fill`](Self::same_fill) whether absent ones may stay absent.
    pub fn convert(
        &self,
        attributes: &Attributes,
        format: ZarrFormat,
    ) -> Result<(ArrayMetadata, Attributes)> {
        let (mut new, mut attributes) = (self.clone(), attributes.clone());
        if format == self.format {
            return Ok((new, attributes));
        }
        if let DataType::Unsupported(_) = self.descr.data_type {
            let data_type = &self.descr.data_type;
            return Err(Error::unsupported(format_args!("unsupported data type {data_type}")));
        }
        let names = self.dimension_names(&attributes);
        new.set_format(format);
        if format == ZarrFormat::V2 {
            new.unpack_shards();
        }
        for unknown in new.codecs.iter().filter(|codec| codec.is_unknown()) {
            unknown.registered()?;
        }
        replace_foreign(&mut new.codecs);
        match format {
            ZarrFormat::V2 => to_v2(&mut new, &mut attributes, names)?,
            ZarrFormat::V3 => to_v3(&mut new, &mut attributes, names)?,
        }
        Ok((format.parse_array(&new.to_document()?)?, attributes))
    }

    /// The value that xarray takes for `_FillValue`. Without dimension names an array is no variable
    /// of xarray's, and its fill value is a value like any other.
    pub fn masked_value(&self, attributes: &Attributes) -> Result<Option<Slab>> {
        let is_variable =
            self.format == ZarrFormat::V2 && self.dimension_names(attributes).is_some();
        match (self.fill.as_ref().filter(|_| is_variable), &attributes[MASK]) {
            (Some(fill), _) => Ok(Some(fill.clone())),
            // xarray ignores a NaN on integers.
            (_, mask) if mask.as_f64().is_some_and(f64::is_nan) => {
                Ok(Slab::scalar(f64::NAN).cast(self.descr.data_type.clone()).ok())
            }
            (_, mask) => parse_mask(mask, &self.descr.data_type)
                .map_err(|error| error.context(format_args!("the attribute `{MASK}`"))),
        }
    }

    /// Makes the innermost chunks the array's own.
    pub fn unpack_shards(&mut self) {
        self.shards = None;
        while let Some((at, inner)) =
            self.codecs.iter().enumerate().find_map(|(at, codec)| match &codec.0 {
                CodecKind::Sharding(inner) => Some((at, inner.clone())),
                _ => None,
            })
        {
            let codecs = take(&mut self.codecs);
            let (before, after) = (&codecs[..at], &codecs[at + 1..]);
            let transposed =
                before.iter().fold(self.order.clone(), |order, codec| match &codec.0 {
                    CodecKind::Transpose(next) => order.then(next, self.shape.len()),
                    _ => order,
                });
            let filters = before.iter().filter(|it| !matches!(it.0, CodecKind::Transpose(_)));
            self.codecs = filters.chain(&inner.codecs).chain(after).cloned().collect();
            self.chunks = transposed.to_array(&inner.chunks);
            self.order = transposed.then(&inner.order, self.shape.len());
        }
    }

    /// Whether a stored chunk of one array is, byte for byte, a chunk of the other, whatever their
    /// formats, keys and shards.
    pub fn same_chunk_bytes(&self, other: &ArrayMetadata) -> bool {
        // Chunks within such a chunk may be absent.
        let nests = self.codecs.iter().any(|codec| matches!(codec.0, CodecKind::Sharding(_)));
        self.chunks == other.chunks
            && self.descr == other.descr
            && (self.order == other.order || self.chunks.len() < 2)
            && settled_codecs(self) == settled_codecs(other)
            && (!nests || self.same_fill(other))
    }

    /// Whether absent chunks read alike. Without a fill value they read as zeros.
    pub fn same_fill(&self, other: &ArrayMetadata) -> bool {
        let is_zero = |fill: &Slab| match fill.data_type().item_size() {
            Some(_) => fill.item(0).iter().all(|&byte| byte == 0),
            None => fill.item(0).is_empty(),
        };
        let [one, other] = [self, other].map(|it| it.fill.as_ref().filter(|fill| !is_zero(fill)));
        one.map(Slab::as_bytes) == other.map(Slab::as_bytes)
    }
}

/// The codecs, with the settings filled in that one format may leave open and the other not.
fn settled_codecs(metadata: &ArrayMetadata) -> Vec<Codec> {
    let (mut flow, mut codecs) = (Flow::new(&metadata.descr), metadata.codecs.clone());
    for codec in &mut codecs {
        match &mut codec.0 {
            CodecKind::Shuffle { size } => *size = size.or(Some(flow.item_size)),
            CodecKind::Numeric { decoded, stored, .. } => {
                if let Ok(types) = flow.types(decoded.as_ref(), stored.as_ref()) {
                    (*decoded, *stored) = (Some(types.0), Some(types.1));
                }
            }
            CodecKind::Compress(Compression::Blosc(settings)) => {
                settings.shuffle = settings.shuffle.for_items(flow.compressed_item_size());
            }
            _ => {}
        }
        flow.pass(codec);
    }
    codecs
}

fn to_v3(
    new: &mut ArrayMetadata,
    attributes: &mut Attributes,
    names: Option<Vec<String>>,
) -> Result<()> {
    if new.descr.byte_order().is_none() {
        new.descr = new.descr.with_byte_order(ByteOrder::Little);
    }
    // Without names, it is no variable of xarray's.
    let Some(names) = names else { return Ok(()) };
    // netCDF-C's notes describe the documents of v2, and only there does xarray hide them.
    attributes
        .retain(|name, _| name != v2::DIMENSIONS && !name.to_lowercase().starts_with("_nczarr"));
    new.set_dimension_names(attributes, &names);
    if let Some(mask) = new.fill.as_ref().map(spell_mask).transpose()?.flatten() {
        attributes.insert(MASK, mask);
    }
    Ok(())
}

fn to_v2(
    new: &mut ArrayMetadata,
    attributes: &mut Attributes,
    names: Option<Vec<String>>,
) -> Result<()> {
    new.codecs.retain(|codec| !matches!(codec.0, CodecKind::Transpose(_)));
    if matches!(new.order, AxisOrder::Permuted(_)) {
        new.order = AxisOrder::C;
    }
    if new.descr.to_json(Dialect::Zarr).is_err() {
        new.descr = new.descr.with_byte_order(ByteOrder::Little);
    }
    (new.codecs, new.dimension_names) = (settled_codecs(new), None);

    // xarray takes a scalar without names in v3, but not in v2.
    let names = names.or(new.shape.is_empty().then(Vec::new));
    let Some(names) =
        names.filter(|names| names.is_empty() || names.iter().any(|it| !it.is_empty()))
    else {
        return Ok(());
    };
    new.set_dimension_names(attributes, &names);
    new.fill = match attributes.remove(MASK).filter(|mask| !mask.is_null()) {
        Some(mask) => parse_mask(&mask, &new.descr.data_type).map_err(|error| {
            error
                .context(format_args!("Zarr v2 must hold the attribute `{MASK}` as the fill value"))
        })?,
        // Masking NaN or NaT changes nothing.
        None => new
            .fill
            .take()
            .filter(|fill| Some(fill) == default_fill(fill.data_type(), true).as_ref()),
    };
    Ok(())
}

/// `_FillValue` as xarray reads it. It refuses the attribute on the types that give `None`.
fn spell_mask(fill: &Slab) -> Result<Option<Attribute>> {
    use DataType::*;
    let descr = Descr::new(fill.data_type().clone(), ByteOrder::Little);
    let number = components(&descr).data_type;
    let double = |item: &[u8]| number.float_to_f64(item).map(|it| BASE64.encode(it.to_le_bytes()));
    let item = fill.item(0);
    Ok(match descr.data_type {
        Float16 | Float32 | Float64 => Some(double(item).into()),
        Complex64 | Complex128 => Some(item.chunks(item.len() / 2).map(double).collect()),
        Bool | Int8 | Int16 | Int32 | Int64 | UInt8 | UInt16 | UInt32 | UInt64 | String
        | FixedString(_) => Some(fill_value::spell(fill, &descr, ZarrFormat::V3)?),
        // xarray writes these in base64, but reads them as plain text.
        FixedBytes(_) => {
            let bytes = fill.byte_strings()?.concat();
            let text =
                str::from_utf8(&bytes).ok().filter(|text| text.is_ascii()).ok_or_else(|| {
                    Error::unsupported(format_args!(
                        "in Zarr v3 the `{MASK}` of bytes must be ASCII"
                    ))
                })?;
            Some(text.into())
        }
        _ => None,
    })
}

/// The value that the attribute `_FillValue` masks, unless it is absent or no value of the type.
pub(crate) fn mask(attributes: &Attributes, data_type: &DataType) -> Option<Slab> {
    parse_mask(attributes.get(MASK).filter(|mask| !mask.is_null())?, data_type).ok()?
}

fn parse_mask(mask: &Attribute, data_type: &DataType) -> Result<Option<Slab>> {
    let descr = Descr::new(data_type.clone(), ByteOrder::Little);
    let number = |value: &Attribute| {
        let bytes = value.as_str().and_then(|text| BASE64.decode(text).ok()?.try_into().ok());
        bytes.map_or_else(|| value.clone(), |bytes| f64::from_le_bytes(bytes).into())
    };
    let is_float = mantissa_bits(&components(&descr).data_type).is_some();
    let value = match (data_type, mask.as_str(), mask.as_array()) {
        (DataType::FixedBytes(_), Some(text), _) => {
            return padded(data_type, text.as_bytes()).map(Some);
        }
        (_, _, Some(parts)) if is_float => parts.iter().map(number).collect(),
        _ if is_float => number(mask),
        _ => mask.clone(),
    };
    fill_value::parse(&value, &descr, ZarrFormat::V3)
}

#[cfg(test)]
mod tests;
