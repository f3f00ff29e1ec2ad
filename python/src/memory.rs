//! Passes values between slabs and Python without a copy.
#![allow(unsafe_code)]

use std::ffi::c_int;
use std::sync::{Arc, Mutex};

use bytes::Bytes;
use hyperslab::{ByteOrder, DataType, Slab, SlabBytes};
use pyo3::buffer::PyBuffer;
use pyo3::exceptions::PyValueError;
use pyo3::ffi;
use pyo3::prelude::*;
use pyo3::pybacked::{PyBackedBytes, PyBackedStr};
use pyo3::types::{PyBytes, PyList};

use crate::error::OrRaise;
use crate::process::lock;
use crate::strings;

/// The bytes of a slab, as a writable buffer.
#[pyclass(module = "hyperslab._native")]
pub struct Memory(SlabBytes);

#[pymethods]
impl Memory {
    unsafe fn __getbuffer__(
        this: Bound<'_, Self>,
        view: *mut ffi::Py_buffer,
        flags: c_int,
    ) -> PyResult<()> {
        let bytes: *mut [u8] = &raw mut *this.try_borrow_mut()?.0;
        // SAFETY: Python passes a valid view. It takes a reference to `this`, whose bytes stay in
        // place until it is dropped, and which Rust never reads again.
        let status = unsafe {
            let len = bytes.len().cast_signed();
            ffi::PyBuffer_FillInfo(view, this.as_ptr(), bytes.cast(), len, 0, flags)
        };
        if status == 0 { Ok(()) } else { Err(PyErr::fetch(this.py())) }
    }
}

/// Becomes a flat NumPy array of text, a list of `bytes` that vary in length, or else a `Memory`.
pub struct Items(pub Slab);

impl<'py> IntoPyObject<'py> for Items {
    type Target = PyAny;
    type Output = Bound<'py, PyAny>;
    type Error = PyErr;

    fn into_pyobject(self, py: Python<'py>) -> PyResult<Self::Output> {
        let slab = self.0;
        Ok(match slab.data_type() {
            DataType::String => strings::to_numpy(py, &slab)?,
            DataType::Bytes => {
                let items = slab.byte_strings().or_raise(py)?;
                PyList::new(py, items.iter().map(|item| PyBytes::new(py, item)))?.into_any()
            }
            _ => Bound::new(py, Memory(slab.into_bytes_mut().or_raise(py)?))?.into_any(),
        })
    }
}

/// A slab, from its type, its shape and its items.
pub struct Values(pub Slab);

impl<'py> FromPyObject<'_, 'py> for Values {
    type Error = PyErr;

    fn extract(values: Borrowed<'_, 'py, PyAny>) -> PyResult<Values> {
        let (spelling, shape, items): (String, Vec<u64>, Bound<'py, PyAny>) = values.extract()?;
        slab(spelling.parse().or_raise(values.py())?, shape, &items).map(Values)
    }
}

/// A slab of a list of variable-length items, or one that borrows a buffer of bytes.
fn slab(data_type: DataType, shape: Vec<u64>, items: &Bound<'_, PyAny>) -> PyResult<Slab> {
    match data_type {
        DataType::String => Slab::from_strings(shape, items.extract::<Vec<PyBackedStr>>()?),
        DataType::Bytes => Slab::from_byte_strings(shape, items.extract::<Vec<PyBackedBytes>>()?),
        _ => Slab::from_bytes(data_type, shape, ByteOrder::Little, borrow(items)?),
    }
    .or_raise(items.py())
}

/// Every buffer that a slab may still refer to. A worker can outlast a cancelled call, and it must
/// not be the one to release a buffer, since that takes the GIL. Locked only under the GIL.
static LOANS: Mutex<Vec<Arc<PyBuffer<u8>>>> = Mutex::new(Vec::new());

struct Loan(Arc<PyBuffer<u8>>);

impl AsRef<[u8]> for Loan {
    fn as_ref(&self) -> &[u8] {
        // SAFETY: `borrow` found the buffer contiguous and not empty, and its exporter keeps it in
        // place until it is released. As with any call that frees the GIL, the caller must leave
        // the values alone meanwhile.
        unsafe { std::slice::from_raw_parts(self.0.buf_ptr().cast(), self.0.len_bytes()) }
    }
}

fn borrow(items: &Bound<'_, PyAny>) -> PyResult<Bytes> {
    let buffer = Arc::new(PyBuffer::<u8>::get(items)?);
    if !buffer.is_c_contiguous() {
        return Err(PyValueError::new_err("the buffer is not contiguous"));
    }
    if buffer.len_bytes() == 0 {
        return Ok(Bytes::new());
    }
    lock(&LOANS).push(buffer.clone());
    Ok(Bytes::from_owner(Loan(buffer)))
}

/// A writable buffer, which [`lend`] has checked.
struct WritableLoan(Arc<PyBuffer<u8>>);

impl AsMut<[u8]> for WritableLoan {
    fn as_mut(&mut self) -> &mut [u8] {
        // SAFETY: as for a `Loan`, and the buffer is writable.
        unsafe { std::slice::from_raw_parts_mut(self.0.buf_ptr().cast(), self.0.len_bytes()) }
    }
}

/// A slab that a read may fill in the place of new memory.
pub fn lend(bytes: &Bound<'_, PyAny>) -> PyResult<Slab> {
    let buffer = Arc::new(PyBuffer::<u8>::get(bytes)?);
    if buffer.readonly() || !buffer.is_c_contiguous() || buffer.len_bytes() == 0 {
        return Err(PyValueError::new_err("the buffer is read-only, not contiguous or empty"));
    }
    lock(&LOANS).push(buffer.clone());
    Ok(Slab::from_owner(WritableLoan(buffer)))
}

/// Tells whether a read has filled the memory that it was lent.
pub fn address(slab: &Slab) -> usize {
    slab.as_bytes().as_ptr().addr()
}

/// Releases the buffers that no slab refers to any more.
pub fn return_loans(_: Python<'_>) {
    // Releasing can run Python code, so it waits until the lock is free.
    let unused: Vec<_> = lock(&LOANS).extract_if(.., |loan| Arc::strong_count(loan) == 1).collect();
    drop(unused);
}
