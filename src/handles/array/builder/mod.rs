//! The description of a new array.

mod chunking;
mod compare;
mod create;
mod metadata;

use super::Array;
use crate::dtype::{ByteOrder, DataType, Descr, IntoShape};
use crate::error::Result;
use crate::metadata::{
    Attributes, AxisOrder, Codec, Compressor, KeyEncoding, Order, ShardSpec, ZarrFormat,
    split_codecs,
};
use crate::slab::Slab;

/// The description of a new array, from [`Array::builder`] or [`Array::builder_like`].
///
/// A bad setting is reported when the array is created.
///
/// ```
/// # #[tokio::main] async fn main() -> hyperslab::Result<()> {
/// # let folder = tempfile::tempdir().unwrap();
/// # let place = folder.path().join("t2m.zarr");
/// use hyperslab::{Array, Compressor, DataType};
///
/// let array = Array::builder([0, 721, 1440], DataType::Float32)
///     .chunks([1, 721, 1440])
///     .compressor(Compressor::zstd(3))
///     .dimension_names(["time", "lat", "lon"])
///     .attributes([("units", "K")])
///     .create(&place)
///     .await?;
/// assert!(array.fill_value().unwrap().as_slice::<f32>()?[0].is_nan());
/// # Ok(()) }
/// ```
#[derive(Clone, Debug)]
#[must_use]
pub struct ArrayBuilder {
    shape: Result<Vec<u64>>,
    data_type: DataType,
    // What the caller left unset takes a default, and `open_or_create` does not compare it.
    descr: Option<Descr>,
    chunks: Option<Result<Vec<u64>>>,
    fill: Option<Option<Slab>>,
    order: Option<Result<AxisOrder>>,
    filters: Option<Vec<Codec>>,
    compressor: Option<Option<Codec>>,
    separator: Option<char>,
    format: Option<ZarrFormat>,
    shards: Option<Result<Vec<u64>>>,
    like: Option<Inherited>,
    dimension_names: Option<Vec<String>>,
    attributes: Attributes,
    overwrite: bool,
}

/// What a new array takes from the one that it is like only if it has the same format.
#[derive(Clone, Debug)]
struct Inherited {
    format: ZarrFormat,
    key_encoding: KeyEncoding,
    shards: Option<ShardSpec>,
}

impl Array {
    /// Starts to describe a new array.
    pub fn builder(shape: impl IntoShape, data_type: DataType) -> ArrayBuilder {
        ArrayBuilder::new(shape.to_shape(), data_type)
    }

    /// Starts to describe a new array with the shape, encoding and dimension names of another. The
    /// encoding of a single file does not suit a Zarr store, and is left at the defaults.
    ///
    /// It has the other's format and shards too, unless it is given another format or is created in
    /// a group that has one.
    pub fn builder_like(array: &Array) -> ArrayBuilder {
        ArrayBuilder::like(array)
    }
}

impl ArrayBuilder {
    fn new(shape: Result<Vec<u64>>, data_type: DataType) -> ArrayBuilder {
        ArrayBuilder {
            shape,
            data_type,
            descr: None,
            chunks: None,
            fill: None,
            order: None,
            filters: None,
            compressor: None,
            separator: None,
            format: None,
            shards: None,
            like: None,
            dimension_names: None,
            attributes: Attributes::new(),
            overwrite: false,
        }
    }

    fn like(array: &Array) -> ArrayBuilder {
        let (chunks, dimension_names) = (array.current(), array.dimension_names());
        let like = &chunks.metadata;
        let builder = ArrayBuilder {
            dimension_names,
            ..ArrayBuilder::new(Ok(like.shape.clone()), array.data_type())
        };
        if chunks.is_whole_file() {
            return builder;
        }
        let mut codecs = like.codecs.clone();
        if codecs.iter().any(|codec| codec.decoder().is_some()) {
            crate::metadata::replace_foreign(&mut codecs);
        }
        let (filters, compressor) = split_codecs(&codecs);
        ArrayBuilder {
            descr: Some(like.descr.clone()),
            chunks: Some(Ok(like.chunks.clone())),
            fill: Some(like.fill.clone()),
            order: Some(Ok(like.order.clone())),
            filters: Some(filters.to_vec()),
            compressor: Some(compressor.cloned()),
            like: Some(Inherited {
                format: like.format,
                key_encoding: like.key_encoding,
                shards: like.shards.clone(),
            }),
            ..builder
        }
    }

