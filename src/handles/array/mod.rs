//! The handle on an array: opening it, and what it tells without I/O.

mod builder;
mod shape;
mod values;

use std::fmt;
use std::sync::Arc;

use parking_lot::RwLock;

pub use builder::ArrayBuilder;

use super::Node;
use super::state::{NodeState, node_methods};
use super::tree::MetadataOrigin;
use crate::chunks::ArraySnapshot;
use crate::dtype::{DataType, IntoShape};
use crate::engine::on_own_task;
use crate::error::{Error, Result};
use crate::location::Location;
use crate::metadata::{Attributes, Codec, Document, NodeKind, Order, v2};
use crate::slab::Slab;
use crate::store::join;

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
pub struct Array(pub(super) Arc<ArrayState>);

pub(super) struct ArrayState {
    state: NodeState,
    known: RwLock<(Arc<ArraySnapshot>, MetadataOrigin)>,
}

impl Array {
    /// Opens the array at a location: a Zarr v2 array, or an npy or IDX file.
    ///
    /// # Errors
    ///
    /// [`NotFound`](crate::ErrorKind::NotFound) if there is none, and
    /// [`TypeMismatch`](crate::ErrorKind::TypeMismatch) if it is a group. An array whose type or codec
    /// hyperslab lacks opens, and fails when it is read.
    pub async fn open(location: impl Into<Location>) -> Result<Array> {
        Node::open(location.into(), Some(NodeKind::Array)).await?.into_array()
    }

    /// Starts to describe a new array.
    pub fn builder(shape: impl IntoShape, data_type: DataType) -> ArrayBuilder {
        ArrayBuilder::new(shape.to_shape(), data_type)
    }

    /// Starts to describe a new array with the shape, encoding and dimension names of another. The
    /// encoding of a single file does not suit a Zarr store, and is left at the defaults.
    pub fn builder_like(array: &Array) -> ArrayBuilder {
        ArrayBuilder::like(array)
    }

    node_methods!(&[v2::DIMENSIONS]);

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
        v2::dimension_names(&self.current().metadata, &self.state().attributes.read())
    }

    /// Reloads the shape and the attributes, which other writers may have changed.
    ///
    /// # Errors
    ///
    /// [`NotFound`](crate::ErrorKind::NotFound) if the array is gone.
    pub async fn refresh(&self) -> Result<()> {
        let this = self.clone();
        on_own_task(async move {
            let (node, tree) = (Node::from(this.clone()), &this.state().tree);
            match node.reload().await {
                // Some stores are published with nothing but their consolidated metadata.
                Err(error)
                    if error.kind() == crate::ErrorKind::NotFound
                        && tree.listed(this.path()).is_some() =>
                {
                    tree.reload().await?;
                    node.take_listed(&tree.listed(this.path()).ok_or(error)?).await
                }
                outcome => outcome,
            }
        })
        .await
    }

    /// Lists the chunks that are stored, in C order. The others read as the fill value.
    ///
    /// # Errors
    ///
    /// [`Unsupported`](crate::ErrorKind::Unsupported) on plain HTTP, which has no listings.
    pub async fn stored_chunks(&self) -> Result<Vec<StoredChunk>> {
        let this = self.clone();
        on_own_task(async move {
            let chunks = this.current();
            let grid = chunks.metadata.shape.iter().zip(&chunks.metadata.chunks);
            let in_shape = |coords: &[u64]| {
                grid.clone().zip(coords).all(|((len, &chunk), &at)| at < len.div_ceil(chunk))
            };
            let stored =
                chunks.list_objects().await?.into_iter().filter(|(coords, _)| in_shape(coords));
            Ok(stored.map(|(coords, size)| StoredChunk { coords, size }).collect())
        })
        .await
    }

    pub(super) fn new(
        state: NodeState,
        document: &Document,
        source: MetadataOrigin,
    ) -> Result<Array> {
        let known = RwLock::new((chunks_of(&state, document)?, source));
        Ok(Array(Arc::new(ArrayState { state, known })))
    }

    pub(super) fn state(&self) -> &NodeState {
        &self.0.state
    }

    /// The array as this handle knows it now.
    pub(crate) fn current(&self) -> Arc<ArraySnapshot> {
        self.0.known.read().0.clone()
    }

    /// The array as its own `.zarray` has it. Consolidated metadata may be too stale to write by.
    pub(crate) async fn for_writing(&self) -> Result<Arc<ArraySnapshot>> {
        self.state().client().check_writable(&self.state().folder)?;
        if self.0.known.read().1 == MetadataOrigin::Consolidated {
            Node::from(self.clone()).reload().await?;
        }
        Ok(self.current())
    }

    pub(super) fn take_in(&self, document: &Document, source: MetadataOrigin) -> Result<()> {
        *self.0.known.write() = (chunks_of(self.state(), document)?, source);
        Ok(())
    }

    pub(super) fn would_shrink(&self, document: &Document) -> bool {
        v2::parse_array(document)
            .is_ok_and(|new| new.shape.iter().zip(self.shape()).any(|(&new, old)| new < old))
    }
}

fn chunks_of(state: &NodeState, document: &Document) -> Result<Arc<ArraySnapshot>> {
    let client = state.client();
    // Layouts add members of their own, which no other store may use to redirect a read.
    let members = client.is_layout.then(|| Attributes::from(document.clone()));
    let private = |name| members.as_ref()?.get(name)?.as_str();
    let metadata = match private("hyperslab.error") {
        Some(problem) => Err(Error::corrupt(problem)),
        None => v2::parse_array(document),
    };
    let metadata =
        metadata.map_err(|error| error.at(client.describe(&join(&state.folder, v2::ARRAY))))?;
    let only_key = private("hyperslab.chunk").map(str::to_owned);
    Ok(Arc::new(
        ArraySnapshot::new(client.clone(), state.folder.clone(), metadata, None)
            .with_only_key(only_key),
    ))
}

impl fmt::Debug for Array {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Array")
            .field("place", &self.state().url())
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
