//! Reads the touched chunks of a shard.

use std::sync::Arc;

use super::job::Read;
use crate::chunks::grid::Cells;
use crate::chunks::shard::ShardVisit;
use crate::error::Result;
use crate::store::ReadAt;

impl Read {
    pub(super) fn shard_visit(self: &Arc<Self>, object: usize) -> Result<ShardVisit> {
        let (shards, numbers) = (self.array.shards()?, self.plan.object(object));
        let slots = numbers.iter().map(|&number| shards.slot(&self.plan.coords(number))).collect();
        let shard = shards.shard(&self.plan.coords(numbers[0]));
        let metadata = &self.array.metadata;
        let wants_most = numbers.len() as u64
            > Cells::at(&shard).items(metadata).coarsen(&metadata.chunks).count() / 2;
        let read = self.clone();
        let decode = move |number: usize, stored: Option<&dyn ReadAt>| {
            // A visit that reopens a stale file meets chunks that are filled already.
            let Ok(claim) = read.claim(read.plan.task(numbers[number])) else { return Ok(()) };
            match stored {
                Some(stored) => read.array.pipeline()?.read(stored, &claim),
                None => read.fill(&claim),
            }
        };
        let visit = ShardVisit::new(&self.array, &self.engine, &shard, slots, decode);
        Ok(if wants_most { visit.wanting_most() } else { visit })
    }
}
