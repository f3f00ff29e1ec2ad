//! Shares numbered items of work among a bounded number of workers.

use std::ops::ControlFlow::{Break, Continue};
use std::ops::Range;
use std::sync::Arc;

use futures::future::join_all;
use parking_lot::Mutex;
use tokio::task::JoinSet;
use tracing::Instrument;

use super::pool::Pool;
use crate::error::{Error, ErrorKind, Result};
use crate::store::{BoxFuture, runtime};

/// Tasks share runs, so that they fill a few stretches of the output while those are in the cache.
const TASKS_PER_RUN: usize = 32;

/// Gives each worker a run of numbers, and an idle worker half of the longest run that is left.
///
/// Neighbouring chunks share pages of the output. Two threads that fault on one huge page both
/// clear it, so the workers are kept far apart.
pub(crate) struct WorkQueue(Mutex<Vec<Range<usize>>>);

impl WorkQueue {
    /// At most `most` workers over `0..count`, with the range of their numbers.
    pub fn new(count: usize, most: usize) -> (Arc<WorkQueue>, Range<usize>) {
        let workers = most.max(1).min(count);
        let start = |worker: usize| count / workers * worker + worker.min(count % workers);
        let runs = (0..workers).map(|worker| start(worker)..start(worker + 1)).collect();
        (Arc::new(WorkQueue(Mutex::new(runs))), 0..workers)
    }

    pub fn next(&self, worker: usize) -> Option<usize> {
        let mut runs = self.0.lock();
        if runs[worker].is_empty() {
            let longest = runs.iter_mut().max_by_key(|run| run.len())?;
            let middle = longest.start + longest.len() / 2;
            runs[worker] = middle..std::mem::replace(&mut longest.end, middle);
        }
        runs[worker].next()
    }
}

/// Runs `work` for each number below `count` on all of the pool's threads. After a failure,
/// what has begun comes to its end, so that the work can be tried again.
pub(crate) async fn on_threads(
    pool: &Pool,
    count: usize,
    work: impl Fn(usize) -> Result<()> + Send + Sync + 'static,
) -> Result<()> {
    let ((queue, numbers), work) = (WorkQueue::new(count, pool.threads()), Arc::new(work));
    let jobs = numbers.map(|worker| {
        let (queue, work) = (queue.clone(), work.clone());
        pool.repeat(move || {
            let Some(number) = queue.next(worker) else { return Ok(Break(())) };
            work(number).map(Continue).inspect_err(|_| queue.0.lock().fill(0..0))
        })
    });
    join_all(jobs).await.into_iter().collect()
}

/// Runs `work` for each number below `count` on at most `most` tasks, which end with the future.
pub(crate) async fn on_tasks<F: Future<Output = Result<()>> + Send>(
    count: usize,
    most: usize,
    work: impl Fn(usize) -> F + Send + Sync + 'static,
) -> Result<()> {
    if count == 1 {
        return work(0).await;
    }
    let ((queue, numbers), work) =
        (WorkQueue::new(count, most.div_ceil(TASKS_PER_RUN)), Arc::new(work));
    let (mut tasks, runtime) = (JoinSet::<Result<()>>::new(), runtime()?);
    for worker in numbers.cycle().take(most.max(1).min(count)) {
        let (queue, work) = (queue.clone(), work.clone());
        let task = async move {
            while let Some(number) = queue.next(worker) {
                work(number).await?;
            }
            Ok(())
        };
        tasks.spawn_on(task.in_current_span(), &runtime);
    }
    while let Some(outcome) = tasks.join_next().await {
        outcome.map_err(|_| Error::task_lost())??;
    }
    Ok(())
}

/// Like [`on_tasks`], but a conflict lets what has begun come to its end, so that nothing of this
/// attempt is still running when the next one starts.
pub(crate) async fn on_tasks_until_conflict<F: Future<Output = Result<()>> + Send>(
    count: usize,
    most: usize,
    work: impl Fn(usize) -> F + Send + Sync + 'static,
) -> Result<()> {
    let conflict = Arc::new(std::sync::OnceLock::new());
    let seen = conflict.clone();
    let unless_conflict = move |number| {
        let (work, seen) = (seen.get().is_none().then(|| work(number)), seen.clone());
        async move {
            let Some(work) = work else { return Ok(()) };
            match work.await {
                Err(error) if error.kind() == ErrorKind::Conflict => _ = seen.set(error),
                outcome => outcome?,
            }
            Ok(())
        }
    };
    on_tasks(count, most, unless_conflict).await?;
    conflict.get().cloned().map_or(Ok(()), Err)
}

/// Runs `work` on a task that ends with the future.
///
/// A caller may leave a future unpolled while it awaits another, as the consumer of a `buffered`
/// stream does. If the first held a permit that the second needs, neither would ever end.
pub(crate) fn on_own_task<T: Send + 'static>(
    work: impl Future<Output = Result<T>> + Send + 'static,
) -> BoxFuture<'static, T> {
    // Boxed twice, so that the caller's future stays small and tokio's task is compiled once for a `T`.
    let work: BoxFuture<'static, T> = Box::pin(work);
    Box::pin(join_own_task(work))
}

async fn join_own_task<T: Send + 'static>(work: BoxFuture<'static, T>) -> Result<T> {
    let mut task = JoinSet::new();
    task.spawn_on(work.in_current_span(), &runtime()?);
    task.join_next().await.and_then(Result::ok).ok_or_else(Error::task_lost)?
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_number_is_given_once_whichever_workers_ask() {
        let mut rng = fastrand::Rng::with_seed(3);
        for (count, most) in (1..40).flat_map(|count| (1..6).map(move |most| (count, most))) {
            let (queue, numbers) = WorkQueue::new(count, most);
            let mut given: Vec<_> =
                std::iter::from_fn(|| queue.next(rng.usize(numbers.clone()))).collect();
            given.sort_unstable();
            assert!(given.into_iter().eq(0..count));
        }
    }
}
