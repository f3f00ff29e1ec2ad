//! A store whose requests Python answers. They wait in a queue, since no thread of ours may take the GIL.

use std::fmt;
use std::sync::{Arc, Mutex, mpsc};

use bytes::Bytes;
use futures::{TryStreamExt, stream};
use hyperslab::store::{
    BoxFuture, BoxStream, ByteRange, Capabilities, Entry, Get, List, Object, Put, Store, Upload,
};
use hyperslab::{Error, ErrorKind};
use pyo3::IntoPyObjectExt;
use pyo3::exceptions::{PyConnectionError, PyPermissionError, PyTimeoutError};
use pyo3::prelude::*;
use pyo3::pybacked::PyBackedBytes;
use tokio::sync::oneshot;

use crate::process::{Process, Request, Uninherited, lock, receive};

/// Calls the coroutines of a `Bridge`, which `_stores.py` describes.
pub struct PythonStore {
    bridge: Arc<Py<PyAny>>,
    name: String,
    capabilities: Capabilities,
    queue: mpsc::Sender<Request>,
}

impl PythonStore {
    pub fn connect(bridge: &Bound<'_, PyAny>) -> PyResult<PythonStore> {
        let (name, write, list) = bridge.call_method0("connect")?.extract()?;
        let mut capabilities = Capabilities::default();
        (capabilities.write, capabilities.list) = (write, list);
        let queue = Process::current(bridge.py())?.submit.clone();
        Ok(PythonStore { bridge: Arc::new(bridge.clone().unbind()), name, capabilities, queue })
    }

    async fn ask<A, T>(&self, method: &'static str, arguments: A) -> hyperslab::Result<T>
    where
        A: for<'py> IntoPyObject<'py> + Send + 'static,
        T: for<'py> FromPyObjectOwned<'py> + Send + 'static,
    {
        let (bridge, (sender, receiver)) = (self.bridge.clone(), oneshot::channel());
        let deliver = |answer: hyperslab::Result<Bound<'_, PyAny>>| {
            let wrong = || Error::new(ErrorKind::Io, "the store gave an answer of the wrong type");
            _ = sender.send(answer.and_then(|answer| answer.extract::<T>().ok().ok_or_else(wrong)));
        };
        let reply = Reply(Mutex::new(Some(Uninherited::new(Box::new(deliver)))));
        _ = self.queue.send(Box::new(move |py| {
            (bridge.clone_ref(py), method, arguments, reply).into_py_any(py)
        }));
        let lost = || Err(Error::new(ErrorKind::Io, "the store's event loop dropped the request"));
        receiver.await.unwrap_or_else(|_| lost())
    }
}

impl Store for PythonStore {
    fn get<'a>(&'a self, key: &'a str, request: Get) -> BoxFuture<'a, Option<Object>> {
        Box::pin(async move {
            // As the ends of a slice.
            let ends = match &request.range {
                ByteRange::Bounded(range) => Some((i128::from(range.start), Some(range.end))),
                ByteRange::Suffix(len) => Some((-i128::from(*len), None)),
                _ => None,
            };
            let found: Option<(PyBackedBytes, Option<u64>)> =
                self.ask("get", (key.to_owned(), ends)).await?;
            Ok(found.map(|(content, size)| {
                let mut object = Object::from_bytes(Bytes::from_owner(content));
                if let Some(size) = size {
                    (object.range, object.size) = (Some(request.range.within(size)), Some(size));
                }
                object
            }))
        })
    }

    fn put<'a>(&'a self, key: &'a str, request: Put) -> BoxFuture<'a, ()> {
        let arguments = (key.to_owned(), Vec::from(request.content));
        Box::pin(async { self.ask::<_, Py<PyAny>>("put", arguments).await.map(drop) })
    }

    fn upload<'a>(&'a self, key: &'a str, request: Upload<'a>) -> BoxFuture<'a, ()> {
        Box::pin(async move {
            let pieces: Vec<Bytes> = request.body.try_collect().await?;
            self.put(key, Put::new(pieces.concat())).await
        })
    }

    fn delete<'a>(&'a self, key: &'a str) -> BoxFuture<'a, ()> {
        Box::pin(async { self.ask::<_, Py<PyAny>>("delete", (key.to_owned(),)).await.map(drop) })
    }

    fn list<'a>(&'a self, folder: &'a str, request: List) -> BoxStream<'a, Entry> {
        let page = move |listing: Py<PyAny>| async move {
            let (entries, listing): (Vec<(String, Option<u64>)>, _) =
                self.ask("next_page", (listing,)).await?;
            let entry = |(key, size)| match size {
                Some(size) => Ok(Entry::object(key, size)),
                None => Ok(Entry::folder(key)),
            };
            let is_over = entries.is_empty();
            Ok::<_, Error>(
                (!is_over).then(|| (stream::iter(entries.into_iter().map(entry)), listing)),
            )
        };
        let listing = self.ask("start_listing", (folder.to_owned(), request.recursive));
        let pages = stream::once(listing).map_ok(move |all| stream::try_unfold(all, page));
        Box::pin(pages.try_flatten().try_flatten())
    }

    fn capabilities(&self) -> Capabilities {
        self.capabilities
    }

    fn describe(&self, key: &str) -> String {
        format!("{}/{key}", self.name)
    }
}

impl fmt::Debug for PythonStore {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.name)
    }
}

type Deliver = Box<dyn FnOnce(hyperslab::Result<Bound<'_, PyAny>>) + Send>;

/// Takes the outcome of one request. If it is dropped unused, the request fails.
#[pyclass(frozen, module = "hyperslab._native")]
pub struct Reply(Mutex<Option<Uninherited<Deliver>>>);

impl Reply {
    fn deliver(&self, outcome: hyperslab::Result<Bound<'_, PyAny>>) {
        let deliver = lock(&self.0).take().and_then(Uninherited::into_inner);
        if let Some(deliver) = deliver {
            deliver(outcome);
        }
    }
}

#[pymethods]
impl Reply {
    fn succeed(&self, answer: Bound<'_, PyAny>) {
        self.deliver(Ok(answer));
    }

    fn fail(&self, exception: &Bound<'_, PyAny>, message: &str) {
        let kind = if exception.is_instance_of::<PyPermissionError>() {
            ErrorKind::PermissionDenied
        } else if exception.is_instance_of::<PyConnectionError>()
            || exception.is_instance_of::<PyTimeoutError>()
        {
            ErrorKind::Unavailable
        } else {
            ErrorKind::Io
        };
        self.deliver(Err(Error::new(kind, message)));
    }
}

/// Blocks until stores have requests, and gives for each the bridge, the method, its arguments and
/// the `Reply`.
#[pyfunction]
pub fn store_requests(py: Python<'_>) -> PyResult<Vec<Py<PyAny>>> {
    let requests = receive(py, &Process::current(py)?.requests);
    requests.into_iter().map(|request| request(py)).collect()
}
