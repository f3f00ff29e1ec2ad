//! The write loop: a whole chunk is one put, and any other is merged by compare-and-swap.

use std::collections::BTreeSet;
use std::ops::ControlFlow::{Break, Continue};
use std::sync::{Arc, OnceLock};

use bytes::Bytes;
use futures::future::join_all;
use parking_lot::Mutex;
use tracing::Span;

use super::grid::Coords;
use super::snapshot::ArraySnapshot;
use crate::engine::{Budgets, Engine, Fetched, Outdated, Permit, Update, WorkQueue, on_tasks};
use crate::error::{Error, ErrorKind, Result};
use crate::selection::{ChunkTask, Plan, Region};
use crate::slab::Slab;
use crate::store::{Condition, Direct, Put, ReadAt, Staged, blocking, split};

/// How many local chunks may wait for the disk while others are encoded.
const SYNCS: usize = 48;
/// A busy folder lock is most likely with another worker, for the length of one rename.
const LOCK_TRIES: usize = 16;

struct Write {
    chunks: Arc<ArraySnapshot>,
    engine: Engine,
    budgets: Budgets,
    plan: Plan,
    values: Slab,
    /// If set, only these objects are written, which are sorted, and nothing of them is kept.
    replaced: Option<Vec<Coords>>,
    /// The first failure. It stops new work, but what has begun ends before the write returns.
    failure: OnceLock<Error>,
    /// Local folders with renames that are not yet synced.
    unsynced: Mutex<BTreeSet<String>>,
    /// The parent of the spans that worker threads make.
    span: Span,
}

/// What a worker thread leaves to be done for a local chunk, since it must not wait.
enum Rest {
    Commit(Box<dyn Staged>, Condition, Outdated, Arc<Permit>),
    Merge,
}

impl ArraySnapshot {
    /// Refuses values that this array cannot take.
    pub fn check_values(&self, values: &Slab) -> Result<()> {
        self.client.check_writable(&self.folder)?;
        self.pipeline()?.check_writable().map_err(|error| error.at(self.url()))?;
        let (given, stored) = (values.data_type(), &self.metadata.descr.data_type);
        if given != stored {
            let problem = format!("cannot write {given} values to an array of {stored}");
            return Err(Error::mismatch(problem)
                .advise("convert them with `Slab::cast`")
                .at(self.url()));
        }
        Ok(())
    }

    /// Writes checked values, as many as the region has.
    pub async fn write(self: &Arc<Self>, region: &Region, values: Slab) -> Result<()> {
        self.write_chunks(region, values, None).await
    }

    /// Makes these objects anew, which are sorted, from the region's values and the fill value.
    pub async fn replace_objects(
        self: &Arc<Self>,
        region: &Region,
        values: Slab,
        objects: Vec<Coords>,
    ) -> Result<()> {
        self.write_chunks(region, values, Some(objects)).await
    }

    /// Resets all of one chunk but `kept` to the fill value.
    pub async fn trim(self: &Arc<Self>, coords: &[u64], kept: &Region) -> Result<()> {
        // A cached copy may lack what another process has written since.
        drop(self.client.outdate(&self.key(coords))?);
        self.replace_objects(kept, self.read(kept, None).await?, vec![coords.to_vec()]).await
    }

    async fn write_chunks(
        self: &Arc<Self>,
        region: &Region,
        values: Slab,
        replaced: Option<Vec<Coords>>,
    ) -> Result<()> {
        let write = Arc::new(Write {
            chunks: self.clone(),
            engine: self.client.engine()?.clone(),
            budgets: self.client.budgets()?,
            plan: Plan::new(region, &self.metadata.chunks),
            values,
            replaced,
            failure: OnceLock::new(),
            unsynced: Mutex::default(),
            span: Span::current(),
        });
        let outcome = match self.client.store.direct() {
            Some(direct) if !write.skips_fill() => write.run_local(direct.syncs()).await,
            _ => write.run_remote().await,
        };
        let advice = "the write may be partly applied, and repeating it is safe";
        write.failure.get().cloned().map_or(outcome, Err).map_err(|error| error.advise(advice))
    }
}

impl Write {
    fn skips_fill(&self) -> bool {
        self.chunks.client.policy.skip_fill_chunks && self.chunks.metadata.fill.is_some()
    }

