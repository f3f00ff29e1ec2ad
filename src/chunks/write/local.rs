//! Writes local chunks on the threads that encode them.

use std::ops::ControlFlow::{Break, Continue};
use std::sync::Arc;

use futures::future::join_all;

use super::job::Write;
use crate::engine::{Outdated, Permit, WorkQueue, on_tasks};
use crate::error::{Error, ErrorKind, Result};
use crate::selection::ChunkTask;
use crate::store::{Condition, Direct, Staged, blocking, split};

/// How many local chunks may wait for the disk while others are encoded.
const SYNCS: usize = 48;
/// A busy folder lock is most likely with another worker, for the length of one rename.
const LOCK_TRIES: usize = 16;

/// What a worker thread leaves to be done for a local chunk, since it must not wait.
enum Rest {
    Commit(Box<dyn Staged>, Condition, Outdated, Arc<Permit>),
    Merge,
}

impl Write {
    pub(super) async fn run_local(self: &Arc<Self>, syncs: bool) -> Result<()> {
        // Workers beyond the threads keep them busy while others wait, but spoil their caches.
        let merges = self.plan.len() > 0 && self.blind_put(&self.plan.task(0)).is_none();
        let most = self.engine.pool().threads() * if merges { 2 } else { 1 }
            + if syncs { SYNCS } else { 0 };
        let (queue, numbers) = WorkQueue::new(self.plan.len(), most);
        join_all(numbers.map(|worker| self.run_worker(&queue, worker)))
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
        self.array.client.store.direct().ok_or_else(Error::task_lost)
    }

    /// Writes chunks on a worker thread, and comes back here for those that must wait, or when
    /// another task wants its permit.
    async fn run_worker(self: &Arc<Self>, queue: &Arc<WorkQueue>, worker: usize) -> Result<()> {
        loop {
            let (write, queue) = (self.clone(), queue.clone());
            let permit = Arc::new(self.budgets.write().await);
            let step = move || {
                let Some(number) = queue.next(worker).filter(|_| write.failure.get().is_none())
                else {
                    return Ok(Break(None));
                };
                let task = write.plan.task(number);
                match write.write_file(&task, &permit) {
                    Ok(Some(rest)) => return Ok(Break(Some((task, Some(rest))))),
                    outcome => write.record(&task.coords, outcome.map(drop)),
                }
                Ok(if permit.is_wanted() { Break(Some((task, None))) } else { Continue(()) })
            };
            match self.engine.pool().repeat(step).await? {
                Some((task, Some(rest))) => {
                    self.record(&task.coords, self.finish_file(&task, rest).await)
                }
                Some(_) => {}
                None => return Ok(()),
            }
        }
    }

    fn write_file(&self, task: &ChunkTask, permit: &Arc<Permit>) -> Result<Option<Rest>> {
        if !self.is_wanted(&task.coords) {
            return Ok(None);
        }
        let Some(condition) = self.blind_put(task) else { return Ok(Some(Rest::Merge)) };
        let (direct, key, counters) =
            (self.direct()?, self.array.key(&task.coords), self.engine.counters());
        if condition == Condition::Absent && direct.open(&key)?.is_some() {
            return Ok(Some(Rest::Merge));
        }
        let stage = |content: Option<&[u8]>| {
            let content = content.ok_or_else(Error::task_lost)?;
            let _request = self.span.in_scope(|| self.array.client.span("put", &key)).entered();
            counters.requests.add(1);
            counters.bytes_written.add(content.len() as u64);
            direct.stage(&key, Some(&self.array.folder), content)
        };
        let mut staged =
            self.array.pipeline()?.encode(&self.values, &task.selection, None, false, stage)??;
        if direct.syncs() {
            self.unsynced.lock().insert(split(&key).0.to_owned());
        }
        let outdated = self.array.client.outdate(&key)?;
        let tries = if direct.syncs() { 1 } else { LOCK_TRIES };
        let mut attempts = (0..tries).map(|_| staged.try_commit(&condition));
        match attempts.find(|outcome| !matches!(outcome, Ok(false))).unwrap_or(Ok(false)) {
            Ok(true) => Ok(None),
            Ok(false) => Ok(Some(Rest::Commit(staged, condition, outdated, permit.clone()))),
            Err(error) if error.kind() == ErrorKind::Conflict => Ok(Some(Rest::Merge)),
            Err(error) => Err(error),
        }
    }

    async fn finish_file(self: &Arc<Self>, task: &ChunkTask, rest: Rest) -> Result<()> {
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
        self.put(task, None).await
    }
}
