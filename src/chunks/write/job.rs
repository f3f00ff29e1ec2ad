//! What the tasks of one write share, and how they store a chunk that has a key of its own.

use std::collections::BTreeSet;
use std::sync::{Arc, OnceLock};

use bytes::Bytes;
use parking_lot::Mutex;
use tracing::Span;

use crate::chunks::grid::Coords;
use crate::chunks::shard::Coverage;
use crate::chunks::snapshot::ArraySnapshot;
use crate::engine::{Budgets, Engine, Fetched, Update};
use crate::error::{Error, Result};
use crate::selection::{ChunkTask, Plan};
use crate::slab::Slab;
use crate::store::{Condition, Put, ReadAt};

/// One write.
pub(super) struct Write {
    pub array: Arc<ArraySnapshot>,
    pub engine: Engine,
    pub budgets: Budgets,
    pub plan: Plan,
    pub values: Slab,
    /// If set, only these chunks are written, which are sorted, and nothing of them is kept.
    pub replaced: Option<Vec<Coords>>,
    /// The first failure. It stops new work, but what has begun ends before the write returns.
    pub failure: OnceLock<Error>,
    /// Local folders with renames that are not yet synced.
    pub unsynced: Mutex<BTreeSet<String>>,
    /// The parent of the spans that worker threads make.
    pub span: Span,
}

impl Write {
    pub fn is_wanted(&self, chunk: &[u64]) -> bool {
        let is_among = |all: &Vec<Coords>| all.binary_search_by(|at| at[..].cmp(chunk)).is_ok();
        self.replaced.as_ref().is_none_or(is_among)
    }

    pub fn record(&self, object: &[u64], outcome: Result<()>) {
        if let Err(error) = outcome {
            _ = self.failure.set(self.array.error_at(object, error));
        }
    }

    /// The condition under which a chunk can be put without reading it, if there is one.
    pub fn blind_put(&self, task: &ChunkTask) -> Option<Condition> {
        match self.array.coverage(&task.coords, task.selection.distinct() as u64) {
            _ if self.replaced.is_some() => Some(Condition::Always),
            Coverage::Whole => Some(Condition::Always),
            Coverage::ToEdge if !self.array.client.policy.single_writer => Some(Condition::Absent),
            _ => None,
        }
    }

    /// Each attempt encodes afresh, so that no buffer is held during the pause before the next.
    pub async fn put(self: &Arc<Self>, task: &ChunkTask, blind: Option<Condition>) -> Result<()> {
        let (client, key) = (&self.array.client, self.array.key(&task.coords));
        let (folder, bytes) = (&self.array.folder, self.array.pipeline()?.chunk_bytes());
        if blind == Some(Condition::Always) {
            let key = &key;
            let put = |skips_fill| {
                client.retrying(key, move || async move {
                    let mut permit = self.budgets.buffer(bytes).await;
                    let Some(content) = self.encode(task, None, skips_fill).await? else {
                        return Ok(false);
                    };
                    permit.shrink_to(content.len() as u64);
                    client.put_once(key, Some(folder), Put::new(content)).await.map(|()| true)
                })
            };
            if !put(self.array.skips_fill()).await? && !self.array.leave_out(key).await? {
                put(false).await?;
            }
            return Ok(());
        }
        let mut update = Update::new(client, &key, self.array.limit()?)?.beneath(folder);
        let (mut assumes_absent, mut skips_fill) = (blind.is_some(), self.array.skips_fill());
        loop {
            let (old, permit) = match std::mem::take(&mut assumes_absent) {
                true => (None, self.budgets.buffer(bytes).await),
                false => update.read_with_buffer(bytes).await?,
            };
            let is_done = match self.encode(task, old, skips_fill).await? {
                Some(content) => update.put(content, None).await?,
                None => {
                    drop(permit);
                    skips_fill = false;
                    self.array.leave_out(&key).await?
                }
            };
            if is_done {
                return Ok(());
            }
        }
    }

    /// The chunk's new content, or `None` if it holds only the fill value and `skips_fill` is set.
    async fn encode(
        self: &Arc<Self>,
        task: &ChunkTask,
        old: Option<Fetched>,
        skips_fill: bool,
    ) -> Result<Option<Bytes>> {
        let (write, selection) = (self.clone(), task.selection.clone());
        let encoded = self.array.compute(move |pipeline| {
            let old = old.as_ref().map(|old| old as &dyn ReadAt);
            pipeline.encode_to_bytes(&write.values, &selection, old, skips_fill)
        });
        encoded.await
    }
}