    fn is_wanted(&self, task: &ChunkTask) -> bool {
        let is_among =
            |all: &Vec<Coords>| all.binary_search_by(|at| at[..].cmp(&task.coords)).is_ok();
        self.replaced.as_ref().is_none_or(is_among)
    }

    fn record(&self, piece: &ChunkTask, outcome: Result<()>) {
        if let Err(error) = outcome {
            _ = self.failure.set(self.chunks.error_at(&piece.coords, error));
        }
    }

    /// The condition under which a chunk can be put without reading it, if there is one.
    fn blind_put(&self, piece: &ChunkTask) -> Option<Condition> {
        let metadata = &self.chunks.metadata;
        let axes = piece.coords.iter().zip(&metadata.chunks).zip(&metadata.shape);
        let in_bounds: u64 = axes.map(|((at, &chunk), len)| chunk.min(len - at * chunk)).product();
        if self.replaced.is_some() {
            Some(Condition::Always)
        } else if piece.selection.distinct() as u64 != in_bounds {
            None
        } else if in_bounds == metadata.chunks.iter().product::<u64>() {
            Some(Condition::Always)
        } else {
            // Another writer may have grown the array, and filled the rest of this edge chunk.
            (!self.chunks.client.policy.single_writer).then_some(Condition::Absent)
        }
    }

    async fn run_remote(self: &Arc<Self>) -> Result<()> {
        let write = self.clone();
        let write_piece = move |number| {
            let write = write.clone();
            async move {
                let piece = write.plan.task(number);
                if write.failure.get().is_none() && write.is_wanted(&piece) {
                    write.record(&piece, write.put(&piece, write.blind_put(&piece)).await);
                }
                Ok(())
            }
        };
        let tasks = self.budgets.tasks(self.chunks.pipeline()?.chunk_bytes());
        on_tasks(self.plan.len(), tasks, write_piece).await
    }

    /// Each attempt encodes afresh, so that no buffer is held during the pause before the next.
    async fn put(self: &Arc<Self>, piece: &ChunkTask, blind: Option<Condition>) -> Result<()> {
        let (client, key) = (&self.chunks.client, self.chunks.key(&piece.coords));
        let (folder, bytes) = (&self.chunks.folder, self.chunks.pipeline()?.chunk_bytes());
        if blind == Some(Condition::Always) {
            let attempt = || async {
                let mut permit = self.budgets.buffer(bytes).await;
                let Some(content) = self.encode(piece, None).await? else { return Ok(false) };
                permit.shrink_to(content.len() as u64);
                client.put_once(&key, Some(folder), Put::new(content)).await.map(|()| true)
            };
            let stored = client.retrying(&key, attempt).await?;
            return if stored { Ok(()) } else { client.delete(&key).await };
        }
        let mut update = Update::new(client, &key, self.chunks.limit()?)?.beneath(folder);
        let mut assumes_absent = blind.is_some();
        loop {
            let (old, permit) = match std::mem::take(&mut assumes_absent) {
                true => (None, self.budgets.buffer(bytes).await),
                false => update.read_with_buffer(bytes).await?,
            };
            let Some(content) = self.encode(piece, old).await? else {
                drop(permit);
                return client.delete(&key).await;
            };
            if update.put(content, None).await? {
                return Ok(());
            }
        }
    }

    /// The chunk's new content, or `None` if it is to be left out.
    async fn encode(
        self: &Arc<Self>,
        piece: &ChunkTask,
        old: Option<Fetched>,
    ) -> Result<Option<Bytes>> {
        let (write, part) = (self.clone(), piece.selection.clone());
        let encoded = self.chunks.compute(move |pipeline| {
            let old = old.as_ref().map(|old| old as &dyn ReadAt);
            pipeline.encode(&write.values, &part, old, write.skips_fill(), |content| {
                content.map(Bytes::copy_from_slice)
            })
        });
        encoded.await
    }

