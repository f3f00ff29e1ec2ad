//! Hands the codecs that hyperslab lacks to `_numcodecs.py`, on whichever thread has the chunk.

use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::SeqCst};
use std::time::Duration;

use hyperslab::{ByteOrder, Codec, CodecContext, CustomCodec, Error, ErrorKind, Result};
use pyo3::exceptions::{PyKeyboardInterrupt, PyMemoryError, PyNotImplementedError};
use pyo3::prelude::*;
use pyo3::types::PyBytes;
use serde_json::Value;

/// An interpreter that shuts down kills the threads that enter it, so it must wait for these calls
/// and admit no more. They are atomics, since a forked child could find a lock taken.
static CALLS: AtomicUsize = AtomicUsize::new(0);
static IS_CLOSED: AtomicBool = AtomicBool::new(false);

struct Call;

impl Call {
    fn begin() -> Option<Call> {
        CALLS.fetch_add(1, SeqCst);
        Some(Call).filter(|_| !IS_CLOSED.load(SeqCst))
    }
}

impl Drop for Call {
    fn drop(&mut self) {
        _ = CALLS.try_update(SeqCst, SeqCst, |calls| calls.checked_sub(1));
    }
}

struct Numcodecs {
    check: Py<PyAny>,
    decode: Py<PyAny>,
    encode: Py<PyAny>,
}

impl CustomCodec for Numcodecs {
    fn check(&self, configuration: &Value) -> Result<()> {
        let configuration = configuration.to_string();
        in_python(ErrorKind::Unsupported, |py| self.check.call1(py, (configuration,)).map(drop))
    }

    fn decode(&self, encoded: &[u8], context: &CodecContext) -> Result<Vec<u8>> {
        let arguments = (context.configuration().to_string(), encoded, context.max_decoded_len());
        in_python(ErrorKind::Corrupt, |py| to_vec(self.decode.bind(py).call1(arguments)?))
    }

    fn encode(&self, decoded: &[u8], context: &CodecContext) -> Result<Vec<u8>> {
        // A codec that stores values would give them back in another byte order.
        let data_type =
            context.data_type().filter(|_| context.byte_order() != Some(ByteOrder::Big));
        let items = data_type.map(ToString::to_string).zip(context.shape());
        let arguments = (context.configuration().to_string(), decoded, items);
        in_python(ErrorKind::InvalidInput, |py| to_vec(self.encode.bind(py).call1(arguments)?))
    }
}

fn to_vec(bytes: Bound<'_, PyAny>) -> PyResult<Vec<u8>> {
    Ok(bytes.cast::<PyBytes>()?.as_bytes().to_vec())
}

/// An exception becomes an error of this `kind`, unless it has one of its own.
fn in_python<T>(kind: ErrorKind, work: impl FnOnce(Python<'_>) -> PyResult<T>) -> Result<T> {
    let closed = || Error::new(ErrorKind::Io, "Python is shutting down, so its codecs cannot run");
    let _call = Call::begin().ok_or_else(closed)?;
    let to_error = |py: Python<'_>, error: PyErr| {
        if error.is_instance_of::<PyNotImplementedError>(py) {
            return Error::new(ErrorKind::Unsupported, error.value(py));
        }
        let is_memory = error.is_instance_of::<PyMemoryError>(py);
        let converted = Error::new(if is_memory { ErrorKind::TooLarge } else { kind }, &error);
        // A small chunk is decoded on the caller's thread, where Ctrl-C may strike the codec.
        if error.is_instance_of::<PyKeyboardInterrupt>(py) {
            _ = py.import("_thread").and_then(|thread| thread.call_method0("interrupt_main"));
        }
        converted
    };
    Python::try_attach(|py| work(py).map_err(|error| to_error(py, error))).ok_or_else(closed)?
}

#[pyfunction]
pub fn serve_codecs(check: Py<PyAny>, decode: Py<PyAny>, encode: Py<PyAny>) {
    Codec::register_fallback(Numcodecs { check, decode, encode });
}

/// Lets the calls that have begun end, and refuses all others.
#[pyfunction]
pub fn close_codecs(py: Python<'_>) -> PyResult<()> {
    IS_CLOSED.store(true, SeqCst);
    while CALLS.load(SeqCst) > 0 {
        py.detach(|| std::thread::sleep(Duration::from_millis(1)));
        py.check_signals()?;
    }
    Ok(())
}

/// Forgets the calls of the parent's threads, which do not exist in a forked child.
#[pyfunction]
pub fn forget_codec_calls() {
    CALLS.store(0, SeqCst);
}
