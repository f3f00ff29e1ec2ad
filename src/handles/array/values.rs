//! Reading and writing an array's values.

use std::pin::pin;
use std::sync::Arc;

use futures::{FutureExt, Stream, StreamExt, TryStreamExt, stream};
use tracing::{Instrument, debug_span};

use super::Array;
use crate::chunks::{ArraySnapshot, BandWriter, Traversal};
use crate::engine::on_own_task;
use crate::error::{Error, Mark, Result};
use crate::remedy;
use crate::selection::{self, Bands, Region, Selection};
use crate::slab::Slab;
use crate::store::BoxStream;

impl Array {
    /// Reads the selected values, in C order. An absent chunk reads as the fill value.
    ///
    /// Values are as stored: attributes such as xarray's `scale_factor`, `add_offset` and
    /// `units = "hours since …"` are not applied. It goes by the shape that the handle knows, so call
    /// [`refresh`](Array::refresh) to read rows that others have added. Dropping the future stops its
    /// requests.
    ///
    /// ```
    /// # #[tokio::main] async fn main() -> hyperslab::Result<()> {
    /// # use hyperslab::{Array, DataType, Location, store::MemoryStore};
    /// # let place = Location::in_store(MemoryStore::new(), "");
    /// let array = Array::builder([24, 721, 1440], DataType::Float32).create(place).await?;
    /// let rows = array.read((0, 100..200, ..)).await?;
    /// let values: &[f32] = rows.as_slice()?;
    /// assert_eq!(rows.shape(), [100, 1440]);
    /// # Ok(()) }
    /// ```
    ///
    /// # Errors
    ///
    /// [`InvalidSelection`](crate::ErrorKind::InvalidSelection) if it is out of bounds,
    /// [`TooLarge`](crate::ErrorKind::TooLarge) past the engine's `max_read`, and
    /// [`Corrupt`](crate::ErrorKind::Corrupt) for a damaged chunk.
    pub async fn read(&self, selection: impl Into<Selection>) -> Result<Slab> {
        self.read_reusing(selection.into(), None).await
    }

    /// Reads like [`read`](Array::read), into the memory of a slab that is no longer needed. If that
    /// slab is shared or too small, new memory is used.
    ///
    /// # Errors
    ///
    /// As for [`read`](Array::read).
    pub async fn read_into(&self, selection: impl Into<Selection>, spare: Slab) -> Result<Slab> {
        self.read_reusing(selection.into(), Some(spare)).await
    }

    /// Reads on this thread, with blocking calls, if that is quicker than any hop to another: from
    /// local disk or memory, with no cache, and up to about half a mebibyte of chunks. For any other
    /// read it gives `None` at once, and you [`read`](Array::read) instead.
    ///
    /// It needs no runtime, and suits threads that may wait for a disk, such as a data loader's.
    ///
    /// ```
    /// # #[tokio::main] async fn main() -> hyperslab::Result<()> {
    /// # use hyperslab::{Array, Location, Slab};
    /// # let file = Slab::from_vec([2, 3], (0..6).collect())?.to_npy()?;
    /// # let table = Array::open(Location::from_bytes(file)).await?;
    /// let row = match table.try_read_blocking(1)? {
    ///     Some(row) => row,
    ///     None => table.read(1).await?,
    /// };
    /// assert_eq!(row.as_slice::<i32>()?, [3, 4, 5]);
    /// # Ok(()) }
    /// ```
    ///
    /// # Errors
    ///
    /// As for [`read`](Array::read).
    pub fn try_read_blocking(&self, selection: impl Into<Selection>) -> Result<Option<Slab>> {
        let chunks = self.current();
        let region = self.region_to_read(&chunks, &selection.into())?;
        chunks.try_read_here(&region).map_err(|error| error.at(chunks.url()))
    }

    /// Reads a selection of any size in bounded memory, one slab ahead of the consumer.
    ///
    /// Each slab has the selection's rank, and their values laid end to end are the selection's in C
    /// order. They are cut along the first axis, unless one step along it is too large. The stream
    /// ends at its first error.
    ///
    /// A slab has at most 64 MiB and an eighth of the engine's memory. Where a row of chunks is larger,
    /// as with chunks that are long in time, each chunk is fetched again for every slab that cuts it.
    /// [`read_blocks`](Array::read_blocks) fetches it once.
    ///
    /// ```
    /// # #[tokio::main] async fn main() -> hyperslab::Result<()> {
    /// # use hyperslab::{Array, DataType, Location, store::MemoryStore};
    /// # let place = Location::in_store(MemoryStore::new(), "");
    /// use futures::TryStreamExt;
    ///
    /// let array = Array::builder([100, 50], DataType::Float64).fill_value(0.5).create(place).await?;
    /// let (mut slabs, mut sum) = (array.read_stream(..), 0.0);
    /// while let Some(slab) = slabs.try_next().await? {
    ///     sum += slab.as_slice::<f64>()?.iter().sum::<f64>();
    /// }
    /// assert_eq!(sum, 2500.0);
    /// # Ok(()) }
    /// ```
    pub fn read_stream<S: Into<Selection>>(
        &self,
        selection: S,
    ) -> impl Stream<Item = Result<Slab>> + Send + Unpin + use<S> {
        self.stream(&selection.into(), Traversal::COrder).map_ok(|(_, slab)| slab)
    }

