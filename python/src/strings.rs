//! Packs text into NumPy's `StringDType` through its C API, with no Python object for each item.
#![allow(unsafe_code)]

use std::ffi::{c_int, c_uint, c_void};
use std::mem::transmute;

use hyperslab::Slab;
use pyo3::exceptions::{PyImportError, PyMemoryError};
use pyo3::ffi::PyObject;
use pyo3::prelude::*;
use pyo3::sync::PyOnceLock;
use pyo3::types::PyCapsule;

/// `NPY_ABI_VERSION` of every NumPy 2, which fixes the places in its table of functions.
const ABI_VERSION: c_uint = 0x0200_0000;

type Version = unsafe extern "C" fn() -> c_uint;
type Pack = unsafe extern "C" fn(*mut c_void, *mut u8, *const u8, usize) -> c_int;
type Acquire = unsafe extern "C" fn(*mut PyObject) -> *mut c_void;
type Release = unsafe extern "C" fn(*mut c_void);

/// `NpyString_pack`, `NpyString_acquire_allocator` and `NpyString_release_allocator`.
fn functions(py: Python<'_>) -> PyResult<(Pack, Acquire, Release)> {
    static FOUND: PyOnceLock<(Pack, Acquire, Release)> = PyOnceLock::new();
    let find = || {
        let capsule = py.import("numpy._core._multiarray_umath")?.getattr("_ARRAY_API")?;
        let table = capsule.cast::<PyCapsule>()?.pointer_checked(None)?.cast::<*const c_void>();
        // SAFETY: the table is static. Every NumPy starts it with its version, and NumPy 2 has
        // functions of these types at these places.
        unsafe {
            let entry = |place: usize| table.add(place).read();
            if transmute::<*const c_void, Version>(entry(0))() != ABI_VERSION {
                return Err(PyImportError::new_err("reading text needs NumPy 2"));
            }
            Ok((
                transmute::<*const c_void, Pack>(entry(314)),
                transmute::<*const c_void, Acquire>(entry(316)),
                transmute::<*const c_void, Release>(entry(318)),
            ))
        }
    };
    FOUND.get_or_try_init(py, find).copied()
}

/// A flat array of the items of a slab of `String`.
pub fn to_numpy<'py>(py: Python<'py>, slab: &Slab) -> PyResult<Bound<'py, PyAny>> {
    let (pack, acquire, release) = functions(py)?;
    let array = py.import("numpy")?.call_method1("empty", (slab.len(), "T"))?;
    let (dtype, size) = (array.getattr("dtype")?, array.getattr("itemsize")?.extract::<usize>()?);
    let start: usize = array.getattr("ctypes")?.getattr("data")?.extract()?;
    let mut rest = slab.as_bytes();
    let items = std::iter::from_fn(|| {
        let (len, after) = rest.split_first_chunk()?;
        let item;
        (item, rest) = after.split_at_checked(u32::from_le_bytes(*len) as usize)?;
        Some(item)
    });
    // SAFETY: the array is new, with `len` empty strings of `size` bytes from `start`, which belong
    // to its own dtype's allocator. A slab's text is UTF-8, and NumPy copies it.
    let is_packed = unsafe {
        let (allocator, start) = (acquire(dtype.as_ptr()), start as *mut u8);
        let is_packed = (0..slab.len()).zip(items).all(|(at, item)| {
            pack(allocator, start.add(at * size), item.as_ptr(), item.len()) >= 0
        });
        release(allocator);
        is_packed
    };
    if is_packed { Ok(array) } else { Err(PyMemoryError::new_err("NumPy cannot hold the text")) }
}
