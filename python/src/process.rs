//! What a process has one of, and a forked child must not inherit.

use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::sync::{Mutex, MutexGuard, PoisonError, mpsc};

use hyperslab::Engine;
use pyo3::exceptions::PyRuntimeError;
use pyo3::prelude::*;
use tokio::runtime::{Builder, Runtime};

use crate::engines::{EngineOptions, Engines};
use crate::error::OrRaise;

/// Locked only under the GIL, which a thread that forks holds, so no child finds it locked.
static CURRENT: Mutex<Option<&'static Process>> = Mutex::new(None);
static FORKS: AtomicU64 = AtomicU64::new(0);

/// What a store asks of Python, which has yet to become a Python object.
pub type Request = Box<dyn FnOnce(Python<'_>) -> PyResult<Py<PyAny>> + Send>;

/// Its threads enter the interpreter only to run codecs, which end before it shuts down.
pub struct Process {
    pub runtime: Runtime,
    pub engine: Engine,
    engines: Engines,
    /// The tickets of calls that have finished in the background.
    pub announce: mpsc::Sender<u64>,
    pub finished: Mutex<mpsc::Receiver<u64>>,
    pub submit: mpsc::Sender<Request>,
    pub requests: Mutex<mpsc::Receiver<Request>>,
}

impl Process {
    pub fn current(py: Python<'_>) -> PyResult<&'static Process> {
        if let Some(process) = *lock(&CURRENT) {
            return Ok(process);
        }
        let ((announce, finished), (submit, requests)) = (mpsc::channel(), mpsc::channel());
        let process = Process {
            runtime: Builder::new_multi_thread()
                .enable_all()
                .thread_name("hyperslab-io")
                .build()?,
            engine: Engine::builder().build().or_raise(py)?,
            engines: Engines::default(),
            announce,
            finished: Mutex::new(finished),
            submit,
            requests: Mutex::new(requests),
        };
        Ok(lock(&CURRENT).insert(Box::leak(Box::new(process))))
    }

    /// The engine that a location's options ask for. Those that it takes are removed.
    pub fn engine_for(
        &self,
        py: Python<'_>,
        options: &mut Vec<(String, String)>,
    ) -> PyResult<Engine> {
        match EngineOptions::take(options) {
            Some(own) => self.engines.find_or_build(py, own),
            None => Ok(self.engine.clone()),
        }
    }
}

/// Disowns the parent's runtime and engine, whose threads do not exist in the child.
#[pyfunction]
pub fn after_fork() {
    *lock(&CURRENT) = None;
    FORKS.fetch_add(1, Relaxed);
}

pub fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

/// Blocks without the GIL until there are messages, and gives them all.
pub fn receive<T: Send>(py: Python<'_>, queue: &Mutex<mpsc::Receiver<T>>) -> Vec<T> {
    py.detach(|| {
        let queue = lock(queue);
        queue.recv().into_iter().chain(queue.try_iter()).collect()
    })
}

/// A value that a forked child neither uses nor drops: either could wait for a lock that one of
/// the parent's threads held.
pub struct Uninherited<T> {
    value: Option<T>,
    forks: u64,
}

impl<T> Uninherited<T> {
    pub fn new(value: T) -> Self {
        Uninherited { value: Some(value), forks: FORKS.load(Relaxed) }
    }

    pub fn is_inherited(&self) -> bool {
        self.forks != FORKS.load(Relaxed)
    }

    pub fn get(&self) -> PyResult<&T> {
        self.value.as_ref().filter(|_| !self.is_inherited()).ok_or_else(forked)
    }

    pub fn into_inner(mut self) -> Option<T> {
        if self.is_inherited() { None } else { self.value.take() }
    }

    pub fn get_mut(&mut self) -> PyResult<&mut T> {
        let is_inherited = self.is_inherited();
        self.value.as_mut().filter(|_| !is_inherited).ok_or_else(forked)
    }
}

impl<T> Drop for Uninherited<T> {
    fn drop(&mut self) {
        if self.is_inherited() {
            std::mem::forget(self.value.take());
        }
    }
}

fn forked() -> PyErr {
    PyRuntimeError::new_err("this call began before a fork; make it again")
}
