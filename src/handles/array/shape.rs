//! Changing an array's shape.

use std::ops::Range;
use std::sync::Arc;

use tracing::{Instrument, debug_span};

use super::Array;
use crate::catalog;
use crate::chunks::ArraySnapshot;
use crate::dtype::{Index, IntoShape, length};
use crate::engine::on_own_task;
use crate::error::{Error, Result};
use crate::metadata::ArrayMetadata;
use crate::selection::{self, AxisKey, Region};
use crate::slab::Slab;

impl Array {
    /// Adds a slab at the end of an axis, given by number or name, and gives the rows that it got.
    ///
    /// Many workers may append at once. Their rows land in the order of arrival, so an append is not
    /// idempotent: a job that may restart should use [`Dataset::append`](crate::Dataset::append), or
    /// [`grow_to`](Array::grow_to) and [`write`](Array::write).
    ///
    /// **Arrays that must stay aligned take one append between them.** With an append each, two
    /// workers may arrive in one order at the first array and in the other at the second.
    ///
    /// ```
    /// # #[tokio::main] async fn main() -> hyperslab::Result<()> {
    /// # use hyperslab::{Array, DataType, Group, Location, Slab, store::MemoryStore};
    /// # let group = Group::create(Location::in_store(MemoryStore::new(), "")).await?;
    /// let values = Array::builder([0, 2], DataType::Float32).dimension_names(["sample", "xy"]);
    /// let values = values.open_or_create_in(&group, "values").await?;
    /// let ids = Array::builder([0], DataType::Int32).dimension_names(["sample"]);
    /// let ids = ids.open_or_create_in(&group, "ids").await?;
    ///
    /// let rows = values.append("sample", Slab::from_vec([1, 2], vec![0.5_f32, 1.5])?).await?;
    /// group.grow_to("sample", rows.end).await?;
    /// ids.write(rows, Slab::from_vec([1], vec![77])?).await?;
    /// assert_eq!((values.shape(), ids.shape()), (vec![1, 2], vec![1]));
    /// # Ok(()) }
    /// ```
    ///
    /// # Errors
    ///
    /// If the rows were reserved before the failure, [`Error::reserved_rows`] gives them. They read
    /// as the fill value until they are written. A `grow_to` then updates consolidated metadata.
    pub async fn append(&self, axis: impl AxisKey, values: Slab) -> Result<Range<u64>> {
        let axis = self.number_of(axis)?;
        let (this, span) = (self.clone(), debug_span!("write", place = %self.0.url()));
        let append = async move {
            this.for_writing().await?.check_values(&values)?;
            let given = values.shape().to_vec();
            let fits = |metadata: &ArrayMetadata| check_appended(&given, axis, metadata);
            let count = given.get(axis).copied().unwrap_or(0);
            let (rows, chunks) = this.claim(axis, count, fits).await?;
            let region = appended_region(&given, axis, rows.start);
            let write = async {
                chunks.check_values(&values)?;
                chunks.write(&region, values).await
            };
            let (written, published) = tokio::join!(write, this.0.publish());
            written.and(published).map(|()| rows.clone()).map_err(|error| reserved(error, rows))
        };
        on_own_task(append.instrument(span)).await
    }

    /// Adds `count` rows of the fill value at the end of an axis, and gives them to this caller alone.
    ///
    /// To give several arrays the same rows, reserve them in one, and [`grow_to`](Array::grow_to)
    /// their end in the others.
    ///
    /// # Errors
    ///
    /// [`InvalidSelection`](crate::ErrorKind::InvalidSelection) if there is no such axis, and
    /// otherwise as for [`append`](Array::append).
    pub async fn reserve(&self, axis: impl AxisKey, count: impl Index) -> Result<Range<u64>> {
        let (axis, count) = (self.number_of(axis)?, length(count)?);
        let this = self.clone();
        on_own_task(async move {
            let (rows, _) = this.claim(axis, count, |_| Ok(())).await?;
            this.0.publish().await.map(|()| rows.clone()).map_err(|error| reserved(error, rows))
        })
        .await
    }

    /// Makes each axis at least as long as in `shape`. It never shrinks one, so any worker may call
    /// it at any time.
    ///
    /// # Errors
    ///
    /// [`InvalidInput`](crate::ErrorKind::InvalidInput) if the shape has another rank.
    pub async fn grow_to(&self, shape: impl IntoShape) -> Result<()> {
        let least = shape.to_shape()?;
        let this = self.clone();
        on_own_task(async move {
            this.grow_unpublished(&least).await?;
            this.0.publish().await
        })
        .await
    }

