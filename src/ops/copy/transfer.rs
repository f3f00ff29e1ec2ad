//! What the arrays of one copy share: a limit on memory, and the choice of objects to write.

use tokio::sync::{Semaphore, SemaphorePermit};

use super::part::{Assignment, CopyPart};
use super::plan::ArrayCopy;
use crate::chunks::grid::{Cells, Coords};
use crate::error::{Error, ErrorKind, Result};
use crate::ops::inventory;
use crate::remedy;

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

/// Which objects of a destination are this process's to write.
pub(super) struct ObjectFilter {
    assignment: Option<Assignment>,
    /// Sorted.
    present: Vec<Coords>,
    /// An object's chunks along each axis.
    pub chunks_per_object: Vec<u64>,
}

impl ObjectFilter {
    pub fn contains(&self, object: &Coords) -> bool {
        self.assignment.as_ref().is_none_or(|assignment| assignment.contains(object))
            && self.present.binary_search(object).is_err()
    }

    pub fn is_all(&self) -> bool {
        self.assignment.is_none() && self.present.is_empty()
    }

    pub fn object_of(&self, chunk: &[u64]) -> Coords {
        chunk.iter().zip(&self.chunks_per_object).map(|(at, count)| at / count).collect()
    }

    /// Whether it has an object that this one of the source reaches into.
    pub fn needs(&self, array: &ArrayCopy, source_object: &[u64]) -> bool {
        array.objects_reached(source_object).into_places().any(|object| self.contains(&object))
    }

    /// Leaves out the objects that are stored by now.
    pub async fn skip_present(&mut self, array: &ArrayCopy) -> Result<()> {
        let grid = Cells::of(&array.dest.metadata);
        let stored = array.dest.list_objects().await?.into_iter().map(|(coords, _)| coords);
        self.present.clear();
        self.present = stored.filter(|at| grid.contains(at) && self.contains(at)).collect();
        Ok(())
    }
}

fn permits(bytes: u64) -> u32 {
    bytes.div_ceil(BYTES_PER_PERMIT).clamp(1, u64::from(u32::MAX >> 3)) as u32
}

impl Transfer {
    pub fn new(memory: u64, part: Option<CopyPart>, resume: bool) -> Transfer {
        Transfer { memory, semaphore: Semaphore::new(permits(memory) as usize), part, resume }
    }

    /// This process's share of an amount.
    pub fn share_of(&self, amount: u64) -> u64 {
        amount.div_ceil(self.part.map_or(1, |part| part.count))
    }

    pub fn value_bytes(&self, array: &ArrayCopy) -> u64 {
        self.share_of(inventory::value_bytes(&array.source))
    }

    /// Waits for memory. What is larger than the limit waits until it is alone.
    pub async fn reserve(&self, bytes: u64) -> Option<SemaphorePermit<'_>> {
        self.semaphore.acquire_many(permits(bytes.min(self.memory))).await.ok()
    }

    pub async fn wanted(&self, array: &ArrayCopy) -> Result<ObjectFilter> {
        let (dest, assignment) = (&array.dest, self.part.map(|part| part.assignment(array)));
        let lengths = dest.metadata.object_shape().iter().zip(&dest.metadata.chunks);
        let chunks_per_object = lengths.map(|(object, chunk)| object / chunk).collect();
        let mut wanted = ObjectFilter { assignment, present: Vec::new(), chunks_per_object };
        if self.part.is_some() || self.resume {
            wanted.skip_present(array).await?;
        }
        match wanted.present.first() {
            // No other part writes this object, so it is from an earlier run or from other data.
            Some(coords) if !self.resume => {
                let what = if dest.is_sharded() { "shard" } else { "chunk" };
                let problem = format!("a {what} of this part already exists");
                let error = Error::new(ErrorKind::AlreadyExists, problem).advise(format_args!(
                    "use {} to finish an earlier run, or choose another place",
                    remedy::setting("resume")
                ));
                Err(dest.error_at(coords, error))
            }
            _ => Ok(wanted),
        }
    }
}
