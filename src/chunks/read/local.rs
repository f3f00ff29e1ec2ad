//! Reads files on the threads that decode them.

use std::sync::Arc;

use super::job::Read;
use crate::chunks::extent::{Extent, PARALLEL_FETCH_BYTES, RANGE_BYTES};
use crate::codec::{Claim, Fragments};
use crate::engine::{on_tasks, on_threads, reopening};
use crate::error::Result;
use crate::store::ReadAt;

/// Reading over a gap of this size costs about as much as one more system call.
const MAX_GAP_BYTES: u64 = 4096;

impl Read {
    pub(super) async fn run_local(self: &Arc<Self>) -> Result<()> {
        let (read, pool, objects) = (self.clone(), self.engine.pool(), self.plan.objects());
        if !self.splits_objects() {
            return on_threads(pool, objects, move |object| reopening(|| read.read_file(object)))
                .await;
        }
        let split = move |object| {
            let (read, client) = (read.clone(), read.array.client.clone());
            // Only a file that another host has replaced is tried again.
            async move { client.retrying(&read.array.folder, || read.clone().split_file(object)).await }
        };
        on_tasks(objects, pool.threads(), split).await
    }

    /// Whether objects are so few that threads would idle, or so large that one would hog a thread.
    fn splits_objects(&self) -> bool {
        let (bytes, threads) = (self.array.object_bytes(), self.engine.pool().threads());
        bytes >= 4 * PARALLEL_FETCH_BYTES
            || (bytes >= RANGE_BYTES && self.plan.objects() < 2 * threads)
    }

    fn open(&self, extent: &Extent) -> Result<Option<Arc<dyn ReadAt>>> {
        self.span.in_scope(|| extent.open(&self.engine))
    }

    pub(super) fn read_file(self: &Arc<Self>, object: usize) -> Result<()> {
        if self.array.is_sharded() {
            return self.span.in_scope(|| self.shard_visit(object)?.run_here());
        }
        let (task, extent) = self.locate(object);
        let claim = self.claim(task)?;
        let Some(extent) = extent else { return self.fill(&claim) };
        let outcome = self.open(&extent).and_then(|file| match file {
            Some(file) => self.array.pipeline()?.read(&*file, &claim),
            None => self.fill(&claim),
        });
        outcome.map_err(|error| extent.name_in(error))
    }

    async fn split_file(self: Arc<Self>, object: usize) -> Result<()> {
        if self.array.is_sharded() {
            return self.shard_visit(object)?.run().await;
        }
        let ((task, extent), read) = (self.locate(object), self.clone());
        let bytes = (task.selection.len() as u64).saturating_mul(self.array.item_bytes());
        let Some(extent) = extent.filter(|_| bytes >= RANGE_BYTES) else {
            return self.engine.compute(move || read.read_file(object)).await;
        };
        let outcome = async {
            let (_permit, extent) = (self.budgets.open_file().await, extent.clone());
            match self.engine.compute(move || read.open(&extent)).await? {
                Some(file) => self.decode_split(file, self.claim(task)?).await,
                None => self.fill_later(self.claim(task)?).await,
            }
        };
        outcome.await.map_err(|error| extent.name_in(error))
    }

    /// Decodes one chunk on all threads, if its encoding allows that.
    pub(super) async fn decode_split(&self, stored: Arc<dyn ReadAt>, claim: Claim) -> Result<()> {
        let (shared, threads) = (Arc::new((stored, claim)), self.engine.pool().threads() as u64);
        let job = shared.clone();
        let split = self.array.compute(move |pipeline| {
            let ((stored, claim), mut head) = (&*job, Vec::new());
            let size = stored.size();
            let share = (size / (4 * threads)).clamp(MAX_GAP_BYTES, RANGE_BYTES);
            loop {
                match pipeline.fragments(claim.selection(), &head, size, MAX_GAP_BYTES, share)? {
                    Fragments::Ready(fragments) => return Ok(fragments),
                    Fragments::NeedHead(len)
                        if len > head.len() as u64 && len <= size.min(PARALLEL_FETCH_BYTES) =>
                    {
                        head.resize(len as usize, 0);
                        stored.read_at(0, &mut head)?;
                    }
                    _ => return pipeline.read(&**stored, claim).map(|()| Vec::new()),
                }
            }
        });
        let (fragments, array) = (split.await?, self.array.clone());
        on_threads(self.engine.pool(), fragments.len(), move |number| {
            let (stored, claim) = &*shared;
            array.pipeline()?.read_fragment(&fragments[number], &**stored, claim)
        })
        .await
    }
}
