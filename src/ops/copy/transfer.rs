//! Brings the chunks of every array across, within one limit on memory.

use futures::{StreamExt, TryStreamExt, stream};
use tokio::sync::{Semaphore, SemaphorePermit};

use super::outline::ArrayCopy;
use super::part::{Claim, Part};
use super::recode;
use crate::chunks::grid::{Cells, Coords};
use crate::error::{Error, ErrorKind, Result};
use crate::ops::inventory;
use crate::ops::progress::{Meter, Observer};

/// Small arrays one after another would only wait for the network.
const ARRAYS_AT_ONCE: usize = 8;

/// More bytes in flight than this make nothing faster.
pub(super) const AMPLE: u64 = 128 << 20;

/// A semaphore takes a `u32` of permits at most, so bytes are counted in KiB.
const UNIT: u64 = 1024;

pub(super) struct Transfer {
    pub memory: u64,
    free: Semaphore,
    part: Option<Part>,
    resume: bool,
}

/// Which chunks of a destination are this process's to write.
pub(super) struct Wanted {
    claim: Option<Claim>,
    /// Sorted.
    present: Vec<Coords>,
}

impl Wanted {
    pub fn holds(&self, coords: &Coords) -> bool {
        self.claim.as_ref().is_none_or(|claim| claim.holds(coords))
            && self.present.binary_search(coords).is_err()
    }
}

fn units(bytes: u64) -> u32 {
    bytes.div_ceil(UNIT).clamp(1, u64::from(u32::MAX >> 3)) as u32
}

impl Transfer {
    pub fn new(memory: u64, part: Option<Part>, resume: bool) -> Transfer {
        Transfer { memory, free: Semaphore::new(units(memory) as usize), part, resume }
    }

    pub async fn run(&self, arrays: &[ArrayCopy], observer: Observer) -> Result<()> {
        let meter = Meter::start(observer, arrays.iter().map(|array| self.weight(array)));
        let copies: Vec<_> = arrays.iter().map(|array| self.copy(array, &meter)).collect();
        stream::iter(copies).buffer_unordered(ARRAYS_AT_ONCE).try_collect().await
    }

    pub fn weight(&self, array: &ArrayCopy) -> u64 {
        inventory::weight(&array.source).div_ceil(self.part.map_or(1, |part| part.count))
    }

    /// Waits for room. What is larger than the limit waits until it is alone.
    pub async fn room(&self, bytes: u64) -> Option<SemaphorePermit<'_>> {
        self.free.acquire_many(units(bytes.min(self.memory))).await.ok()
    }

    async fn copy(&self, array: &ArrayCopy, meter: &Meter) -> Result<()> {
        let wanted = self.wanted(array).await?;
        let copied = match array.recodes {
            true => Box::pin(recode::run(self, array, &wanted, meter)).await,
            false => Box::pin(self.move_chunks(array, &wanted, meter)).await,
        };
        copied.map_err(|error| error.advise("the copy is incomplete, and `resume` can finish it"))
    }

    async fn wanted(&self, array: &ArrayCopy) -> Result<Wanted> {
        let (dest, claim) = (&array.dest, self.part.map(|part| part.claim(array)));
        let mut wanted = Wanted { claim, present: Vec::new() };
        if self.part.is_none() && !self.resume {
            return Ok(wanted);
        }
        let grid = Cells::of(&dest.metadata);
        let stored = dest.list_objects().await?.into_iter().map(|(coords, _)| coords);
        wanted.present = stored.filter(|at| grid.contains(at) && wanted.holds(at)).collect();
        match wanted.present.first() {
            // No other part writes this chunk, so it is from an earlier run or from other data.
            Some(coords) if !self.resume => {
                let problem = "a chunk of this part already exists";
                let error = Error::new(ErrorKind::AlreadyExists, problem)
                    .advise("`resume` to finish an earlier run, or choose another place");
                Err(dest.error_at(coords, error))
            }
            _ => Ok(wanted),
        }
    }

    /// Copies chunks as they are stored.
    async fn move_chunks(&self, array: &ArrayCopy, wanted: &Wanted, meter: &Meter) -> Result<()> {
        let ArrayCopy { source, dest, .. } = array;
        let (grid, guess) = (Cells::of(&source.metadata), source.object_bytes());
        let (count, largest, chunks) = match source.listed_objects().await? {
            Some(mut listed) => {
                listed.retain(|(coords, _)| wanted.holds(coords));
                let largest = listed.iter().map(|&(_, size)| size).max().unwrap_or(0);
                (listed.len() as u64, largest, stream::iter(listed).boxed())
            }
            None => {
                let count = grid.count().div_ceil(self.part.map_or(1, |part| part.count));
                let places = grid.into_places().filter(|coords| wanted.holds(coords));
                (count, guess, stream::iter(places.map(move |coords| (coords, guess))).boxed())
            }
        };
        let share = meter.share(self.weight(array), count);
        let move_chunk = |(coords, size): (Coords, u64)| {
            let share = &share;
            async move {
                let _room = self.room(size).await;
                if let Some(chunk) = source.fetch_object(&coords).await? {
                    dest.client.put(&dest.key(&coords), chunk.content).await?;
                }
                share.step();
                Ok::<_, Error>(())
            }
        };
        let most = source.client.engine()?.max_requests();
        let width = most.min((AMPLE / largest.max(1)).max(4) as usize);
        chunks.map(move_chunk).buffer_unordered(width).try_collect::<()>().await?;
        share.finish();
        Ok(())
    }
}
