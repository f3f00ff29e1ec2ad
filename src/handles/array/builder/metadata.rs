//! Fills in a builder's defaults, and checks its settings.

use super::{ArrayBuilder, chunking};
use crate::catalog::{self, FormatChoice};
use crate::chunks::item_bytes;
use crate::codec::{Pipeline, ShardLayout};
use crate::dtype::{ByteOrder, Descr};
use crate::error::{Error, Result};
use crate::metadata::{self, ArrayMetadata, Codec, Compressor, DIMENSIONS, ShardSpec, ZarrFormat};
use crate::slab::Slab;

impl ArrayBuilder {
    pub(crate) fn format_choice(&self) -> FormatChoice {
        let required = self.format.or(self.shards.as_ref().map(|_| ZarrFormat::V3));
        let fallback = self.like.as_ref().map(|like| like.format).unwrap_or_default();
        FormatChoice { required, fallback }
    }

    /// The metadata of the new array in a format, if it is one that can be written.
    pub(crate) fn metadata(&self, format: ZarrFormat) -> Result<ArrayMetadata> {
        let shape = self.shape.clone()?;
        if let Some(names) =
            self.dimension_names.as_ref().filter(|names| names.len() != shape.len())
        {
            return Err(Error::invalid(format_args!(
                "the dimension names {names:?} do not fit the shape {shape:?}"
            )));
        }
        if self.data_type.packed_bits().is_some() {
            return Err(Error::unsupported(format_args!(
                "Zarr has no packed type such as {}",
                self.data_type
            )));
        }
        let like = self.like.as_ref().filter(|like| like.format == format);
        let shards = match self.shards.clone().transpose()? {
            Some(_) if format == ZarrFormat::V2 => {
                return Err(Error::invalid("Zarr v2 has no shards").advise("choose the format 3"));
            }
            Some(shards) if shards.len() != shape.len() => {
                let problem = format!("shards of {shards:?} do not have the rank of {shape:?}");
                return Err(Error::invalid(problem));
            }
            Some(shards) => Some(ShardSpec::new(shards)),
            None => like.and_then(|like| like.shards.clone()),
        };
        let choose = || match (&shards, item_bytes(&self.data_type)) {
            (Some(shards), item_bytes) => Ok(chunking::divide(&shards.shape, item_bytes)),
            (None, item_bytes) => Ok(chunking::choose(&shape, item_bytes)),
        };
        let chunks = self.chunks.clone().unwrap_or_else(choose)?;
        let descr = self
            .descr
            .clone()
            .unwrap_or_else(|| Descr::new(self.data_type.clone(), ByteOrder::Little));
        let compressor =
            self.compressor.clone().unwrap_or_else(|| Compressor::default().into_codec());
        let codecs: Vec<Codec> = self.filters.iter().flatten().cloned().chain(compressor).collect();
        let mut new = ArrayMetadata::new(shape, chunks, descr);
        new.set_format(format);
        new.key_encoding = like.map_or(new.key_encoding, |like| like.key_encoding);
        new.shards = shards;
        new.codecs = metadata::bind(&codecs, &new.descr)?;
        new.order = self.order.clone().transpose()?.unwrap_or_default();
        new.key_encoding.separator = self.separator.unwrap_or(new.key_encoding.separator);
        let has_names = self.dimension_names.is_some() || self.attributes.get(DIMENSIONS).is_some();
        // These filters cannot store a NaN among numbers.
        let is_numeric =
            |codec: &Codec| ["delta", "astype", "fixedscaleoffset"].contains(&codec.name());
        let default = metadata::default_fill(&self.data_type, has_names);
        // xarray would decode any other value of an unwritten element as data.
        let mask = metadata::mask(&self.attributes, &self.data_type);
        new.fill = match &self.fill {
            None if new.codecs.iter().any(is_numeric) => {
                mask.filter(|mask| Some(mask) != default.as_ref())
            }
            None => mask.or(default),
            Some(fill) => {
                let fit = |fill: Slab| fill.reshape([0_u64; 0])?.cast(self.data_type.clone());
                fill.clone()
                    .map(fit)
                    .transpose()
                    .map_err(|error| error.context("bad fill value"))?
            }
        };
        catalog::check_shape(&new, &new.shape)?;
        if let Some(shards) = &new.shards {
            ShardLayout::new(shards, &new.chunks)?;
        }
        Pipeline::new(&new)?.check_writable()?;
        Ok(new)
    }
}
