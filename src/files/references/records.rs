//! The references of one array in Parquet, whose record files are loaded as reads need them.

use std::collections::BTreeMap;
use std::sync::Arc;

use futures::{StreamExt, TryStreamExt, stream};
use parking_lot::Mutex;

use super::parquet::{self, MAX_ROWS, Record};
use super::set::Rows;
use crate::chunks::Reference;
use crate::chunks::grid::{Cells, Coords};
use crate::engine::{Cached, StoreClient};
use crate::error::{Error, Result};
use crate::metadata::ArrayMetadata;
use crate::store::{BoxFuture, Get, List, join, split};

const MAX_FILE_BYTES: u64 = 256 << 20;
/// About how many rows are being loaded at once, and in how many files at most.
const ROWS_AT_ONCE: u64 = 1 << 19;
const FILES_AT_ONCE: u64 = 32;
/// How many record files are asked for to list an array, where the store has no listings.
const MAX_UNLISTED_FILES: u64 = 1_000_000;

pub(super) struct Records {
    client: Arc<StoreClient>,
    folder: String,
    /// That of the set, under which the engine keeps the records.
    id: u64,
    record_size: u64,
    /// The objects along each axis, and in all.
    grid: Vec<u64>,
    count: u64,
    /// The latest record that was too large for the engine to keep.
    latest: Mutex<Option<(u64, Arc<Record>)>>,
}

impl Records {
    pub fn new(
        client: &Arc<StoreClient>,
        folder: String,
        id: u64,
        record_size: u64,
        array: &ArrayMetadata,
    ) -> Result<Records> {
        let cells = Cells::of(array);
        let (grid, count) = (cells.lengths().collect(), cells.count());
        if count == u64::MAX {
            return Err(Error::too_large("the number of its chunks overflows 64 bits"));
        }
        Ok(Records {
            client: client.clone(),
            folder,
            id,
            record_size,
            grid,
            count,
            latest: Mutex::default(),
        })
    }

    fn key(&self, record: u64) -> String {
        join(&self.folder, &format!("refs.{record}.parq"))
    }

    fn width(&self) -> usize {
        (ROWS_AT_ONCE / self.record_size).clamp(1, FILES_AT_ONCE) as usize
    }

    /// `None` is a record without chunks, for which no file is written.
    async fn load(&self, number: u64) -> Result<Option<Arc<Record>>> {
        if let Some((_, record)) = self.latest.lock().as_ref().filter(|(own, _)| *own == number) {
            return Ok(Some(record.clone()));
        }
        let (engine, key) = (self.client.engine()?, self.key(number));
        let url = self.client.describe(&key);
        let most = self.record_size.min(MAX_ROWS);
        // The last file may end with the array.
        let least = self.record_size.min(self.count - number * self.record_size);
        let load = |_| async {
            let Some(file) = self.client.get(&key, Get::default(), MAX_FILE_BYTES).await? else {
                return Ok(Cached { value: None, size: 0, version: None });
            };
            let record = engine.compute(move || parquet::parse(file.content, least..=most)).await?;
            Ok(Cached { size: record.size, value: Some(Arc::new(record)), version: None })
        };
        let loaded =
            engine.indexes().get(&url, self.id, load).await.map_err(|error| error.at(&url))?;
        if !engine.indexes().suits(loaded.size) {
            *self.latest.lock() = loaded.value.clone().map(|record| (number, record));
        }
        Ok(loaded.value)
    }

    /// What `make` makes of each of these records that has a file.
    async fn collect<T: Send>(
        &self,
        numbers: Vec<u64>,
        make: impl Fn(u64, &Record) -> Vec<T> + Sync,
    ) -> Result<Vec<T>> {
        let make = &make;
        let made = |number| async move {
            Ok(self.load(number).await?.map_or_else(Vec::new, |record| make(number, &record)))
        };
        stream::iter(numbers).map(made).buffer_unordered(self.width()).boxed().try_concat().await
    }

    /// The records that may have a file.
    async fn stored(&self) -> Result<Vec<u64>> {
        let count = self.count.div_ceil(self.record_size);
        let listing =
            self.client.if_listable(self.client.list(&self.folder, List::default())).await?;
        let Some(entries) = listing else {
            if count > MAX_UNLISTED_FILES {
                let problem = format!(
                    "its {count} record files are past the limit of {MAX_UNLISTED_FILES} for a store without listings"
                );
                return Err(Error::too_large(problem).at(self.client.describe(&self.folder)));
            }
            return Ok((0..count).collect());
        };
        let numbers = entries.iter().filter_map(|entry| {
            let number = split(&entry.key).1.split('.').nth(1)?.parse().ok()?;
            (number < count && self.key(number) == entry.key).then_some(number)
        });
        Ok(numbers.collect())
    }

    /// The object that is this one in C order.
    fn coords(&self, mut number: u64) -> Coords {
        let mut coords = self.grid.clone();
        for at in coords.iter_mut().rev() {
            (*at, number) = (number % *at, number / *at);
        }
        coords
    }
}

impl Rows for Records {
    fn find<'a>(&'a self, objects: &'a [Coords]) -> BoxFuture<'a, Vec<Option<Reference>>> {
        Box::pin(async move {
            let mut wanted = BTreeMap::<u64, Vec<(usize, usize)>>::new();
            for (index, coords) in objects.iter().enumerate() {
                let mut axes = coords.iter().zip(&self.grid);
                let number =
                    axes.try_fold(0, |number, (at, len)| (at < len).then(|| number * len + at));
                if let Some(number) = number {
                    let row = (number % self.record_size) as usize;
                    wanted.entry(number / self.record_size).or_default().push((index, row));
                }
            }
            let pick = |number, record: &Record| {
                wanted[&number].iter().map(|&(index, row)| (index, record.get(row))).collect()
            };
            let mut found = vec![None; objects.len()];
            for (index, reference) in self.collect(wanted.keys().copied().collect(), pick).await? {
                found[index] = reference;
            }
            Ok(found)
        })
    }

    fn list(&self) -> BoxFuture<'_, Vec<(Coords, Reference)>> {
        let present = |number: u64, record: &Record| {
            let rows = (number * self.record_size..self.count).zip(&record.rows);
            rows.filter_map(|(at, row)| Some((self.coords(at), row.clone()?))).collect()
        };
        Box::pin(async move { self.collect(self.stored().await?, present).await })
    }
}
