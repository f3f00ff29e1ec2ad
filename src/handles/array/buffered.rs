//! Gathers small writes and appends, and stores them together.

use std::fmt;
use std::sync::Arc;

use tracing::{Instrument, debug_span};

use super::Array;
use super::shape::{appended_region, check_appended, check_axis};
use crate::chunks::ArraySnapshot;
use crate::engine::{on_own_task, warn_aloud};
use crate::error::{Error, ErrorKind, Result};
use crate::remedy;
use crate::selection::{AxisKey, Region, Selection};
use crate::slab::{Filled, Slab};

const DEFAULT_MEMORY: u64 = 128 << 20;
/// What it takes to keep track of one call, and of one position that it lists.
const CALL_BYTES: u64 = 256;
const POSITION_BYTES: u64 = 32;

impl Array {
    /// A writer that gathers small writes and appends, and stores each chunk or shard once.
    ///
    /// ```
    /// # #[tokio::main] async fn main() -> hyperslab::Result<()> {
    /// # use hyperslab::{Array, DataType, Location, Slab, store::MemoryStore};
    /// # let place = Location::in_store(MemoryStore::new(), "");
    /// let log = Array::builder([0, 2], DataType::Int32).chunks([1000, 2]).create(place).await?;
    /// let mut writer = log.buffered();
    /// for step in 0..500 {
    ///     writer.append(0, Slab::from_vec([1, 2], vec![step, -step])?).await?;
    /// }
    /// writer.flush().await?;
    /// assert_eq!(log.read(499).await?.as_slice::<i32>()?, [499, -499]);
    /// # Ok(()) }
    /// ```
    pub fn buffered(&self) -> BufferedWriter {
        let chunks = self.current();
        let most = chunks.client.engine().map_or(0, |engine| engine.memory() / 2);
        let memory = chunks.object_bytes().saturating_mul(4).min(most).max(DEFAULT_MEMORY);
        let (calls, bytes, used, basis, appends, is_unpublished) = Default::default();
        BufferedWriter {
            array: self.clone(),
            memory,
            calls,
            bytes,
            used,
            basis,
            appends,
            is_unpublished,
        }
    }
}

/// Gathers small writes and appends in bounded memory. [`Array::buffered`] makes one.
///
/// **Nothing is acknowledged until [`flush`](BufferedWriter::flush) has returned.** From then on, the
/// guarantees of [`Array::write`] and [`Array::append`] hold. Before, some of it may be stored to make
/// room, and reads do not see the rest. After an error or a cancellation the writer still has all that
/// it had, so flush again.
///
/// Dropping a writer that has values loses them, and says so: to the handler of
/// [`on_warning`](crate::on_warning), or else on standard error.
#[must_use = "what it is given is lost unless it is flushed"]
pub struct BufferedWriter {
    array: Array,
    memory: u64,
    calls: Vec<Call>,
    /// The values of the calls, end to end.
    bytes: Vec<u8>,
    used: u64,
    /// The array that the calls were checked against.
    basis: Option<Arc<ArraySnapshot>>,
    appends: Option<Appends>,
    /// Rows were reserved that consolidated metadata may lack.
    is_unpublished: bool,
}

struct Call {
    /// That of an append holds only if no other writer appends first.
    region: Region,
    bytes: usize,
    cost: u64,
}

/// The calls at the end that have no rows yet.
#[derive(Clone, Copy)]
struct Appends {
    axis: usize,
    first_call: usize,
    /// Where the next one is expected to start.
    end: u64,
}

impl BufferedWriter {
    /// The most that it uses, of which half holds values. The default is 128 MiB, or more for large
    /// shards: four times one, up to half of the engine's memory.
    pub fn memory(mut self, bytes: u64) -> BufferedWriter {
        self.memory = bytes;
        self
    }