    /// Changes the shape, such as to start an array like another with no rows.
    pub fn shape(self, shape: impl IntoShape) -> Self {
        Self { shape: shape.to_shape(), ..self }
    }

    /// The shape of a chunk. The default holds up to 4 MiB.
    pub fn chunks(self, chunks: impl IntoShape) -> Self {
        Self { chunks: Some(chunks.to_shape()), ..self }
    }

    /// The shape of a shard, which stores many chunks as one object. It must be a multiple of the
    /// chunks, which by default divide it into pieces of up to 1 MiB. Shards imply Zarr v3.
    ///
    /// ```
    /// # #[tokio::main] async fn main() -> hyperslab::Result<()> {
    /// # use hyperslab::{Array, DataType, Location, store::MemoryStore};
    /// # let place = Location::in_store(MemoryStore::new(), "");
    /// let volume = Array::builder([4096; 3], DataType::UInt8).shards([512; 3]).create(place).await?;
    /// assert_eq!(volume.chunks(), [64, 128, 128]);
    /// # Ok(()) }
    /// ```
    pub fn shards(self, shards: impl IntoShape) -> Self {
        Self { shards: Some(shards.to_shape()), ..self }
    }

    /// The version of the Zarr format. The default is that of the group that the array is created
    /// in, which it cannot differ from, or else v2.
    pub fn zarr_format(self, format: ZarrFormat) -> Self {
        Self { format: Some(format), ..self }
    }

    /// How chunks are compressed. The default is Blosc with LZ4.
    pub fn compressor(self, compressor: Compressor) -> Self {
        Self { compressor: Some(compressor.into_codec()), ..self }
    }

    /// The codecs that run before the compressor, in order. The default is none.
    pub fn filters(self, filters: impl IntoIterator<Item = Codec>) -> Self {
        Self { filters: Some(filters.into_iter().collect()), ..self }
    }

    /// What an absent chunk reads as: a number, or a slab of one value. It must fit the array's type.
    ///
    /// xarray masks values that equal the fill value. So the default is NaN for floats, NaT for times,
    /// and for other types none if the array has dimension names, else zero. The attribute
    /// `_FillValue`, if it is given, takes the default's place.
    pub fn fill_value(self, value: impl Into<Slab>) -> Self {
        Self { fill: Some(Some(value.into())), ..self }
    }

    /// Stores no fill value. Absent chunks then read as zeros, and xarray masks nothing.
    /// Zarr v3 must have one, and gets zero, which xarray does not mask there.
    pub fn no_fill_value(self) -> Self {
        Self { fill: Some(None), ..self }
    }

    /// The order of the values in a stored chunk. The default is C.
    pub fn order(self, order: Order) -> Self {
        Self { order: Some(order.try_into()), ..self }
    }

    /// The byte order of stored values. The default is little-endian.
    pub fn byte_order(self, byte_order: ByteOrder) -> Self {
        Self { descr: Some(Descr::new(self.data_type.clone(), byte_order)), ..self }
    }

    /// What joins the coordinates in a chunk's key: `'.'`, the default in Zarr v2, or `'/'`, that in v3.
    pub fn separator(self, separator: char) -> Self {
        Self { separator: Some(separator), ..self }
    }

    /// A name for each axis, which xarray needs.
    pub fn dimension_names(self, names: impl IntoIterator<Item = impl Into<String>>) -> Self {
        Self { dimension_names: Some(names.into_iter().map(Into::into).collect()), ..self }
    }

    /// Adds attributes. Those that an existing array has already are left as they are, but those
    /// that decide what its values mean must match: `scale_factor`, `add_offset`, `_FillValue`, and
    /// the `units` and `calendar` of times.
    ///
    /// ```
    /// use hyperslab::{Array, Attributes, DataType};
    ///
    /// let mixed = Attributes::try_from(serde_json::json!({"units": "K", "scale_factor": 0.01}))?;
    /// let builder = Array::builder([4], DataType::Int16).attributes(mixed);
    /// # Ok::<(), hyperslab::Error>(())
    /// ```
    pub fn attributes(mut self, attributes: impl Into<Attributes>) -> Self {
        self.attributes.merge(&attributes.into());
        self
    }

    /// Lets [`create`](Self::create) and [`create_in`](Self::create_in) first delete the array or the
    /// group that is there. Nothing else may write to it meanwhile.
    pub fn overwrite(self, overwrite: bool) -> Self {
        Self { overwrite, ..self }
    }
}
