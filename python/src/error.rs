//! hyperslab's errors as built-in exceptions.

use hyperslab::{Error, ErrorKind};
use pyo3::exceptions::{
    PyConnectionError, PyFileExistsError, PyFileNotFoundError, PyIndexError, PyMemoryError,
    PyNotImplementedError, PyOSError, PyPermissionError, PyTypeError, PyValueError,
};
use pyo3::prelude::*;
use pyo3::types::PyRange;

pub trait OrRaise<T> {
    fn or_raise(self, py: Python<'_>) -> PyResult<T>;
}

impl<T> OrRaise<T> for hyperslab::Result<T> {
    fn or_raise(self, py: Python<'_>) -> PyResult<T> {
        self.or_else(|error| {
            let exception = exception(&error);
            if let Some(rows) = error.reserved_rows() {
                let rows = py.get_type::<PyRange>().call1((rows.start, rows.end))?;
                exception.value(py).setattr("reserved_rows", rows)?;
            }
            Err(exception)
        })
    }
}

fn exception(error: &Error) -> PyErr {
    let new = match error.kind() {
        ErrorKind::NotFound => PyFileNotFoundError::new_err,
        ErrorKind::AlreadyExists => PyFileExistsError::new_err,
        ErrorKind::InvalidSelection => PyIndexError::new_err,
        ErrorKind::InvalidInput => PyValueError::new_err,
        ErrorKind::TypeMismatch => PyTypeError::new_err,
        ErrorKind::TooLarge => PyMemoryError::new_err,
        ErrorKind::PermissionDenied | ErrorKind::ReadOnly => PyPermissionError::new_err,
        ErrorKind::Unsupported => PyNotImplementedError::new_err,
        ErrorKind::Unavailable => PyConnectionError::new_err,
        _ => PyOSError::new_err,
    };
    new(error.to_string())
}
