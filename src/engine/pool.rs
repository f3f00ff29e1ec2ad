//! The threads that decode and encode.

use std::collections::VecDeque;
use std::ops::ControlFlow::{self, Break, Continue};
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::{Arc, Condvar, Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};

use tokio::sync::oneshot;

use crate::error::{Error, Result};

/// How long a job keeps its thread while others wait.
const TIME_SLICE: Duration = Duration::from_millis(2);

/// Does one step of its work, and says whether there is more.
type Job = Box<dyn FnMut() -> bool + Send>;

pub(crate) struct Pool {
    shared: Arc<Shared>,
    threads: usize,
}

/// These are std's locks: parking_lot links waiting threads into one table for the whole process,
/// where a forked child would find its parent's idle workers, in stacks that it has reused.
#[derive(Default)]
struct Shared {
    queue: Mutex<Queue>,
    changed: Condvar,
}

#[derive(Default)]
struct Queue {
    jobs: VecDeque<Job>,
    /// The threads that wait for a job.
    idle: usize,
    closed: bool,
}

impl Pool {
    pub fn start(threads: usize) -> Result<Pool> {
        let pool = Pool { shared: Arc::default(), threads };
        for number in 0..threads {
            let shared = pool.shared.clone();
            let thread = std::thread::Builder::new().name(format!("hyperslab-{number}"));
            thread
                .spawn(move || shared.work())
                .map_err(|cause| Error::io("start a thread", &cause))?;
        }
        Ok(pool)
    }

    pub fn threads(&self) -> usize {
        self.threads
    }

    pub fn is_idle(&self) -> bool {
        let queue = self.shared.queue();
        queue.idle == self.threads && queue.jobs.is_empty()
    }

    /// Runs `work` once, unless the future is dropped before a thread gets to it.
    pub async fn run<T: Send + 'static>(
        &self,
        work: impl FnOnce() -> Result<T> + Send + 'static,
    ) -> Result<T> {
        let mut work = Some(work);
        self.repeat(move || {
            work.take().map_or_else(|| Err(Error::task_lost()), |work| work().map(Break))
        })
        .await
    }

    /// Runs `step` until it breaks or fails, or the future is dropped. Jobs take turns between steps.
    pub async fn repeat<T: Send + 'static>(
        &self,
        step: impl FnMut() -> Result<ControlFlow<T>> + Send + 'static,
    ) -> Result<T> {
        let (sender, receiver) = oneshot::channel();
        let mut state = Some((step, sender));
        self.shared.queue().jobs.push_back(Box::new(move || {
            let outcome = match &mut state {
                Some((step, sender)) if !sender.is_closed() => match step() {
                    Ok(Continue(())) => return true,
                    Ok(Break(value)) => Ok(value),
                    Err(error) => Err(error),
                },
                _ => return false,
            };
            if let Some((step, sender)) = state.take() {
                // The caller may need to be the only owner of what the step holds.
                drop(step);
                _ = sender.send(outcome);
            }
            false
        }));
        self.shared.changed.notify_one();
        receiver.await.map_err(|_| Error::task_lost())?
    }
}

impl Drop for Pool {
    fn drop(&mut self) {
        self.shared.queue().closed = true;
        self.shared.changed.notify_all();
    }
}

impl Shared {
    fn queue(&self) -> MutexGuard<'_, Queue> {
        self.queue.lock().unwrap_or_else(PoisonError::into_inner)
    }

    fn work(&self) {
        let mut unfinished = None;
        while let Some(mut job) = self.next(unfinished) {
            let started = Instant::now();
            // A panic drops the job, which its caller sees as an error. The thread lives on.
            let run_slice = AssertUnwindSafe(move || {
                while job() {
                    if started.elapsed() >= TIME_SLICE {
                        return Some(job);
                    }
                }
                None
            });
            unfinished = catch_unwind(run_slice).ok().flatten();
        }
    }

    fn next(&self, unfinished: Option<Job>) -> Option<Job> {
        let mut queue = self.queue();
        queue.jobs.extend(unfinished);
        queue.idle += 1;
        let woken = self.changed.wait_while(queue, |queue| queue.jobs.is_empty() && !queue.closed);
        let mut queue = woken.unwrap_or_else(PoisonError::into_inner);
        queue.idle -= 1;
        queue.jobs.pop_front()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test]
    async fn a_short_job_passes_an_endless_one_and_a_panic_is_an_error() {
        let pool = Pool::start(1).unwrap();
        let endless = pool.repeat(|| Ok(Continue::<(), ()>(())));
        tokio::select! {
            biased;
            _ = endless => panic!("it cannot end"),
            answer = pool.run(|| Ok(7)) => assert_eq!(answer.unwrap(), 7),
        }
        assert!(pool.run::<()>(|| panic!("on purpose")).await.is_err());
        assert_eq!(pool.run(|| Ok(8)).await.unwrap(), 8);
    }
}
