//! The native half of the Python package. Indexing, conversion and pickling are done in Python.
#![expect(missing_debug_implementations, reason = "only Python sees the classes")]

mod call;
mod dataset;
mod described;
mod error;
mod memory;
mod node;
mod process;

#[pyo3::pymodule(gil_used = true)]
mod _native {
    #[pymodule_export]
    use crate::call::{Call, finished};
    #[pymodule_export]
    use crate::dataset::{Claim, Dataset, Pending, create_like, dataset};
    #[pymodule_export]
    use crate::described::{metadata_document, open_with_metadata, read_into};
    #[pymodule_export]
    use crate::memory::Memory;
    #[pymodule_export]
    use crate::node::{Node, create_array, create_group, open, redact};
    #[pymodule_export]
    use crate::process::after_fork;
}