    /// Gives the array this shape. Values outside it are erased, and never come back.
    ///
    /// Nothing else may write to the array meanwhile.
    ///
    /// # Errors
    ///
    /// [`InvalidInput`](crate::ErrorKind::InvalidInput) if the shape has another rank, and
    /// [`Conflict`](crate::ErrorKind::Conflict) if its dataset has pending appends. After a
    /// failure of the store, values outside the new shape may be erased already, and repeating the
    /// call is safe.
    pub async fn resize(&self, shape: impl IntoShape) -> Result<()> {
        let shape = shape.to_shape()?;
        let this = self.clone();
        let resize = async move {
            let catalog = this.0.catalog();
            catalog.client.check_updatable(&catalog.key(this.path()))?;
            tokio::try_join!(this.0.reload(), catalog.check_nothing_pending(this.path()))?;
            let chunks = this.current();
            check_rank(&shape, &chunks.metadata).map_err(|error| error.at(chunks.url()))?;
            if shape.iter().zip(&chunks.metadata.shape).any(|(new, old)| new < old) {
                // A shape that would be refused must be refused before anything is erased.
                catalog::check_shape(&chunks.metadata, &shape)
                    .map_err(|error| error.at(chunks.url()))?;
                catalog.client.check_conditions_ahead(&catalog.key(this.path())).await?;
                chunks.shrink(&shape).await?;
            }
            this.reshape(|_| Ok(shape.clone())).await?;
            this.0.publish().await
        };
        on_own_task(resize).await
    }

    pub(super) fn number_of(&self, axis: impl AxisKey) -> Result<usize> {
        let number = axis.number(self.dimension_names().as_deref());
        number.map_err(|error| error.at(self.0.url()))
    }

    /// Reserves rows, and gives them with the array as it then was.
    pub(super) async fn claim(
        &self,
        axis: usize,
        count: u64,
        check: impl Fn(&ArrayMetadata) -> Result<()>,
    ) -> Result<(Range<u64>, Arc<ArraySnapshot>)> {
        let state = &self.0;
        let check =
            |metadata: &ArrayMetadata| check_axis(axis, metadata).and_then(|()| check(metadata));
        let _guard = state.update_lock.lock().await;
        let claimed = state.catalog().reserve(&state.path, axis, count, check).await;
        let (rows, array) = claimed.map_err(|error| error.at(state.url()))?;
        state.take_array(array.clone());
        Ok((rows, array))
    }

    pub(in crate::handles) async fn grow_unpublished(&self, least: &[u64]) -> Result<()> {
        self.reshape(|metadata| {
            check_rank(least, metadata)?;
            Ok(least.iter().zip(&metadata.shape).map(|(&least, &len)| least.max(len)).collect())
        })
        .await
    }

    async fn reshape(&self, decide: impl Fn(&ArrayMetadata) -> Result<Vec<u64>>) -> Result<()> {
        let _guard = self.0.update_lock.lock().await;
        let reshaped = self.0.catalog().reshape(self.path(), decide).await;
        self.0.take_array(reshaped.map_err(|error| error.at(self.0.url()))?);
        Ok(())
    }
}

pub(super) fn check_axis(axis: usize, metadata: &ArrayMetadata) -> Result<()> {
    match metadata.shape.len() {
        rank if axis < rank => Ok(()),
        rank => Err(selection::invalid(format_args!("there is no axis {axis} among {rank}"))),
    }
}

/// Refuses a slab of the `given` shape that cannot be appended along `axis`.
pub(super) fn check_appended(given: &[u64], axis: usize, metadata: &ArrayMetadata) -> Result<()> {
    let shape = &metadata.shape;
    if given.len() == shape.len() && (0..shape.len()).all(|i| i == axis || given[i] == shape[i]) {
        return Ok(());
    }
    let problem =
        format!("a slab of shape {given:?} does not fit an array of {shape:?} along axis {axis}");
    let len = |i: usize| if i == axis { "N".into() } else { shape[i].to_string() };
    let wanted: Vec<String> = (0..shape.len()).map(len).collect();
    Err(selection::invalid(problem).advise(format_args!("give [{}]", wanted.join(", "))))
}

/// Where a slab of the `given` shape goes, if its rows start at `first`.
pub(super) fn appended_region(given: &[u64], axis: usize, first: u64) -> Region {
    let range = |(i, &len): (usize, &u64)| {
        if i == axis { first..first.saturating_add(len) } else { 0..len }
    };
    Region::from_ranges(given.iter().enumerate().map(range))
}

fn reserved(error: Error, rows: Range<u64>) -> Error {
    error
        .advise(format_args!("rows {rows:?} are reserved: write to them, and do not append again"))
        .with_rows(rows)
}

fn check_rank(shape: &[u64], metadata: &ArrayMetadata) -> Result<()> {
    let rank = metadata.shape.len();
    if shape.len() != rank {
        return Err(Error::invalid(format_args!(
            "the shape {shape:?} does not have the array's {rank} axes"
        )));
    }
    Ok(())
}
