//! The native half of the Python package. Indexing, conversion and pickling are done in Python.
#![expect(missing_debug_implementations, reason = "only Python sees the classes")]

mod buffered;
mod call;
mod dataset;
mod described;
mod engines;
mod error;
mod keys;
mod memory;
mod node;
mod numcodecs;
mod ops;
mod process;
mod source;
mod store;
mod strings;
mod warnings;

#[pyo3::pymodule(gil_used = true)]
mod _native {
    #[pymodule_export]
    use crate::buffered::Writer;
    #[pymodule_export]
    use crate::call::{Call, finished};
    #[pymodule_export]
    use crate::dataset::{Claim, Dataset, Pending, create_like, dataset};
    #[pymodule_export]
    use crate::described::{metadata_document, open_with_metadata, read_into};
    #[pymodule_export]
    use crate::memory::Memory;
    #[pymodule_export]
    use crate::node::{Node, create_array, create_group, open};
    #[pymodule_export]
    use crate::numcodecs::{close_codecs, forget_codec_calls, serve_codecs};
    #[pymodule_export]
    use crate::ops::{copy, diff, save, verify};
    #[pymodule_export]
    use crate::process::after_fork;
    #[pymodule_export]
    use crate::source::{engine_stats, redact};
    #[pymodule_export]
    use crate::store::{Reply, store_requests};

    #[pymodule_export]
    const VERSION: &str = env!("CARGO_PKG_VERSION");

    #[pymodule_init]
    fn init(_module: &pyo3::Bound<'_, pyo3::types::PyModule>) -> pyo3::PyResult<()> {
        hyperslab::set_interface(hyperslab::Interface::Python);
        crate::warnings::collect();
        Ok(())
    }
}
