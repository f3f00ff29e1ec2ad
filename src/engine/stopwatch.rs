//! Adds up the time that futures spend at work, as opposed to waiting.

use std::future::poll_fn;
use std::pin::pin;
use std::sync::atomic::{AtomicU64, AtomicUsize, Ordering::Relaxed};
use std::time::{Duration, Instant};

/// It counts time on the clock, so that a thread which the system has put aside is still at work.
#[derive(Default)]
pub(super) struct Stopwatch {
    nanos: AtomicU64,
    running: AtomicUsize,
}

impl Stopwatch {
    pub async fn time<T>(&self, work: impl Future<Output = T>) -> T {
        let mut work = pin!(work);
        let timed = poll_fn(|cx| {
            let started = Instant::now();
            self.running.fetch_add(1, Relaxed);
            let outcome = work.as_mut().poll(cx);
            self.nanos.fetch_add(started.elapsed().as_nanos() as u64, Relaxed);
            self.running.fetch_sub(1, Relaxed);
            outcome
        });
        timed.await
    }

    pub fn total(&self) -> Duration {
        Duration::from_nanos(self.nanos.load(Relaxed))
    }

    pub fn is_running(&self) -> bool {
        self.running.load(Relaxed) > 0
    }
}
