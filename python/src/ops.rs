//! Saves, copies, verifies and compares.

use std::collections::BTreeMap;

use hyperslab::{Attributes, Axis, Bundle, CopyBuilder, Query, Selection, ZarrFormat};
use pyo3::exceptions::PyValueError;
use pyo3::prelude::*;

use crate::call::Call;
use crate::dataset::Where;
use crate::engines::size;
use crate::error::OrRaise;
use crate::memory::Values;
use crate::node::Node;
use crate::source::Source;

#[pyfunction]
pub fn save(
    py: Python<'_>,
    dest: Source,
    arrays: Vec<(String, Values)>,
    attributes: &str,
    overwrite: bool,
) -> PyResult<Call> {
    let bundle: Bundle = arrays.into_iter().map(|(name, values)| (name, values.0)).collect();
    let bundle = bundle.attributes(attributes.parse::<Attributes>().or_raise(py)?);
    Ok(Call::new(bundle.overwrite(overwrite).save(dest.location(py)?)))
}

#[derive(FromPyObject)]
enum Lengths {
    ByName(BTreeMap<String, i64>),
    ByAxis(Vec<i64>),
}

#[derive(FromPyObject)]
#[pyo3(from_item_all)]
pub struct CopySettings {
    /// A selection as text, and the positions along named dimensions.
    positions: (String, Vec<(String, String)>),
    labels: Where,
    variables: Option<Vec<String>>,
    chunks: Option<Lengths>,
    shards: Option<Lengths>,
    no_shards: bool,
    zarr_format: Option<i64>,
    compressor: Option<String>,
    memory: Option<String>,
    part: Option<(u64, u64)>,
    resume: bool,
    overwrite: bool,
}

impl CopySettings {
    fn take_query(&mut self) -> hyperslab::Result<Option<Query>> {
        let ((text, named), labels) = (&self.positions, std::mem::take(&mut self.labels));
        if text.is_empty() && named.is_empty() && labels.is_empty() {
            return Ok(None);
        }
        let mut positions: Selection = text.parse()?;
        for (name, text) in named {
            positions = positions.along(name, text.parse::<Axis>()?);
        }
        Ok(Some(labels.into_query()?.with_positions(positions)))
    }

    fn apply(mut self, py: Python<'_>, copy: CopyBuilder) -> PyResult<CopyBuilder> {
        let mut copy = copy.resume(self.resume).overwrite(self.overwrite);
        if let Some(query) = self.take_query().or_raise(py)? {
            copy = copy.select(query);
        }
        if let Some(names) = self.variables {
            copy = copy.variables(names);
        }
        copy = match self.chunks {
            Some(Lengths::ByAxis(lengths)) => copy.chunks(lengths),
            Some(Lengths::ByName(lengths)) => copy.chunks_by_name(lengths),
            None => copy,
        };
        copy = match self.shards {
            Some(Lengths::ByAxis(lengths)) => copy.shards(lengths),
            Some(Lengths::ByName(lengths)) => copy.shards_by_name(lengths),
            None if self.no_shards => copy.no_shards(),
            None => copy,
        };
        copy = match self.zarr_format {
            Some(2) => copy.zarr_format(ZarrFormat::V2),
            Some(3) => copy.zarr_format(ZarrFormat::V3),
            Some(other) => {
                return Err(PyValueError::new_err(format!("`zarr_format` is 2 or 3, not {other}")));
            }
            None => copy,
        };
        if let Some(compressor) = self.compressor {
            copy = copy.compressor(compressor.parse().or_raise(py)?);
        }
        if let Some(memory) = self.memory {
            copy = copy.memory(size("memory", &memory)?);
        }
        if let Some((k, n)) = self.part {
            copy = copy.part(k, n);
        }
        Ok(copy)
    }
}

#[pyfunction]
pub fn copy(py: Python<'_>, source: &Node, dest: Source, settings: CopySettings) -> PyResult<Call> {
    let copy = settings.apply(py, hyperslab::copy(source.either()?, dest.location(py)?))?;
    Ok(Call::with_progress(|observe| copy.on_progress(observe).run()))
}

/// Gives the number of chunks, and each finding with whether it is only a warning.
#[pyfunction]
pub fn verify(node: &Node) -> PyResult<Call> {
    let verify = hyperslab::verify(node.either()?);
    Ok(Call::with_progress(|observe| async {
        let report = verify.on_progress(observe).run().await?;
        let findings = report.findings().iter().map(|it| (it.to_string(), it.is_warning()));
        Ok((report.chunks(), findings.collect::<Vec<_>>()))
    }))
}

/// Gives the path and the description of each difference.
#[pyfunction]
pub fn diff(a: &Node, b: &Node, tolerance: f64) -> PyResult<Call> {
    let diff = hyperslab::diff(a.either()?, b.either()?).tolerance(tolerance);
    Ok(Call::with_progress(|observe| async {
        let differences = diff.on_progress(observe).run().await?;
        Ok(Vec::from_iter(differences.iter().map(|it| (it.path().to_owned(), it.to_string()))))
    }))
}
