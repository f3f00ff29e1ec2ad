//! What Python opens, as a `Location`.

use std::ffi::OsString;

use bytes::Bytes;
use hyperslab::Location;
use pyo3::prelude::*;
use pyo3::pybacked::PyBackedBytes;

use crate::process::Process;
use crate::store::PythonStore;

/// A place and its options.
#[derive(FromPyObject)]
pub struct Source(Place, Vec<(String, String)>);

#[derive(FromPyObject)]
enum Place {
    Content(PyBackedBytes),
    /// A bridge to a store of Python's, and a path in it.
    InStore(Py<PyAny>, String),
    Text(OsString),
}

impl Source {
    pub fn location(self, py: Python<'_>) -> PyResult<Location> {
        let Source(place, mut options) = self;
        let engine = Process::current(py)?.engine_for(py, &mut options)?;
        let is_mapped = options.extract_if(.., |(name, _)| name == "mapped").last().is_some();
        let location = match place {
            // SAFETY: the option's documentation asks the user for this promise.
            #[allow(unsafe_code)]
            Place::Text(path) if is_mapped => unsafe { Location::mapped(path) },
            Place::Content(content) => Location::from_bytes(Bytes::from_owner(content)),
            Place::InStore(bridge, path) => {
                Location::in_store(PythonStore::connect(bridge.bind(py))?, path)
            }
            Place::Text(text) => Location::new(text),
        };
        let set = |all: Location, (name, value)| all.with_option(name, value);
        Ok(options.into_iter().fold(location.with_engine(engine), set))
    }
}

/// A path or URL without its secrets.
#[pyfunction]
pub fn redact(source: OsString) -> String {
    Location::new(source).to_string()
}

/// The counters of the engine that these options select.
#[pyfunction]
pub fn engine_stats(
    py: Python<'_>,
    mut options: Vec<(String, String)>,
) -> PyResult<[(&'static str, u64); 7]> {
    let stats = Process::current(py)?.engine_for(py, &mut options)?.stats();
    Ok([
        ("requests", stats.requests()),
        ("bytes_read", stats.bytes_read()),
        ("bytes_written", stats.bytes_written()),
        ("cache_hits", stats.cache_hits()),
        ("retries", stats.retries()),
        ("hedges", stats.hedges()),
        ("conflicts", stats.conflicts()),
    ])
}
