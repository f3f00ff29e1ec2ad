//! Reads so small that the caller's thread is done before another would have begun.

use std::sync::Arc;

use super::job::Read;
use crate::chunks::snapshot::{ArraySnapshot, MIN_SHARED_BYTES};
use crate::codec::Output;
use crate::engine::reopening;
use crate::error::{Error, Result};
use crate::selection::{Line, Region};
use crate::slab::Slab;

/// Opening a file takes about as long as decoding this many bytes.
const OPEN_BYTES: u64 = 32 << 10;
/// The same for one more row of a single file: by a system call, and from a map.
const ROW_BYTES: (u64, u64) = (4 << 10, 128);

impl ArraySnapshot {
    /// Reads with blocking calls, unless that needs a request, a wait or more than one thread.
    pub fn try_read_here(self: &Arc<Self>, region: &Region) -> Result<Option<Slab>> {
        let (engine, data_type) = (self.client.engine()?, &self.metadata.descr.data_type);
        let is_plain = data_type.item_size().is_some() && engine.cache().is_none();
        if !is_plain || !self.is_local() || self.cost_of_items(region) > MIN_SHARED_BYTES {
            return Ok(None);
        }
        let (shape, span) = (region.shape(), self.read_span());
        self.check_size(&shape)?;
        let (plan, budgets) = (self.plan(region)?, self.budgets()?);
        let chunks = (plan.len() as u64).saturating_mul(self.chunk_bytes().max(OPEN_BYTES));
        let is_small = self.is_flat() || chunks <= MIN_SHARED_BYTES;
        let Some(_permit) = is_small.then(|| budgets.try_open_file()).flatten() else {
            return Ok(None);
        };
        let output = Output::new(data_type.clone(), shape, plan.len(), None)?;
        let (array, engine) = (self.clone(), engine.clone());
        let read = Arc::new(Read { array, engine, budgets, plan, output, span, _permit });
        (0..read.plan.objects()).try_for_each(|object| reopening(|| read.read_file(object)))?;
        Arc::into_inner(read).ok_or_else(Error::task_lost)?.output.finish().map(Some)
    }

    /// The least that a region costs, in decoded bytes, before its chunks are counted.
    fn cost_of_items(&self, region: &Region) -> u64 {
        let bytes = region.len().saturating_mul(self.item_bytes());
        let Region::Grid(lines) = region else { return u64::MAX };
        if !self.is_flat() {
            return bytes.max(self.chunk_bytes());
        }
        let file = self.file_range(&vec![0; lines.len()]);
        let row_bytes =
            if file.is_some_and(|it| it.is_mapped()) { ROW_BYTES.1 } else { ROW_BYTES.0 };
        let rows = match lines.split_last() {
            _ if region.run(&self.metadata.shape).is_some() => 1,
            Some((Line::Strided { step: 1, .. }, outer)) => {
                outer.iter().map(Line::len).fold(1, u64::saturating_mul)
            }
            _ => region.len(),
        };
        bytes.max(rows.saturating_mul(row_bytes))
    }
}
