//! The buffered writer.

use std::sync::{Arc, Mutex};

use hyperslab::BufferedWriter;
use pyo3::exceptions::PyValueError;
use pyo3::prelude::*;

use crate::call::Call;
use crate::keys::Picks;
use crate::memory::Values;
use crate::node::Node;
use crate::process::{Uninherited, lock};
use crate::{engines, warnings};

type Shared = Arc<tokio::sync::Mutex<BufferedWriter>>;

/// `None` once it is closed.
#[pyclass(frozen, module = "hyperslab._native")]
pub struct Writer(Mutex<Option<Uninherited<Shared>>>);

impl Writer {
    fn shared(&self) -> PyResult<Shared> {
        match &*lock(&self.0) {
            Some(open) if !open.is_inherited() => open.get().cloned(),
            _ => Err(PyValueError::new_err(
                "this writer is closed, or belongs to the parent process; call `buffered()` again",
            )),
        }
    }
}

#[pymethods]
impl Writer {
    #[new]
    fn new(py: Python<'_>, array: &Node, memory: Option<String>) -> PyResult<Writer> {
        let memory = memory.map(|text| engines::size("memory", &text)).transpose()?;
        let writer = memory.into_iter().fold(array.array(py)?.buffered(), BufferedWriter::memory);
        Ok(Writer(Mutex::new(Some(Uninherited::new(Arc::new(writer.into()))))))
    }

    fn write(&self, picks: Picks<'_>, values: Values) -> PyResult<Call> {
        let (writer, selection) = (self.shared()?, picks.selection()?);
        Ok(Call::new(async move { writer.lock().await.write(selection, values.0).await }))
    }

    fn append(&self, axis: usize, values: Values) -> PyResult<Call> {
        let writer = self.shared()?;
        Ok(Call::new(async move { writer.lock().await.append(axis, values.0).await }))
    }

    fn flush(&self) -> PyResult<Call> {
        let writer = self.shared()?;
        Ok(Call::new(async move { writer.lock().await.flush().await }))
    }

    /// Warns if that loses values.
    fn close(&self, py: Python<'_>) -> PyResult<()> {
        drop(lock(&self.0).take());
        warnings::raise_pending(py)
    }
}
