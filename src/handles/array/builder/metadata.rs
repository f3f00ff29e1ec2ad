//! Fills in a builder's defaults, and checks its settings.

use super::{ArrayBuilder, chunking};
use crate::catalog;
use crate::chunks::item_bytes;
use crate::codec::Pipeline;
use crate::dtype::{ByteOrder, Descr};
use crate::error::{Error, Result};
use crate::metadata::{self, ArrayMetadata, Codec, Compressor, DIMENSIONS};
use crate::slab::Slab;

impl ArrayBuilder {
    /// The metadata of the new array, if it is one that can be written.
    pub(crate) fn metadata(&self) -> Result<ArrayMetadata> {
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
                "Zarr v2 has no packed type such as {}",
                self.data_type
            )));
        }
        let choose = || Ok(chunking::choose(&shape, item_bytes(&self.data_type)));
        let chunks = self.chunks.clone().unwrap_or_else(choose)?;
        let descr = self
            .descr
            .clone()
            .unwrap_or_else(|| Descr::new(self.data_type.clone(), ByteOrder::Little));
        let compressor =
            self.compressor.clone().unwrap_or_else(|| Compressor::default().into_codec());
        let codecs: Vec<Codec> = self.filters.iter().flatten().cloned().chain(compressor).collect();
        let mut new = ArrayMetadata::new(shape, chunks, descr);
        new.codecs = metadata::bind(&codecs, &new.descr)?;
        new.order = self.order.clone().transpose()?.unwrap_or_default();
        new.key_encoding.separator = self.separator.unwrap_or(new.key_encoding.separator);
        let has_names = self.dimension_names.is_some() || self.attributes.get(DIMENSIONS).is_some();
        new.fill = match &self.fill {
            // These filters cannot store a NaN among numbers.
            None if new
                .codecs
                .iter()
                .any(|codec| ["delta", "astype", "fixedscaleoffset"].contains(&codec.name())) =>
            {
                None
            }
            None => metadata::default_fill(&self.data_type, has_names),
            Some(fill) => {
                let fit = |fill: Slab| fill.reshape([0_u64; 0])?.cast(self.data_type.clone());
                fill.clone()
                    .map(fit)
                    .transpose()
                    .map_err(|error| error.context("bad fill value"))?
            }
        };
        catalog::check_shape(&new, &new.shape)?;
        Pipeline::new(&new)?.check_writable()?;
        Ok(new)
    }
}