    async fn run_local(self: &Arc<Self>, syncs: bool) -> Result<()> {
        // Lanes beyond the threads keep them busy while others wait, but spoil their caches.
        let merges = self.plan.len() > 0 && self.blind_put(&self.plan.task(0)).is_none();
        let most = self.engine.pool().threads() * if merges { 2 } else { 1 }
            + if syncs { SYNCS } else { 0 };
        let (lanes, numbers) = WorkQueue::new(self.plan.len(), most);
        join_all(numbers.map(|lane| self.run_lane(&lanes, lane)))
            .await
            .into_iter()
            .try_for_each(|ended| ended)?;
        let folders: Vec<String> = std::mem::take(&mut *self.unsynced.lock()).into_iter().collect();
        let (write, count) = (self.clone(), folders.len());
        let sync = move |number: usize| {
            let (write, folder) = (write.clone(), folders[number].clone());
            async move {
                let permit = write.budgets.write().await;
                blocking(move || write.direct()?.sync_folder(&folder).map(|()| drop(permit))).await
            }
        };
        on_tasks(count, SYNCS, sync).await
    }

    fn direct(&self) -> Result<&dyn Direct> {
        self.chunks.client.store.direct().ok_or_else(Error::task_lost)
    }

    /// Writes chunks on a worker thread, and comes back here for those that must wait, or when
    /// another task wants its permit.
    async fn run_lane(self: &Arc<Self>, lanes: &Arc<WorkQueue>, lane: usize) -> Result<()> {
        loop {
            let (write, lanes) = (self.clone(), lanes.clone());
            let permit = Arc::new(self.budgets.write().await);
            let step = move || {
                let Some(number) = lanes.next(lane).filter(|_| write.failure.get().is_none())
                else {
                    return Ok(Break(None));
                };
                let piece = write.plan.task(number);
                match write.write_file(&piece, &permit) {
                    Ok(Some(rest)) => return Ok(Break(Some((piece, Some(rest))))),
                    outcome => write.record(&piece, outcome.map(drop)),
                }
                Ok(if permit.is_wanted() { Break(Some((piece, None))) } else { Continue(()) })
            };
            match self.engine.pool().repeat(step).await? {
                Some((piece, Some(rest))) => {
                    self.record(&piece, self.finish_file(&piece, rest).await)
                }
                Some(_) => {}
                None => return Ok(()),
            }
        }
    }

    fn write_file(&self, piece: &ChunkTask, permit: &Arc<Permit>) -> Result<Option<Rest>> {
        if !self.is_wanted(piece) {
            return Ok(None);
        }
        let Some(condition) = self.blind_put(piece) else { return Ok(Some(Rest::Merge)) };
        let (direct, key, counters) =
            (self.direct()?, self.chunks.key(&piece.coords), self.engine.counters());
        if condition == Condition::Absent && direct.open(&key)?.is_some() {
            return Ok(Some(Rest::Merge));
        }
        let stage = |content: Option<&[u8]>| {
            let content = content.ok_or_else(Error::task_lost)?;
            let _request = self.span.in_scope(|| self.chunks.client.span("put", &key)).entered();
            counters.requests.add(1);
            counters.bytes_written.add(content.len() as u64);
            direct.stage(&key, Some(&self.chunks.folder), content)
        };
        let mut staged = self.chunks.pipeline()?.encode(
            &self.values,
            &piece.selection,
            None,
            false,
            stage,
        )??;
        if direct.syncs() {
            self.unsynced.lock().insert(split(&key).0.to_owned());
        }
        let outdated = self.chunks.client.outdate(&key)?;
        let tries = if direct.syncs() { 1 } else { LOCK_TRIES };
        let mut attempts = (0..tries).map(|_| staged.try_commit(&condition));
        match attempts.find(|outcome| !matches!(outcome, Ok(false))).unwrap_or(Ok(false)) {
            Ok(true) => Ok(None),
            Ok(false) => Ok(Some(Rest::Commit(staged, condition, outdated, permit.clone()))),
            Err(error) if error.kind() == ErrorKind::Conflict => Ok(Some(Rest::Merge)),
            Err(error) => Err(error),
        }
    }

    async fn finish_file(self: &Arc<Self>, piece: &ChunkTask, rest: Rest) -> Result<()> {
        if let Rest::Commit(mut staged, condition, outdated, permit) = rest {
            let commit = move || {
                let outcome = staged.commit(&condition);
                drop((staged, outdated, permit));
                outcome
            };
            match blocking(commit).await {
                Err(error) if error.kind() == ErrorKind::Conflict => {}
                outcome => return outcome,
            }
        }
        self.put(piece, None).await
    }
}
