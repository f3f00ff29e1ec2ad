//! The handle on an array: opening it, and what it tells without I/O.

mod buffered;
mod builder;
mod many;
mod shape;
mod values;

use std::fmt;
use std::sync::Arc;

pub use buffered::BufferedWriter;
pub use builder::ArrayBuilder;
use bytes::Bytes;
pub use many::ReadMany;

use super::state::{NodeState, Tree, node_methods};
use crate::catalog::{Catalog, MetadataOrigin, NodeMetadata};
use crate::chunks::ArraySnapshot;
use crate::dtype::DataType;
use crate::engine::on_own_task;
use crate::error::{ErrorKind, Result};
use crate::location::Location;
use crate::metadata::{ArrayMetadata, Attributes, Codec, DIMENSIONS, NodeKind, Order, ZarrFormat};
use crate::slab::Slab;

/// An n-dimensional array in a Zarr store or in a single file.
///
/// A handle is cheap to clone, and clones share what they know of the array. Its futures are `Send`,
/// and need a tokio runtime of any kind with its I/O and time drivers on.
///
/// ```
/// # #[tokio::main] async fn main() -> hyperslab::Result<()> {
/// # let folder = tempfile::tempdir().unwrap();
/// # let place = folder.path().join("counts.zarr");
/// use hyperslab::{Array, DataType, Slab};
///
/// let array = Array::builder([0, 3], DataType::Int32).create(&place).await?;
/// array.append(0, Slab::from_vec([2, 3], vec![1, 2, 3, 4, 5, 6])?).await?;
///
/// let slab = Array::open(&place).await?.read((.., 1)).await?;
/// assert_eq!(slab.as_slice::<i32>()?, [2, 5]);
/// # Ok(()) }
/// ```
#[derive(Clone)]
pub struct Array(pub(super) Arc<NodeState>);

impl Array {
    /// Opens the array at a location: a Zarr array, or an npy or IDX file.
    ///
    /// # Errors
    ///
    /// [`NotFound`](ErrorKind::NotFound) if there is none, and
    /// [`TypeMismatch`](ErrorKind::TypeMismatch) if it is a group. An array whose type or codec
    /// hyperslab lacks opens, and fails when it is read.
    pub async fn open(location: impl Into<Location>) -> Result<Array> {
        Array::new(NodeState::open(location.into(), Some(NodeKind::Array)).await?)
    }

    /// Opens an array by a [metadata document](Array::metadata_document) that the caller has, as
    /// another Zarr library does, with no request.
    ///
    /// Reads, and writes within that shape, never look at the document that is stored, if there is
    /// one. Every other call goes by the stored one.
    ///
    /// # Errors
    ///
    /// [`Corrupt`](ErrorKind::Corrupt) or [`Unsupported`](ErrorKind::Unsupported) for a document that
    /// could not be opened from a store either.
    #[doc(hidden)]
    pub async fn open_with_metadata(
        location: impl Into<Location>,
        format: ZarrFormat,
        document: impl Into<Bytes>,
    ) -> Result<Array> {
        let (location, document) = (location.into(), document.into());
        let (catalog, node) = Catalog::assume(&location, format, &document).await?;
        Array::new(Tree::new(catalog).adopt(String::new(), node))
    }

    node_methods!(&[DIMENSIONS]);

    /// The JSON that describes it in its Zarr format, with every setting of its codecs. For its
    /// attributes, ask [`attributes`](Array::attributes). An array in a single file has none.
    #[doc(hidden)]
    pub fn metadata_document(&self) -> Option<Bytes> {
        self.current().metadata.to_bytes()
    }

    /// The length of each axis, as it was last read or changed through this handle or a clone.
    pub fn shape(&self) -> Vec<u64> {
        self.current().metadata.shape.clone()
    }

    /// The type of its values.
    pub fn data_type(&self) -> DataType {
        self.current().metadata.descr.data_type.clone()
    }

    /// The shape of a chunk, which is the unit of decoding. An array in a single file is one chunk.
    pub fn chunks(&self) -> Vec<u64> {
        self.current().metadata.chunks.clone()
    }

