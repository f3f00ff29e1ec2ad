//! Describes a new array, and creates it.

use std::sync::Arc;

use super::{Array, chunking};
use crate::codec::Pipeline;
use crate::dtype::{ByteOrder, DataType, Descr, IntoShape};
use crate::engine::{item_bytes, on_own_task};
use crate::error::{Error, ErrorKind, Result};
use crate::handles::Group;
use crate::handles::tree::{Source, Tree};
use crate::hierarchy::{self, Documents, Existing};
use crate::location::{Location, Place};
use crate::metadata::{self, ArrayMetadata, Attributes, Codec, Compressor, NodeKind, Order, v2};
use crate::slab::Slab;
use crate::store::join;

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
    order: Option<Order>,
    filters: Option<Vec<Codec>>,
    compressor: Option<Option<Codec>>,
    separator: Option<char>,
    dimension_names: Option<Vec<String>>,
    attributes: Attributes,
    overwrite: bool,
}

impl ArrayBuilder {
    pub(super) fn new(shape: Result<Vec<u64>>, data_type: DataType) -> ArrayBuilder {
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
            dimension_names: None,
            attributes: Attributes::new(),
            overwrite: false,
        }
    }

    pub(super) fn like(array: &Array) -> ArrayBuilder {
        let (chunks, dimension_names) = (array.current(), array.dimension_names());
        let like = &chunks.metadata;
        let builder = ArrayBuilder {
            dimension_names,
            ..ArrayBuilder::new(Ok(like.shape.clone()), array.data_type())
        };
        if chunks.is_whole_file() {
            return builder;
        }
        let (filters, compressor) = split(&like.codecs);
        ArrayBuilder {
            descr: Some(like.descr.clone()),
            chunks: Some(Ok(like.chunks.clone())),
            fill: Some(like.fill.clone()),
            order: Some(like.order),
            filters: Some(filters.to_vec()),
            compressor: Some(compressor.cloned()),
            separator: Some(like.separator),
            ..builder
        }
    }

    /// Changes the shape, such as to start an array like another with no rows.
    pub fn shape(self, shape: impl IntoShape) -> Self {
        Self { shape: shape.into_shape(), ..self }
    }

    /// The shape of a chunk. The default holds up to 4 MiB.
    pub fn chunks(self, chunks: impl IntoShape) -> Self {
        Self { chunks: Some(chunks.into_shape()), ..self }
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
    /// and for other types none if the array has dimension names, else zero.
    pub fn fill_value(self, value: impl Into<Slab>) -> Self {
        Self { fill: Some(Some(value.into())), ..self }
    }

    /// Stores no fill value. Absent chunks then read as zeros, and xarray masks nothing.
    pub fn no_fill_value(self) -> Self {
        Self { fill: Some(None), ..self }
    }

    /// The order of the values in a stored chunk. The default is C.
    pub fn order(self, order: Order) -> Self {
        Self { order: Some(order), ..self }
    }

    /// The byte order of stored values. The default is little-endian.
    pub fn byte_order(self, byte_order: ByteOrder) -> Self {
        Self { descr: Some(Descr::new(self.data_type.clone(), byte_order)), ..self }
    }

    /// What joins the coordinates in a chunk's key: `'.'`, the default, or `'/'`.
    pub fn separator(self, separator: char) -> Self {
        Self { separator: Some(separator), ..self }
    }

    /// A name for each axis, which xarray needs.
    pub fn dimension_names(self, names: impl IntoIterator<Item = impl Into<String>>) -> Self {
        Self { dimension_names: Some(names.into_iter().map(Into::into).collect()), ..self }
    }

    /// Adds attributes. Those that an existing array has already are left as they are.
    pub fn attributes(mut self, attributes: impl Into<Attributes>) -> Self {
        self.attributes.merge(&attributes.into());
        self
    }

    /// Lets [`create`](Self::create) and [`create_in`](Self::create_in) first delete the array or the
    /// group that is there. Nothing else may write to it meanwhile.
    pub fn overwrite(self, overwrite: bool) -> Self {
        Self { overwrite, ..self }
    }

    /// Creates the array. It makes no groups above the location.
    ///
    /// # Errors
    ///
    /// [`AlreadyExists`](ErrorKind::AlreadyExists) if an array or a group is there.
    pub async fn create(self, location: impl Into<Location>) -> Result<Array> {
        on_own_task(self.make_at(location.into(), false)).await
    }

    /// Creates the array at a path beneath a group, with any missing groups between.
    pub async fn create_in(self, group: &Group, path: &str) -> Result<Array> {
        on_own_task(self.make_in(group.clone(), path.to_owned(), false)).await
    }

    /// Opens the array, or creates it. Many workers may call this at once.
    ///
    /// An existing array may have another shape, since it may have grown. If its creator was killed
    /// halfway, its attributes are completed.
    ///
    /// # Errors
    ///
    /// [`AlreadyExists`](ErrorKind::AlreadyExists) if an existing array differs in its type, its rank
    /// or a setting that was given here.
    pub async fn open_or_create(self, location: impl Into<Location>) -> Result<Array> {
        on_own_task(self.make_at(location.into(), true)).await
    }

    /// Like [`open_or_create`](Self::open_or_create), at a path beneath a group.
    pub async fn open_or_create_in(self, group: &Group, path: &str) -> Result<Array> {
        on_own_task(self.make_in(group.clone(), path.to_owned(), true)).await
    }

    async fn make_at(self, location: Location, opens: bool) -> Result<Array> {
        let Place { client, key } = location.resolve().await?;
        let wanted = self.metadata().map_err(|error| error.at(client.describe(&key)))?;
        self.make(&Tree::new(client, key, None), "", wanted, opens).await
    }

    async fn make_in(self, group: Group, path: String, opens: bool) -> Result<Array> {
        let wanted = self
            .metadata()
            .map_err(|error| error.at(group.client().describe(&join(group.folder(), &path))))?;
        self.make(&group.0.tree, &group.prepare(&path).await?, wanted, opens).await
    }

    async fn make(
        mut self,
        tree: &Arc<Tree>,
        path: &str,
        wanted: ArrayMetadata,
        opens: bool,
    ) -> Result<Array> {
        let (client, folder) = (&tree.client, join(&tree.folder, path));
        let here = |error: Error| error.at(client.describe(&folder));
        let existing = match (opens, self.overwrite) {
            (true, true) => return Err(here(Error::invalid("`open_or_create` cannot overwrite"))),
            (true, false) => Existing::Open,
            (false, true) => Existing::Replace,
            (false, false) => Existing::Refuse,
        };
        let document = v2::array_document(&wanted).map_err(here)?;
        let stored =
            hierarchy::create(client, &folder, NodeKind::Array, document.clone(), existing).await?;
        if existing == Existing::Replace {
            tree.forget(path);
        }
        let found = v2::parse_array(&stored).map_err(here)?;
        if stored != document {
            self.compare(&v2::parse_array(&document).map_err(here)?, &found).map_err(here)?;
        }
        let names = self.dimension_names.take();
        if let Some(names) = &names {
            v2::set_dimension_names(&mut self.attributes, names);
        }
        let differs = |stored: &Attributes| {
            v2::dimension_names(&found, stored)
                .is_some_and(|found| names.as_ref().is_some_and(|names| *names != found))
        };
        let complete = |stored: &mut Attributes| {
            if !differs(stored) {
                let missing = self
                    .attributes
                    .clone()
                    .into_iter()
                    .filter(|(name, _)| stored.get(name).is_none());
                stored.extend(missing.collect::<Vec<_>>());
            }
        };
        let attributes =
            hierarchy::edit_attributes(client, &folder, NodeKind::Array, complete).await?;
        if differs(&attributes) {
            return Err(here(differing(
                "dimension names",
                &names,
                &v2::dimension_names(&found, &attributes),
            )));
        }
        hierarchy::republish(client, &folder, Some(NodeKind::Array)).await?;
        let documents =
            Documents { array: Some(stored), group: None, attributes: Some(attributes.into()) };
        tree.remember(path, |listed| *listed = documents.clone());
        tree.node(path, &documents, Source::Store)?.into_array()
    }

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
        new.order = self.order.unwrap_or(new.order);
        new.separator = self.separator.unwrap_or(new.separator);
        let has_names =
            self.dimension_names.is_some() || self.attributes.get(v2::DIMENSIONS).is_some();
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
        hierarchy::check_shape(&new, &new.shape)?;
        Pipeline::new(&new)?.check_writable()?;
        Ok(new)
    }

    /// Refuses an existing array that differs in what the caller asked for.
    fn compare(&self, wanted: &ArrayMetadata, found: &ArrayMetadata) -> Result<()> {
        fn same<T: PartialEq + std::fmt::Debug>(
            asked: bool,
            what: &str,
            wanted: T,
            found: T,
        ) -> Result<()> {
            if asked && wanted != found { Err(differing(what, &wanted, &found)) } else { Ok(()) }
        }
        let bound =
            metadata::bind(&found.codecs, &found.descr).unwrap_or_else(|_| found.codecs.clone());
        let (wanted_codecs, found_codecs) = (split(&wanted.codecs), split(&bound));
        same(true, "data type", &wanted.descr.data_type, &found.descr.data_type)?;
        same(true, "rank", wanted.shape.len(), found.shape.len())?;
        same(self.descr.is_some(), "byte order", &wanted.descr, &found.descr)?;
        same(self.chunks.is_some(), "chunks", &wanted.chunks, &found.chunks)?;
        same(self.fill.is_some(), "fill value", &wanted.fill, &found.fill)?;
        same(self.order.is_some(), "order", wanted.order, found.order)?;
        same(self.filters.is_some(), "filters", wanted_codecs.0, found_codecs.0)?;
        same(self.compressor.is_some(), "compressor", wanted_codecs.1, found_codecs.1)?;
        same(self.separator.is_some(), "separator", wanted.separator, found.separator)
    }
}

fn differing(what: &str, wanted: &dyn std::fmt::Debug, found: &dyn std::fmt::Debug) -> Error {
    let problem = format!(
        "an array already exists here, and differs in its {what}: {found:?}, not {wanted:?}"
    );
    Error::new(ErrorKind::AlreadyExists, problem)
}

/// The filters and the compressor of a list of codecs.
fn split(codecs: &[Codec]) -> (&[Codec], Option<&Codec>) {
    match codecs.split_last() {
        Some((last, filters)) if last.is_compressor() => (filters, Some(last)),
        _ => (codecs, None),
    }
}
