//! Works out an array's new metadata from what the caller wants changed.

use super::bands;
use super::lengths::{Length, Lengths, nearest_divisor, refit};
use crate::error::{Error, Result};
use crate::handles::Array;
use crate::metadata::{
    self, ArrayMetadata, Attributes, Codec, CodecKind, Compressor, ShardSpec, ZarrFormat,
};
use crate::remedy;

#[derive(Clone, Debug, Default)]
pub(super) struct Settings {
    pub format: Option<ZarrFormat>,
    pub chunks: Option<Lengths>,
    /// `Some(None)` asks for no shards.
    pub shards: Option<Option<Lengths>>,
    pub compressor: Option<Compressor>,
    /// The variables whose times are not counted in seconds for appending.
    pub keep_units: Vec<String>,
}

impl Settings {
    /// The format that the copy must have.
    pub fn required_format(&self) -> Result<Option<ZarrFormat>> {
        match (self.format, self.new_shards()) {
            (Some(ZarrFormat::V2), Some(_)) => {
                let advice = format!("leave out {}, or the format", remedy::setting("shards"));
                Err(Error::invalid("Zarr v2 has no shards").advise(advice))
            }
            (format, shards) => Ok(format.or(shards.map(|_| ZarrFormat::V3))),
        }
    }

    pub fn check(&self, arrays: &[Array]) -> Result<()> {
        self.chunks.iter().try_for_each(|chunks| chunks.check("chunks", arrays))?;
        self.new_shards().iter().try_for_each(|shards| shards.check("shards", arrays))
    }

    /// The array as it will be at `path` in the copy.
    pub fn apply(
        &self,
        path: &str,
        array: &Array,
        is_cut: bool,
        format: ZarrFormat,
    ) -> Result<(ArrayMetadata, Attributes)> {
        let source = array.current();
        let (chunks, shards) = self.lengths_of(path, array);
        let old = match source.is_whole_file() {
            true => default_encoding(array, shards.as_deref())?,
            false => source.metadata.clone(),
        };
        let (mut new, attributes) = old.convert(&array.attributes(), format)?;
        let drops_shards = matches!(self.shards, Some(None));
        if chunks.is_some() || shards.is_some() || drops_shards || self.compressor.is_some() {
            flatten_shards(&mut new);
        }
        set_grid(&mut new, chunks, shards);
        new.shards.take_if(|_| drops_shards);
        new.validate()?;
        if let Some(compressor) = &self.compressor {
            metadata::replace_foreign(&mut new.codecs);
            set_compressor(&mut new.codecs, compressor.clone().into_codec());
        }
        if is_cut || !old.same_chunk_bytes(&new) {
            drop_lossy(&mut new.codecs);
            if self.compressor.is_none() {
                metadata::replace_foreign(&mut new.codecs);
            }
            // What cannot be decoded is the first thing to know.
            source.pipeline()?;
            new.codecs = metadata::bind(&new.codecs, &new.descr)?;
        }
        Ok((new, attributes))
    }

    fn new_shards(&self) -> Option<&Lengths> {
        self.shards.as_ref()?.as_ref()
    }

    /// The lengths that are asked of an array's chunks and shards.
    fn lengths_of(&self, path: &str, array: &Array) -> (Option<Vec<Length>>, Option<Vec<Length>>) {
        // A coordinate is read whole whenever its dataset is opened, so it is never cut finer.
        let is_coordinate =
            |lengths: &Lengths| !path.is_empty() && lengths.name_coordinate(path, array);
        let chunks = self.chunks.as_ref().and_then(|lengths| {
            let is_finer = |asked: &[Length]| asked[0].or(array.shape()[0], 1) < array.chunks()[0];
            lengths.of(array).filter(|asked| !(is_coordinate(lengths) && is_finer(asked)))
        });
        let shards = self.new_shards().filter(|lengths| !is_coordinate(lengths));
        (chunks, shards.and_then(|lengths| lengths.of(array)))
    }
}