    /// The shape of a shard, which is one stored object of many chunks, if the array has shards.
    pub fn shards(&self) -> Option<Vec<u64>> {
        self.current().metadata.shards.as_ref().map(|shards| shards.shape.clone())
    }

    /// What an absent chunk reads as, in a slab of rank 0. With `None` it reads as zeros.
    pub fn fill_value(&self) -> Option<Slab> {
        self.current().metadata.fill.clone()
    }

    /// The order of the values in a stored chunk. Slabs are in C order whatever it is.
    pub fn order(&self) -> Order {
        self.current().metadata.order.kind()
    }

    /// The filters and the compressor, in the order in which they encode. One that hyperslab lacks is
    /// listed too.
    pub fn codecs(&self) -> Vec<Codec> {
        self.current().metadata.codecs.clone()
    }

    /// The name of each axis, as xarray and netCDF store them. An empty one means none.
    pub fn dimension_names(&self) -> Option<Vec<String>> {
        self.0.known.read().dimension_names()
    }

    /// Reloads the shape and the attributes, which other writers may have changed. A single file
    /// that was replaced is opened again, unless it is a zipped store.
    ///
    /// # Errors
    ///
    /// [`NotFound`](ErrorKind::NotFound) if the array is gone.
    pub async fn refresh(&self) -> Result<()> {
        let state = self.0.clone();
        on_own_task(async move {
            state.catalog().reopen_file().await?;
            match state.reload().await {
                // Some stores are published with nothing but their consolidated metadata.
                Err(error)
                    if error.kind() == ErrorKind::NotFound
                        && state.catalog().listed(&state.path).is_some() =>
                {
                    state.catalog().reload().await?;
                    state.reload_listed().await
                }
                outcome => outcome,
            }
        })
        .await
    }

    /// Lists the chunks that are stored, in C order. The others read as the fill value. With shards,
    /// it reads the index of each.
    ///
    /// # Errors
    ///
    /// [`Unsupported`](ErrorKind::Unsupported) on plain HTTP, which has no listings.
    pub async fn stored_chunks(&self) -> Result<Vec<StoredChunk>> {
        let this = self.clone();
        on_own_task(async move {
            let stored = this.current().list_chunks().await?.into_iter();
            Ok(stored.map(|(coords, size)| StoredChunk { coords, size }).collect())
        })
        .await
    }

    pub(super) fn new(state: Arc<NodeState>) -> Result<Array> {
        state.of_kind(NodeKind::Array).map(Array)
    }

    /// A handle that only describes another array in this one's place. No refresh reaches it.
    pub(crate) fn outline(&self, metadata: ArrayMetadata, attributes: Attributes) -> Array {
        let array = Some(Arc::new(self.current().viewed_as(metadata)));
        let known = NodeMetadata { array, attributes, ..self.0.known.read().clone() }.into();
        let (tree, kind, path) = (self.0.tree.clone(), self.0.kind, self.0.path.clone());
        Array(Arc::new(NodeState { tree, kind, path, known, update_lock: Default::default() }))
    }

    /// The array as this handle knows it now.
    pub(crate) fn current(&self) -> Arc<ArraySnapshot> {
        let array = self.0.known.read().array.clone();
        array.unwrap_or_else(|| unreachable!("a handle keeps its kind"))
    }

    /// The array as its own metadata has it. Consolidated metadata may be too stale to write by.
    async fn for_writing(&self) -> Result<Arc<ArraySnapshot>> {
        self.0.check_writable()?;
        if self.0.known.read().origin == MetadataOrigin::Consolidated {
            self.0.reload().await?;
        }
        Ok(self.current())
    }
}

impl fmt::Debug for Array {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Array")
            .field("place", &self.0.url())
            .field("shape", &self.shape())
            .field("data_type", &self.data_type())
            .finish_non_exhaustive()
    }
}

/// A chunk that is in the store.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct StoredChunk {
    coords: Vec<u64>,
    size: u64,
}

impl StoredChunk {
    /// Its place in the grid of chunks.
    pub fn coords(&self) -> &[u64] {
        &self.coords
    }

    /// Its stored size in bytes.
    pub fn size(&self) -> u64 {
        self.size
    }
}
