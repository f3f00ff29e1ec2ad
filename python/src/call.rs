//! Runs futures for Python: on the caller's thread without the GIL, or in the background.

use std::pin::Pin;
use std::sync::{Arc, Mutex};
use std::task::{Context, Poll, Wake, Waker};
use std::thread::{self, Thread};
use std::time::{Duration, Instant};

use hyperslab::Progress;
use pyo3::IntoPyObjectExt;
use pyo3::exceptions::PyRuntimeError;
use pyo3::prelude::*;
use tokio::task::JoinSet;

use crate::error::OrRaise;
use crate::process::{Process, Uninherited, lock, receive};
use crate::{memory, warnings};

/// How long Ctrl-C may go unnoticed.
const SIGNAL_INTERVAL: Duration = Duration::from_millis(50);

/// A result that has yet to become a Python object.
type Outcome = Box<dyn FnOnce(Python<'_>) -> PyResult<Py<PyAny>> + Send>;
type Work = Pin<Box<dyn Future<Output = Outcome> + Send>>;

/// An operation that has not been waited for.
#[pyclass(frozen, module = "hyperslab._native")]
pub struct Call {
    work: Mutex<Option<Uninherited<Work>>>,
    /// How far it has got, if that has changed since Python was told.
    progress: Option<Arc<Mutex<Option<Progress>>>>,
}

impl Call {
    pub fn new<T>(future: impl Future<Output = hyperslab::Result<T>> + Send + 'static) -> Call
    where
        T: for<'py> IntoPyObject<'py> + Send + 'static,
    {
        let work = async {
            let result = future.await;
            Box::new(|py: Python<'_>| result.or_raise(py)?.into_py_any(py)) as Outcome
        };
        Call { work: Mutex::new(Some(Uninherited::new(Box::pin(work)))), progress: None }
    }

    /// `start` gets the function to which the work reports its progress.
    pub fn with_progress<T, F>(start: impl FnOnce(Box<dyn Fn(Progress) + Send + Sync>) -> F) -> Call
    where
        T: for<'py> IntoPyObject<'py> + Send + 'static,
        F: Future<Output = hyperslab::Result<T>> + Send + 'static,
    {
        let latest = Arc::new(Mutex::new(None));
        let progress = Some(latest.clone());
        Call { progress, ..Call::new(start(Box::new(move |now| *lock(&latest) = Some(now)))) }
    }

    fn take(&self) -> PyResult<Uninherited<Work>> {
        lock(&self.work).take().ok_or_else(|| PyRuntimeError::new_err("this call is over"))
    }
}

#[pymethods]
impl Call {
    /// Blocks until the result is there. An exception from a signal handler cancels the work,
    /// and so does one from `progress`, which is called with the bytes that are done and their total.
    #[pyo3(signature = (progress = None))]
    fn wait(&self, py: Python<'_>, progress: Option<Bound<'_, PyAny>>) -> PyResult<Py<PyAny>> {
        let (runtime, mut work) = (&Process::current(py)?.runtime, self.take()?);
        let outcome = loop {
            let future = work.get_mut()?;
            let polled = py.detach(|| {
                let _context = runtime.enter();
                poll_for(SIGNAL_INTERVAL, future)
            });
            let latest = self.progress.as_ref().and_then(|latest| lock(latest).take());
            if let Some((progress, latest)) = progress.as_ref().zip(latest) {
                progress.call1((latest.done(), latest.total()))?;
            }
            match polled {
                Poll::Ready(outcome) => break outcome,
                Poll::Pending => py.check_signals()?,
            }
        };
        drop(work);
        memory::return_loans(py);
        warnings::raise_pending(py)?;
        outcome(py)
    }

    /// Moves the work to the background. `finished` gives `ticket` once `wait` will not block.
    fn start(&self, py: Python<'_>, ticket: u64) -> PyResult<()> {
        let (process, mut work) = (Process::current(py)?, self.take()?);
        let future = std::mem::replace(work.get_mut()?, Box::pin(std::future::pending()));
        // Unlike a task's handle, a set cancels the task when it is dropped.
        let mut task = JoinSet::new();
        let announcement = Announcement(process, ticket);
        let run = async move {
            let _announcement = announcement;
            future.await
        };
        task.spawn_on(run, process.runtime.handle());
        *work.get_mut()? = Box::pin(async move {
            task.join_next().await.and_then(Result::ok).unwrap_or_else(|| {
                Box::new(|_| Err(PyRuntimeError::new_err("a task panicked; please report this")))
            })
        });
        *lock(&self.work) = Some(work);
        Ok(())
    }

    /// Stops the work, if any is left.
    fn cancel(&self) {
        drop(self.take());
    }
}

/// Blocks until calls have finished in the background, and gives their tickets.
#[pyfunction]
pub fn finished(py: Python<'_>) -> PyResult<Vec<u64>> {
    Ok(receive(py, &Process::current(py)?.finished))
}

/// Sends a ticket when it is dropped, so that a panic leaves nobody waiting.
struct Announcement(&'static Process, u64);

impl Drop for Announcement {
    fn drop(&mut self) {
        _ = self.0.announce.send(self.1);
    }
}

/// Polls on this thread. A timer of the runtime's would wake another thread for every call.
fn poll_for(time: Duration, work: &mut Work) -> Poll<Outcome> {
    struct Unpark(Thread);

    impl Wake for Unpark {
        fn wake(self: Arc<Self>) {
            self.0.unpark();
        }
    }

    let (start, waker) = (Instant::now(), Waker::from(Arc::new(Unpark(thread::current()))));
    loop {
        let polled = work.as_mut().poll(&mut Context::from_waker(&waker));
        match time.checked_sub(start.elapsed()) {
            Some(left) if polled.is_pending() => thread::park_timeout(left),
            _ => return polled,
        }
    }
}