    /// Reads a selection of any size in bounded memory, as blocks of whole chunks, so that each chunk
    /// is fetched and decoded once.
    ///
    /// Each block has the selection's rank, and comes with the position of its first value in the slab
    /// that [`read`](Array::read) would give. Together they cover that slab once, in no promised order.
    /// A list or points that leave a chunk and come back to it may fetch it again. The stream ends at
    /// its first error.
    ///
    /// ```
    /// # #[tokio::main] async fn main() -> hyperslab::Result<()> {
    /// # use hyperslab::{Array, DataType, Location, store::MemoryStore};
    /// # let place = Location::in_store(MemoryStore::new(), "");
    /// use futures::TryStreamExt;
    ///
    /// let series = Array::builder([1000, 4], DataType::Float64).chunks([1000, 1]).fill_value(0.5);
    /// let (mut blocks, mut sums) = (series.create(place).await?.read_blocks(..), [0.0; 4]);
    /// while let Some((position, block)) = blocks.try_next().await? {
    ///     for row in block.as_slice::<f64>()?.chunks(block.shape()[1] as usize) {
    ///         let sums = &mut sums[position[1] as usize..];
    ///         sums.iter_mut().zip(row).for_each(|(sum, value)| *sum += value);
    ///     }
    /// }
    /// assert_eq!(sums, [500.0; 4]);
    /// # Ok(()) }
    /// ```
    pub fn read_blocks<S: Into<Selection>>(
        &self,
        selection: S,
    ) -> impl Stream<Item = Result<(Vec<u64>, Slab)>> + Send + Unpin + use<S> {
        self.stream(&selection.into(), Traversal::Blocks)
    }

    /// The shape of the slab that a selection reads or writes.
    ///
    /// # Errors
    ///
    /// [`InvalidSelection`](crate::ErrorKind::InvalidSelection) if it does not fit the array.
    pub fn shape_of(&self, selection: impl Into<Selection>) -> Result<Vec<u64>> {
        Ok(self.region(&self.current(), &selection.into())?.shape())
    }

    /// The dimension names of the slab that a selection reads or writes. It is `None` if the array
    /// has none, and for points.
    ///
    /// # Errors
    ///
    /// As for [`shape_of`](Array::shape_of).
    pub fn dimension_names_of(
        &self,
        selection: impl Into<Selection>,
    ) -> Result<Option<Vec<String>>> {
        let region = self.region(&self.current(), &selection.into())?;
        Ok(self.dimension_names().and_then(|names| region.kept(&names)))
    }

    /// Writes a slab, which must have the array's type and the selection's shape.
    ///
    /// The selection need not line up with chunks. Other writers, in any process, may write other
    /// elements of the same chunks at the same time, and none is lost. Each chunk changes at once,
    /// but a write across chunks does not. Where a list repeats an index, the last value counts.
    /// A selection that does not fit is tried again with the shape that the store has now.
    ///
    /// ```
    /// # #[tokio::main] async fn main() -> hyperslab::Result<()> {
    /// # use hyperslab::{Array, DataType, Location, Slab, store::MemoryStore};
    /// # let place = Location::in_store(MemoryStore::new(), "");
    /// let array = Array::builder([2, 3], DataType::Int32).create(place).await?;
    /// array.write((.., 1), Slab::from_vec([2], vec![7, 8])?).await?;
    /// assert_eq!(array.read(..).await?.as_slice::<i32>()?, [0, 7, 0, 0, 8, 0]);
    /// # Ok(()) }
    /// ```
    ///
    /// # Errors
    ///
    /// [`TypeMismatch`](crate::ErrorKind::TypeMismatch) for a slab of another type, which you can
    /// [`cast`](Slab::cast), and [`InvalidSelection`](crate::ErrorKind::InvalidSelection) for one of
    /// another shape or a selection that is out of bounds. After a failure of the store the write may
    /// be partly applied, and repeating it is safe.
    pub async fn write(&self, selection: impl Into<Selection>, values: Slab) -> Result<()> {
        let (this, selection) = (self.clone(), selection.into());
        let write = async move {
            let (chunks, region) = this.target(&selection, Some(values.shape())).await?;
            chunks.check_values(&values)?;
            chunks.write(&region, values).await
        };
        on_own_task(write.instrument(debug_span!("write", place = %self.0.url()))).await
    }