    /// Takes a write. Appends that wait are stored first, since the selection may mean their rows.
    ///
    /// # Errors
    ///
    /// As for [`Array::write`]. The writer then has not taken these values.
    pub async fn write(&mut self, selection: impl Into<Selection>, values: Slab) -> Result<()> {
        if self.appends.is_some() {
            self.flush().await?;
        }
        let (selection, chunks) = (selection.into(), self.basis().await?);
        let (chunks, region) = match self.array.fit(&chunks, &selection, Some(values.shape())) {
            Ok(region) => (chunks, region),
            Err(_) => {
                let (array, shape) = (self.array.clone(), values.shape().to_vec());
                let target = async move { array.target(&selection, Some(&shape)).await };
                let found = on_own_task(target).await?;
                // The call may need rows that the old basis lacks, whose loss must be noticed.
                self.basis().await?;
                found
            }
        };
        chunks.check_values(&values)?;
        if self.make_room(&region, &values).await? {
            return self.push(region, &values);
        }
        on_own_task(async move { chunks.write(&region, values).await }).await
    }

    /// Takes an append. Appends get their rows when they are stored, together and in this order, but
    /// another writer's rows may come between two such times.
    ///
    /// # Errors
    ///
    /// As for [`Array::append`]. The writer then has not taken these values.
    pub async fn append(&mut self, axis: impl AxisKey, values: Slab) -> Result<()> {
        let axis = self.array.number_of(axis)?;
        if self.appends.is_some_and(|appends| appends.axis != axis) {
            self.flush().await?;
        }
        let (chunks, given) = (self.basis().await?, values.shape());
        chunks.check_values(&values)?;
        let fits = check_axis(axis, &chunks.metadata)
            .and_then(|()| check_appended(given, axis, &chunks.metadata));
        fits.map_err(|error| error.at(chunks.url()))?;
        let start = self.appends.map_or(chunks.metadata.shape[axis], |appends| appends.end);
        let region = appended_region(given, axis, start);
        if !self.make_room(&region, &values).await? {
            return self.array.append(axis, values).await.map(drop);
        }
        let first_call = self.appends.map_or(self.calls.len(), |appends| appends.first_call);
        self.push(region, &values)?;
        self.appends = Some(Appends { axis, first_call, end: start.saturating_add(given[axis]) });
        Ok(())
    }

    /// Stores all that it has.
    ///
    /// # Errors
    ///
    /// As for [`Array::write`], and [`Conflict`](ErrorKind::Conflict) if the array has shrunk.
    pub async fn flush(&mut self) -> Result<()> {
        self.store(self.calls.len()).await
    }

    /// The array as the handle knows it, which still has room for every call.
    async fn basis(&mut self) -> Result<Arc<ArraySnapshot>> {
        let Some(basis) = &self.basis else {
            let array = self.array.clone();
            let chunks = on_own_task(async move { array.for_writing().await }).await?;
            return Ok(self.basis.insert(chunks).clone());
        };
        let now = self.array.current();
        if !Arc::ptr_eq(basis, &now) {
            let (old, new) = (&basis.metadata, &now.metadata);
            let has_room = old.shape.len() == new.shape.len()
                && old.shape.iter().zip(&new.shape).all(|(old, new)| old <= new);
            if !self.calls.is_empty() && (!has_room || old.descr.data_type != new.descr.data_type) {
                let problem =
                    "the array has shrunk or was replaced since these writes were buffered";
                let advice = "grow it again and flush, or drop the writer to give them up";
                return Err(Error::new(ErrorKind::Conflict, problem).advise(advice).at(now.url()));
            }
            self.basis = Some(now.clone());
        }
        Ok(now)
    }

