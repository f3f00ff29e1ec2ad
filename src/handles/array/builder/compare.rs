//! Compares an array that exists with the one that a builder describes.

use super::ArrayBuilder;
use crate::catalog::{Catalog, NodeMetadata};
use crate::error::{Error, ErrorKind, Result};
use crate::metadata::{self, ArrayMetadata, Attribute, NodeKind, ZarrFormat, split_codecs};

/// The attributes that may decide what stored values mean.
const MEANINGFUL: [&str; 5] = ["scale_factor", "add_offset", "_FillValue", "units", "calendar"];
const TIME_UNITS: [&str; 7] =
    ["days", "hours", "minutes", "seconds", "milliseconds", "microseconds", "nanoseconds"];

impl ArrayBuilder {
    /// Refuses an existing array that differs in what the caller asked for. One without values
    /// may lack an attribute that decides their meaning.
    pub(super) fn compare(
        &self,
        wanted: &ArrayMetadata,
        node: &NodeMetadata,
        has_values: bool,
    ) -> Result<()> {
        fn same<T: PartialEq + std::fmt::Debug>(
            asked: bool,
            what: &str,
            wanted: T,
            found: T,
        ) -> Result<()> {
            if asked && wanted != found { Err(differing(what, &wanted, &found)) } else { Ok(()) }
        }
        let Some(found) = node.array.as_ref().map(|array| &array.metadata) else { return Ok(()) };
        let bound =
            metadata::bind(&found.codecs, &found.descr).unwrap_or_else(|_| found.codecs.clone());
        let (wanted_codecs, found_codecs) = (split_codecs(&wanted.codecs), split_codecs(&bound));
        let is_like = self.like.as_ref().is_some_and(|like| like.format == found.format);
        let [wanted_shards, found_shards] =
            [wanted, found].map(|array| array.shards.as_ref().map(|shards| &shards.shape));
        same(true, "data type", &wanted.descr.data_type, &found.descr.data_type)?;
        same(true, "rank", wanted.shape.len(), found.shape.len())?;
        same(self.descr.is_some(), "byte order", &wanted.descr, &found.descr)?;
        same(self.chunks.is_some(), "chunks", &wanted.chunks, &found.chunks)?;
        same(self.shards.is_some() || is_like, "shards", wanted_shards, found_shards)?;
        same(self.fill.is_some(), "fill value", &wanted.fill, &found.fill)?;
        same(self.order.is_some(), "order", &wanted.order, &found.order)?;
        same(self.filters.is_some(), "filters", wanted_codecs.0, found_codecs.0)?;
        same(self.compressor.is_some(), "compressor", wanted_codecs.1, found_codecs.1)?;
        same(
            self.separator.is_some() || is_like,
            "separator",
            wanted.key_encoding.separator,
            found.key_encoding.separator,
        )?;
        // In Zarr v2 the names are an attribute, and may be missing still.
        let names = node.dimension_names();
        let has_names =
            names.is_some() || (found.format == ZarrFormat::V3 && !found.shape.is_empty());
        same(
            self.dimension_names.is_some() && has_names,
            "dimension names",
            &self.dimension_names,
            &names,
        )?;
        let is_fault = |name: &&str| has_values || node.attributes.get(name).is_some();
        self.other_meanings(node).find(is_fault).map_or(Ok(()), |name| {
            Err(differing(
                &format!("attribute `{name}`"),
                &self.attributes[name],
                &node.attributes[name],
            ))
        })
    }

    /// Whether an array is there whose stored values would mean something else by these attributes.
    pub(super) async fn would_redefine(&self, catalog: &Catalog, path: &str) -> Result<bool> {
        if !MEANINGFUL.iter().any(|name| self.attributes.get(name).is_some()) {
            return Ok(false);
        }
        let found = match catalog.fetch(path, NodeKind::Array).await {
            Err(error) if error.kind() == ErrorKind::NotFound => return Ok(false),
            found => found?,
        };
        let differs = self.other_meanings(&found).next().is_some();
        Ok(differs && catalog.holds_chunks(path).await?)
    }

    /// The given attributes by which values would not mean what they do in `node`.
    fn other_meanings(&self, node: &NodeMetadata) -> impl Iterator<Item = &'static str> {
        MEANINGFUL.into_iter().filter(move |&name| {
            let (Some(given), Some(array)) = (self.attributes.get(name), &node.array) else {
                return false;
            };
            let (stored, array) = (&node.attributes[name], &array.metadata);
            let mask = |attributes| metadata::mask(attributes, &array.descr.data_type);
            let is_same = match name {
                _ if given == stored => true,
                "scale_factor" => same_number(given, stored, 1.0),
                "add_offset" => same_number(given, stored, 0.0),
                "units" => time_units(given) == time_units(stored),
                "calendar" => calendar(given) == calendar(stored),
                // In Zarr v2, xarray keeps it as the fill value alone.
                _ if stored.is_null() => {
                    mask(&self.attributes).is_none_or(|it| Some(it) == array.fill)
                }
                _ => mask(&self.attributes) == mask(&node.attributes),
            };
            !is_same
        })
    }
}

/// netCDF often holds these in single precision, so such a rounding is the same number.
fn same_number(given: &Attribute, stored: &Attribute, default: f64) -> bool {
    let number = |value: &Attribute| if value.is_null() { Some(default) } else { value.as_f64() };
    let single = |number: f64| f64::from(number as f32);
    number(given)
        .zip(number(stored))
        .is_some_and(|(a, b)| a == b || a == single(b) || single(a) == b)
}

/// The units in one spelling, if they are those of times.
fn time_units(units: &Attribute) -> Option<String> {
    let units = units.as_str()?.trim().to_lowercase();
    let is_time = units.contains(" since ") || TIME_UNITS.contains(&units.as_str());
    let date = units.strip_suffix("00:00:00").and_then(|date| date.strip_suffix([' ', 't']));
    is_time.then(|| date.unwrap_or(&units).to_owned())
}

/// The calendar by one of its names in CF's conventions.
fn calendar(name: &Attribute) -> String {
    match name.as_str().unwrap_or("standard").to_lowercase().as_str() {
        "gregorian" => "standard".into(),
        "365_day" => "noleap".into(),
        "366_day" => "all_leap".into(),
        other => other.into(),
    }
}

fn differing(what: &str, wanted: &dyn std::fmt::Debug, found: &dyn std::fmt::Debug) -> Error {
    let problem = format!(
        "an array already exists here, and differs in its {what}: it has {found:?}, \
         and {wanted:?} was asked for"
    );
    Error::new(ErrorKind::AlreadyExists, problem)
}