/// How an array of a single file is stored in Zarr.
fn default_encoding(array: &Array, shards: Option<&[Length]>) -> Result<ArrayMetadata> {
    // Every value of a file is data, and xarray would mask those that equal a fill value.
    let builder = Array::builder_like(array).no_fill_value();
    let (mut new, source) = (builder.metadata(ZarrFormat::V2)?, array.current());
    if source.is_sequential() {
        let band = bands::shape(&source.metadata, source.item_bytes());
        new.chunks = builder.clone().shape(band).metadata(ZarrFormat::V2)?.chunks;
    }
    if let Some(shards) = shards {
        let shards = shards.iter().zip(&new.shape).map(|(asked, &len)| asked.or(len, len.max(1)));
        new.chunks = builder.shards(shards.collect::<Vec<_>>()).metadata(ZarrFormat::V3)?.chunks;
    }
    Ok(new)
}

/// Makes shards that are nested, or have codecs around them, plain shards of the innermost chunks.
fn flatten_shards(new: &mut ArrayMetadata) {
    if new.codecs.iter().any(|codec| matches!(codec.0, CodecKind::Sharding(_))) {
        let shards = ShardSpec::new(new.object_shape().to_vec());
        new.unpack_shards();
        new.shards = Some(shards);
    }
}

/// Sets the lengths that are asked for, and changes the others only as far as they must to fit.
fn set_grid(new: &mut ArrayMetadata, chunks: Option<Vec<Length>>, shards: Option<Vec<Length>>) {
    let old_objects = new.object_shape().to_vec();
    for (axis, chunk) in new.chunks.iter_mut().enumerate() {
        let asked = |lengths: &Option<Vec<Length>>| {
            lengths.as_ref().map_or(Length::Unchanged, |all| all[axis])
        };
        *chunk = match (asked(&chunks), asked(&shards)) {
            (Length::Unchanged, Length::Exactly(shard)) => nearest_divisor(shard, *chunk),
            (asked, _) => asked.or(new.shape[axis], *chunk),
        };
    }
    let shape = match (shards, &new.shards) {
        (Some(asked), old) => {
            let length = |(axis, asked): (usize, Length)| {
                let chunk = new.chunks[axis];
                let rounded = |len: u64| len.div_ceil(chunk).saturating_mul(chunk);
                let unchanged = if old.is_some() { rounded(old_objects[axis]) } else { chunk };
                asked.or(rounded(new.shape[axis].max(1)), unchanged)
            };
            asked.into_iter().enumerate().map(length).collect()
        }
        (None, Some(_)) => refit(&old_objects, &new.chunks),
        (None, None) => return,
    };
    if new.shards.as_ref().is_none_or(|old| old.shape != shape) {
        new.shards = Some(ShardSpec::new(shape));
    }
}

/// Checksums that follow the old compressor follow the new one.
fn set_compressor(codecs: &mut Vec<Codec>, compressor: Option<Codec>) {
    let is_checksum = |codec: &Codec| matches!(codec.0, CodecKind::Checksum { .. });
    let last = codecs.iter().rposition(|codec| !is_checksum(codec));
    match last.filter(|&last| codecs[last].is_compressor()) {
        Some(old) => drop(codecs.splice(old..=old, compressor)),
        None => codecs.extend(compressor),
    }
    // It takes numbers, which a shuffle or a checksum before it would have made bytes.
    if let Some(at) = codecs.iter().rposition(Codec::is_serializer) {
        codecs.extract_if(..at, |codec| !codec.takes_items()).for_each(drop);
    }
}

/// Fill values and new neighbours would pass through a lossy filter.
///
/// The numeric filters after one go too, since they were set for the type that it stored.
fn drop_lossy(codecs: &mut Vec<Codec>) {
    let mut follows_cast = false;
    codecs.retain(|codec| {
        let is_numeric = matches!(codec.0, CodecKind::Numeric { .. });
        let is_dropped = codec.is_lossy() || (follows_cast && is_numeric);
        follows_cast |= is_dropped && is_numeric;
        !is_dropped
    });
}
