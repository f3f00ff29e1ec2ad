//! Brings the chunks of every array across, within one limit on memory.

use futures::{StreamExt, TryStreamExt, stream};
use tokio::sync::{Semaphore, SemaphorePermit};

use super::part::{Assignment, CopyPart};
use super::plan::ArrayCopy;
use super::recode;
use crate::chunks::grid::{Cells, Coords};
use crate::error::{Error, ErrorKind, Result};
use crate::ops::inventory;
use crate::ops::progress::{Observer, ProgressTracker};

/// Small arrays one after another would only wait for the network.
const MAX_CONCURRENT_ARRAYS: usize = 8;

/// More bytes in flight than this make nothing faster.
pub(super) const MAX_BYTES_IN_FLIGHT: u64 = 128 << 20;

/// A semaphore takes a `u32` of permits at most, so bytes are counted in KiB.
const BYTES_PER_PERMIT: u64 = 1024;

pub(super) struct Transfer {
    pub memory: u64,
    semaphore: Semaphore,
    part: Option<CopyPart>,
    resume: bool,
}

/// Which chunks of a destination are this process's to write.
pub(super) struct ObjectFilter {
    assignment: Option<Assignment>,
    /// Sorted.
    present: Vec<Coords>,
}

impl ObjectFilter {
    pub fn contains(&self, coords: &Coords) -> bool {
        self.assignment.as_ref().is_none_or(|assignment| assignment.contains(coords))
            && self.present.binary_search(coords).is_err()
    }
}

fn permits(bytes: u64) -> u32 {
    bytes.div_ceil(BYTES_PER_PERMIT).clamp(1, u64::from(u32::MAX >> 3)) as u32
}

impl Transfer {
    pub fn new(memory: u64, part: Option<CopyPart>, resume: bool) -> Transfer {
        Transfer { memory, semaphore: Semaphore::new(permits(memory) as usize), part, resume }
    }

    pub async fn run(&self, arrays: &[ArrayCopy], observer: Observer) -> Result<()> {
        let progress =
            ProgressTracker::start(observer, arrays.iter().map(|array| self.value_bytes(array)));
        let copies: Vec<_> = arrays.iter().map(|array| self.copy(array, &progress)).collect();
        stream::iter(copies).buffer_unordered(MAX_CONCURRENT_ARRAYS).try_collect().await
    }

    pub fn value_bytes(&self, array: &ArrayCopy) -> u64 {
        inventory::value_bytes(&array.source).div_ceil(self.part.map_or(1, |part| part.count))
    }

    /// Waits for memory. What is larger than the limit waits until it is alone.
    pub async fn reserve(&self, bytes: u64) -> Option<SemaphorePermit<'_>> {
        self.semaphore.acquire_many(permits(bytes.min(self.memory))).await.ok()
    }

    async fn copy(&self, array: &ArrayCopy, progress: &ProgressTracker) -> Result<()> {
        let wanted = self.wanted(array).await?;
        let copied = match array.recodes {
            true => Box::pin(recode::run(self, array, &wanted, progress)).await,
            false => Box::pin(self.move_chunks(array, &wanted, progress)).await,
        };
        copied.map_err(|error| error.advise("the copy is incomplete, and `resume` can finish it"))
    }

    async fn wanted(&self, array: &ArrayCopy) -> Result<ObjectFilter> {
        let (dest, assignment) = (&array.dest, self.part.map(|part| part.assignment(array)));
        let mut wanted = ObjectFilter { assignment, present: Vec::new() };
        if self.part.is_none() && !self.resume {
            return Ok(wanted);
        }
        let grid = Cells::of(&dest.metadata);
        let stored = dest.list_objects().await?.into_iter().map(|(coords, _)| coords);
        wanted.present = stored.filter(|at| grid.contains(at) && wanted.contains(at)).collect();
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
    async fn move_chunks(
        &self,
        array: &ArrayCopy,
        wanted: &ObjectFilter,
        progress: &ProgressTracker,
    ) -> Result<()> {
        let ArrayCopy { source, dest, .. } = array;
        let (grid, estimate) = (Cells::of(&source.metadata), source.object_bytes());
        let (count, largest, chunks) = match source.listed_objects().await? {
            Some(mut listed) => {
                listed.retain(|(coords, _)| wanted.contains(coords));
                let largest = listed.iter().map(|&(_, size)| size).max().unwrap_or(0);
                (listed.len() as u64, largest, stream::iter(listed).boxed())
            }
            None => {
                let count = grid.count().div_ceil(self.part.map_or(1, |part| part.count));
                let coords = grid.into_places().filter(|coords| wanted.contains(coords));
                (
                    count,
                    estimate,
                    stream::iter(coords.map(move |coords| (coords, estimate))).boxed(),
                )
            }
        };
        let steps = progress.steps(self.value_bytes(array), count);
        let move_chunk = |(coords, size): (Coords, u64)| {
            let steps = &steps;
            async move {
                let _permit = self.reserve(size).await;
                if let Some(chunk) = source.fetch_object(&coords).await? {
                    dest.client.put(&dest.key(&coords), chunk.content).await?;
                }
                steps.step();
                Ok::<_, Error>(())
            }
        };
        let max_requests = source.client.engine()?.max_requests();
        let concurrency = max_requests.min((MAX_BYTES_IN_FLIGHT / largest.max(1)).max(4) as usize);
        chunks.map(move_chunk).buffer_unordered(concurrency).try_collect::<()>().await?;
        steps.finish();
        Ok(())
    }
}
