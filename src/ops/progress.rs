//! Tells a caller how far long work has got.

use std::fmt;
use std::sync::Arc;

use parking_lot::Mutex;

/// How far a [`copy`](crate::copy()) or a [`verify`](crate::verify()) has got.
///
/// It counts bytes of values as they are in memory, whatever their stored size. Absent chunks take
/// no time, and those of an array count along with its stored ones.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Progress {
    done: u64,
    total: u64,
}

impl Progress {
    /// The bytes that are done. It never falls, and equals the total when the work has succeeded.
    pub fn done(&self) -> u64 {
        self.done
    }

    /// The bytes of all the work.
    pub fn total(&self) -> u64 {
        self.total
    }
}

/// The caller's function, if there is one.
#[derive(Clone, Default)]
pub(crate) struct Observer(Option<Arc<dyn Fn(Progress) + Send + Sync>>);

impl Observer {
    pub fn new(observe: impl Fn(Progress) + Send + Sync + 'static) -> Observer {
        Observer(Some(Arc::new(observe)))
    }

    fn notify(&self, done: u64, total: u64) {
        if let Some(observe) = &self.0 {
            observe(Progress { done, total });
        }
    }
}

impl fmt::Debug for Observer {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Observer").finish_non_exhaustive()
    }
}

/// Adds up the progress of several arrays.
pub(crate) struct ProgressTracker {
    observer: Observer,
    done: Mutex<u64>,
    pub total: u64,
}

impl ProgressTracker {
    pub fn start(observer: Observer, sizes: impl Iterator<Item = u64>) -> ProgressTracker {
        let total = sizes.fold(0, u64::saturating_add);
        observer.notify(0, total);
        ProgressTracker { observer, done: Mutex::new(0), total }
    }

    /// One of the sizes, to be done in this many equal steps.
    pub fn steps(&self, value_bytes: u64, steps: u64) -> ProgressSteps<'_> {
        ProgressSteps { progress: self, left: Mutex::new((value_bytes, steps)) }
    }

    pub fn add(&self, bytes: u64) {
        let mut done = self.done.lock();
        *done = done.saturating_add(bytes);
        self.observer.notify(*done, self.total);
    }
}

pub(crate) struct ProgressSteps<'a> {
    progress: &'a ProgressTracker,
    /// Bytes and steps.
    left: Mutex<(u64, u64)>,
}

impl ProgressSteps<'_> {
    pub fn step(&self) {
        let (bytes, steps) = &mut *self.left.lock();
        let done = *bytes / (*steps).max(1);
        (*bytes, *steps) = (*bytes - done, steps.saturating_sub(1));
        self.progress.add(done);
    }

    pub fn finish(self) {
        self.progress.add(self.left.into_inner().0);
    }
}
