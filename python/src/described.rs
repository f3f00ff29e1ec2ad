//! Arrays whose metadata, and whose output, are zarr-python's.

use bytes::Bytes;
use hyperslab::{Array, ZarrFormat};
use pyo3::prelude::*;

use crate::call::Call;
use crate::keys::Picks;
use crate::memory::{self, Items};
use crate::node::Node;
use crate::source::Source;

#[pyfunction]
pub fn open_with_metadata(
    py: Python<'_>,
    source: Source,
    zarr_format: u8,
    document: String,
) -> PyResult<Call> {
    let location = source.location(py)?;
    let format = if zarr_format == 2 { ZarrFormat::V2 } else { ZarrFormat::V3 };
    let open = Array::open_with_metadata(location, format, Bytes::from(document));
    Ok(Call::new(async { open.await.map(Node::new) }))
}

#[pyfunction]
pub fn metadata_document(py: Python<'_>, array: &Node) -> PyResult<Option<String>> {
    let document = array.array(py)?.metadata_document();
    Ok(document.map(|document| String::from_utf8_lossy(&document).into_owned()))
}

/// Gives `None` if the values are in `out`, and otherwise the values.
#[pyfunction]
pub fn read_into(array: &Node, picks: Picks<'_>, out: &Bound<'_, PyAny>) -> PyResult<Call> {
    let (array, selection, lent) = (array.array(out.py())?, picks.selection()?, memory::lend(out)?);
    let address = memory::address(&lent);
    Ok(Call::new(async move {
        let slab = array.read_into(selection, lent).await?;
        Ok((memory::address(&slab) != address).then_some(Items(slab)))
    }))
}
