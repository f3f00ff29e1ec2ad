//! The options that configure an engine, and the engines that they have made.

use std::collections::BTreeMap;
use std::sync::Mutex;
use std::time::Duration;

use bytesize::ByteSize;
use hyperslab::Engine;
use pyo3::exceptions::PyValueError;
use pyo3::prelude::*;

use crate::error::OrRaise;

const NAMES: [&str; 6] =
    ["cache", "cache_seconds", "max_read", "max_requests", "memory", "threads"];
const CACHE_AGE: Duration = Duration::from_secs(30);
/// Each has threads of its own. One that is forgotten lasts as long as its handles.
const MAX_KEPT: usize = 8;

/// The engine's options among those of a location.
#[derive(PartialEq)]
pub struct EngineOptions(BTreeMap<String, String>);

impl EngineOptions {
    /// Removes them from `options`. `None` if there are none.
    pub fn take(options: &mut Vec<(String, String)>) -> Option<EngineOptions> {
        let own: BTreeMap<_, _> = options.extract_if(.., |it| NAMES.contains(&&*it.0)).collect();
        (!own.is_empty()).then_some(EngineOptions(own))
    }

    fn build(&self, py: Python<'_>) -> PyResult<Engine> {
        let size = |name| self.0.get(name).map(|text| size(name, text)).transpose();
        let count = |name| self.parse(name, "a whole number", |text| text.parse().ok());
        let age = self.parse("cache_seconds", "a number of seconds", |text| {
            let seconds = text.parse::<f64>().ok().filter(|seconds| *seconds >= 0.0)?;
            Some(Duration::try_from_secs_f64(seconds).unwrap_or(Duration::MAX))
        })?;
        let mut engine = Engine::builder();
        match (size("cache")?, age) {
            (Some(bytes @ 1..), _) => engine = engine.cache(bytes, age.unwrap_or(CACHE_AGE)),
            (None, Some(_)) => {
                return Err(PyValueError::new_err("`cache_seconds` needs the option `cache`"));
            }
            _ => {}
        }
        if let Some(bytes) = size("memory")? {
            engine = engine.memory(bytes);
        }
        if let Some(bytes) = size("max_read")? {
            engine = engine.max_read(bytes);
        }
        if let Some(threads) = count("threads")? {
            engine = engine.threads(threads);
        }
        if let Some(requests) = count("max_requests")? {
            engine = engine.max_requests(requests);
        }
        engine.build().or_raise(py)
    }

    fn parse<T>(
        &self,
        name: &str,
        wanted: &str,
        parse: impl Fn(&str) -> Option<T>,
    ) -> PyResult<Option<T>> {
        self.0.get(name).map(|text| parse(text).ok_or_else(|| bad(name, wanted, text))).transpose()
    }
}

/// A number of bytes, with or without a unit.
pub fn size(name: &str, text: &str) -> PyResult<u64> {
    let text_with_unit = if text.parse::<f64>().is_ok() { &format!("{text}B") } else { text };
    let size = text_with_unit.parse::<ByteSize>().map(|size| size.as_u64());
    size.map_err(|_| bad(name, "a number of bytes, or a size such as \"256MiB\"", text))
}

fn bad(name: &str, wanted: &str, text: &str) -> PyErr {
    PyValueError::new_err(format!("`{name}` takes {wanted}, not {text:?}"))
}

/// Locations with the same options share an engine, and so its cache and its limits.
#[derive(Default)]
pub struct Engines(Mutex<Vec<(EngineOptions, Engine)>>);

impl Engines {
    pub fn find_or_build(&self, py: Python<'_>, options: EngineOptions) -> PyResult<Engine> {
        let mut kept = self.0.lock().unwrap_or_else(std::sync::PoisonError::into_inner);
        let engine = match kept.iter().position(|(own, _)| *own == options) {
            Some(at) => kept.remove(at).1,
            None => options.build(py)?,
        };
        kept.insert(0, (options, engine.clone()));
        kept.truncate(MAX_KEPT);
        Ok(engine)
    }
}
