//! Reads the chunks that a table points to.

use std::ops::Range;
use std::sync::Arc;

use super::job::Read;
use crate::chunks::extent::{MAX_GAP_BYTES, RANGE_BYTES};
use crate::chunks::gather::Gather;
use crate::chunks::section::Section;
use crate::chunks::table::{ChunkTable, Reference};
use crate::codec::Access;
use crate::engine::on_tasks;
use crate::error::{Error, Result};
use crate::store::ReadAt;

/// How many chunks are looked up and sorted at once. It bounds the memory of a long read.
const LOOKUP_CHUNKS: usize = 1 << 16;

impl Read {
    pub(super) async fn run_table(self: &Arc<Self>, table: &Arc<dyn ChunkTable>) -> Result<()> {
        for first in (0..self.plan.len()).step_by(LOOKUP_CHUNKS) {
            self.read_referenced(table, first..self.plan.len().min(first + LOOKUP_CHUNKS)).await?;
        }
        Ok(())
    }

    async fn read_referenced(
        self: &Arc<Self>,
        table: &Arc<dyn ChunkTable>,
        tasks: Range<usize>,
    ) -> Result<()> {
        let (read, first) = (self.clone(), tasks.start);
        let chunks: Vec<_> = tasks.map(|task| self.plan.coords(task).to_vec()).collect();
        let references = table.find(&chunks).await?;
        let (alone, together): (Vec<_>, Vec<_>) = (0..chunks.len())
            .partition(|&number| self.is_read_in_parts(first + number, &references[number]));
        let visitor = Box::new(move |number: usize, stored: Option<&dyn ReadAt>| {
            let claim = read.claim(read.plan.task(first + number))?;
            match stored {
                Some(stored) => read.array.pipeline()?.read(stored, &claim),
                None => read.fill(&claim),
            }
        });
        let (array, engine, table) = (self.array.clone(), self.engine.clone(), table.clone());
        let gather = Arc::new(Gather { array, engine, table, chunks, references, visitor });
        let (count, shared) = (alone.len(), Arc::new((self.clone(), gather.clone(), alone)));
        let read_alone = move |at: usize| {
            let shared = shared.clone();
            async move {
                let (read, gather, number) = (&shared.0, &shared.1, shared.2[at]);
                let outcome = read.read_in_parts(gather, first, number).await;
                outcome.map_err(|error| read.array.error_at(&gather.chunks[number], error))
            }
        };
        let tasks = self.budgets.tasks(self.array.chunk_bytes());
        tokio::try_join!(gather.run(together), on_tasks(count, tasks, read_alone)).map(drop)
    }

    /// Whether a chunk is too large to share a range, or most of it need not be fetched.
    fn is_read_in_parts(&self, task: usize, reference: &Option<Reference>) -> bool {
        let len = match reference {
            Some(Reference::At(_, Some(range))) => range.end - range.start,
            Some(Reference::At(_, None)) => self.array.chunk_bytes(),
            _ => return false,
        };
        let access = || Some(self.array.pipeline().ok()?.access(&self.plan.task(task).selection));
        len > RANGE_BYTES
            || (len > 2 * MAX_GAP_BYTES
                && matches!(access(), Some(Access::Ranged { share, .. }) if share <= 0.5))
    }

    async fn read_in_parts(
        self: &Arc<Self>,
        gather: &Gather,
        first: usize,
        number: usize,
    ) -> Result<()> {
        let (task, extent) = self.locate(first + number);
        let (Some(extent), Some(Reference::At(target, range))) =
            (extent, gather.references[number].clone())
        else {
            return Err(Error::task_lost());
        };
        let target = gather.table.resolve(&target).await?;
        if target.client.store.direct().is_none() {
            return self.read_remote(&extent, task).await;
        }
        let (_permit, engine) = (target.client.budgets()?.open_file().await, self.engine.clone());
        let open = self.engine.compute(move || {
            let whole = target.open(&engine)?;
            let range = range.unwrap_or(0..whole.size());
            target.check_holds(&range, whole.size()).map(|()| Section { whole, range })
        });
        self.decode_split(Arc::new(open.await?), self.claim(task)?).await
    }
}