    /// Writes a selection of any size from slabs that follow each other in C order, such as those of
    /// [`read_stream`](Array::read_stream), or one for each step along the first axis.
    ///
    /// Slabs that end on the edges of chunks are written fastest. A shard is stored once, when its
    /// last values have come; until then they wait in memory, or past 32 MiB in a temporary file.
    ///
    /// # Errors
    ///
    /// The stream's first error, or [`InvalidSelection`](crate::ErrorKind::InvalidSelection) if the
    /// slabs do not fill the selection exactly. The slabs before stay written, except in shards that
    /// the error left unfinished.
    pub async fn write_stream<E: From<Error>>(
        &self,
        selection: impl Into<Selection>,
        slabs: impl Stream<Item = Result<Slab, E>>,
    ) -> Result<(), E> {
        let (this, selection) = (self.clone(), selection.into());
        let (chunks, region) =
            on_own_task(async move { this.target(&selection, None).await }).await?;
        let mut writer = BandWriter::new(chunks.clone(), region.clone());
        let (mut bands, mut slabs) = (Bands::new(region), pin!(slabs));
        let span = debug_span!("write", place = %chunks.url());
        loop {
            let Some(values) = slabs.try_next().await? else { break };
            chunks.check_values(&values)?;
            if !values.is_empty() {
                let band =
                    bands.next_by_shape(values.shape()).map_err(|error| error.at(chunks.url()))?;
                let write = async move { writer.write(&band, values).await.map(|()| writer) };
                writer = on_own_task(write.instrument(span.clone())).await?;
            }
        }
        on_own_task(async move { writer.flush().await }.instrument(span)).await?;
        let short =
            |at| selection::invalid(format_args!("the slabs ended at {at:?} of the selection"));
        bands.position().map_or(Ok(()), |at| Err(short(at).at(chunks.url()).into()))
    }

    fn stream(
        &self,
        selection: &Selection,
        traversal: Traversal,
    ) -> BoxStream<'static, (Vec<u64>, Slab)> {
        let chunks = self.current();
        match self.region(&chunks, selection) {
            Ok(region) => chunks.read_stream(region, traversal, None),
            Err(error) => stream::iter([Err(error)]).boxed(),
        }
    }

    async fn read_reusing(&self, selection: Selection, spare: Option<Slab>) -> Result<Slab> {
        let chunks = self.current();
        chunks.read(&self.region_to_read(&chunks, &selection)?, spare).boxed().await
    }

    pub(super) fn region_to_read(
        &self,
        chunks: &ArraySnapshot,
        selection: &Selection,
    ) -> Result<Region> {
        let stale = self.advising("if the array has grown since it was opened", remedy::REFRESH);
        self.region(chunks, selection).map_err(stale)
    }

    fn region(&self, chunks: &ArraySnapshot, selection: &Selection) -> Result<Region> {
        let names = selection.names_dimensions().then(|| self.dimension_names()).flatten();
        selection
            .resolve(&chunks.metadata.shape, names.as_deref())
            .map_err(|error| error.at(chunks.url()))
    }

    /// Where a write goes. If it does not fit, another writer may have grown the array.
    pub(super) async fn target(
        &self,
        selection: &Selection,
        shape: Option<&[u64]>,
    ) -> Result<(Arc<ArraySnapshot>, Region)> {
        let chunks = self.for_writing().await?;
        if let Ok(region) = self.fit(&chunks, selection, shape) {
            return Ok((chunks, region));
        }
        self.0.reload().await?;
        let (chunks, short) = (self.current(), self.advising("to make room", remedy::GROW));
        let region = self.fit(&chunks, selection, shape).map_err(short)?;
        Ok((chunks, region))
    }

    /// The region of a selection, which must have this shape.
    pub(super) fn fit(
        &self,
        chunks: &ArraySnapshot,
        selection: &Selection,
        shape: Option<&[u64]>,
    ) -> Result<Region> {
        let region = self.region(chunks, selection)?;
        let Some(shape) = shape.filter(|&shape| shape != region.shape()) else { return Ok(region) };
        let problem =
            format!("the slab has shape {shape:?}, but the selection has {:?}", region.shape());
        Err(selection::invalid(problem).at(chunks.url()))
    }

    /// Adds advice to the error for a selection past the end, if the array is one that can grow.
    fn advising(&self, case: &'static str, remedy: remedy::Remedy) -> impl Fn(Error) -> Error {
        let can_grow = || self.0.catalog().file_url(self.path()).is_none();
        move |error| {
            if error.is(Mark::PastTheEnd) && can_grow() {
                error.advise(format_args!("{case}, {remedy}"))
            } else {
                error
            }
        }
    }
}