    /// Stores what it must, and says whether the call then fits. If not, nothing is left.
    async fn make_room(&mut self, region: &Region, values: &Slab) -> Result<bool> {
        let (cost, capacity) = (cost(region, values), self.memory / 2);
        if self.used.saturating_add(cost) <= capacity {
            return Ok(true);
        }
        // The calls that began the object which this one continues stay, so that it is stored once.
        let chunks = self.array.current();
        let object = |region: &Region| region.first_cell(chunks.metadata.object_shape());
        let next = object(region);
        let stays = |call: &&Call| next.is_some() && object(&call.region) == next;
        let staying = self.calls.iter().rev().take_while(stays).count();
        let kept: u64 = self.calls.iter().rev().take(staying).map(|call| call.cost).sum();
        let staying = if kept.saturating_add(cost) <= capacity / 4 * 3 { staying } else { 0 };
        self.store(self.calls.len() - staying).await?;
        Ok(cost <= capacity)
    }

    fn push(&mut self, region: Region, values: &Slab) -> Result<()> {
        let (bytes, cost) = (values.as_bytes(), cost(&region, values));
        self.bytes.try_reserve(bytes.len()).map_err(Error::too_large)?;
        self.bytes.extend_from_slice(bytes);
        self.calls.push(Call { region, bytes: bytes.len(), cost });
        self.used += cost;
        Ok(())
    }

    /// Stores the first calls, and forgets them only once that has succeeded.
    async fn store(&mut self, count: usize) -> Result<()> {
        if count == 0 {
            return Ok(());
        }
        self.basis().await?;
        self.reserve_rows(count).await?;
        let (chunks, calls) = (self.basis().await?, &self.calls[..count]);
        let bytes: usize = calls.iter().map(|call| call.bytes).sum();
        let regions: Vec<Region> = calls.iter().map(|call| call.region.clone()).collect();
        let shape = vec![regions.iter().map(Region::len).sum()];
        let data_type = chunks.metadata.descr.data_type.clone();
        let values = Slab::from_filled(data_type, shape, Filled::copy_of(&self.bytes[..bytes])?)?;
        let (array, is_unpublished) = (self.array.clone(), self.is_unpublished);
        let span = debug_span!("write", place = %chunks.url());
        let write = async move {
            chunks.write_many(regions, values).await?;
            if is_unpublished { array.0.publish().await } else { Ok(()) }
        };
        on_own_task(write.instrument(span)).await?;
        self.is_unpublished = false;
        self.bytes.drain(..bytes);
        self.used -= self.calls.drain(..count).map(|call| call.cost).sum::<u64>();
        self.appends.iter_mut().for_each(|appends| appends.first_call -= count);
        Ok(())
    }

    /// Turns the appends among the first calls into writes.
    async fn reserve_rows(&mut self, count: usize) -> Result<()> {
        let Some(appends) = self.appends.filter(|appends| appends.first_call < count) else {
            return Ok(());
        };
        let (axis, calls) = (appends.axis, &mut self.calls[appends.first_call..count]);
        let rows = calls.iter().map(|call| call.region.shape()[axis]).fold(0, u64::saturating_add);
        let (array, given) = (self.array.clone(), calls[0].region.shape());
        let claim = async move {
            array.claim(axis, rows, |metadata| check_appended(&given, axis, metadata)).await
        };
        let mut start = on_own_task(claim).await?.0.start;
        for Call { region, .. } in calls {
            let given = region.shape();
            *region = appended_region(&given, axis, start);
            start += given[axis];
        }
        self.is_unpublished = true;
        self.appends =
            (count < self.calls.len()).then_some(Appends { first_call: count, ..appends });
        Ok(())
    }
}

fn cost(region: &Region, values: &Slab) -> u64 {
    let listed = region.listed_len().saturating_mul(POSITION_BYTES);
    listed.saturating_add(values.as_bytes().len() as u64 + CALL_BYTES)
}

impl Drop for BufferedWriter {
    fn drop(&mut self) {
        if let count @ 1.. = self.calls.len() {
            let (url, remedy) = (self.array.0.url(), remedy::FLUSH);
            warn_aloud(&format_args!(
                "{url}: a buffered writer was dropped, and its last {count} writes are lost; {remedy}"
            ));
        }
    }
}

impl fmt::Debug for BufferedWriter {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "BufferedWriter({} writes to {:?})", self.calls.len(), self.array)
    }
}
