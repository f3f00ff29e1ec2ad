//! Passes the engine's warnings on as Python's. The threads that find them cannot raise them.

use std::ffi::CString;
use std::sync::Mutex;
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};

use pyo3::exceptions::PyRuntimeWarning;
use pyo3::prelude::*;

use crate::process::lock;

static PENDING: Mutex<Vec<String>> = Mutex::new(Vec::new());
/// Spares every call the lock, which a forked child could find held.
static IS_PENDING: AtomicBool = AtomicBool::new(false);

pub fn collect() {
    hyperslab::on_warning(|message| {
        lock(&PENDING).push(message.to_owned());
        IS_PENDING.store(true, SeqCst);
    });
}

pub fn raise_pending(py: Python<'_>) -> PyResult<()> {
    if !IS_PENDING.swap(false, SeqCst) {
        return Ok(());
    }
    let (category, pending) = (py.get_type::<PyRuntimeWarning>(), lock(&PENDING).split_off(0));
    let level = callers_level(py).unwrap_or(1);
    let warn = |message| PyErr::warn(py, &category, &CString::new(message)?, level);
    pending.into_iter().try_for_each(warn)
}

/// How far up the stack the first frame outside this package is.
fn callers_level(py: Python<'_>) -> PyResult<i32> {
    let (mut frame, mut level) = (py.import("sys")?.call_method0("_getframe")?, 1);
    while frame.getattr("f_globals")?.call_method1("get", ("__package__",))?.eq("hyperslab")? {
        (frame, level) = (frame.getattr("f_back")?, level + 1);
    }
    Ok(level)
}
