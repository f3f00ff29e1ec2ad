//! Selections: from the picks that Python has planned, or straight from a simple key.

use hyperslab::{Axis, Selection};
use pyo3::buffer::PyBuffer;
use pyo3::intern;
use pyo3::prelude::*;
use pyo3::sync::PyOnceLock;
use pyo3::types::{PyBytes, PyInt, PyList, PySlice, PyTuple, PyType};
use smallvec::SmallVec;

use crate::error::OrRaise;
use crate::memory::Values;

#[derive(FromPyObject)]
pub struct Picks<'py>(Bound<'py, PyAny>);

impl Picks<'_> {
    /// From a list with a `range` or indices for each axis; from such a list and a mask within it;
    /// or from an array with a row for each point.
    pub fn selection(&self) -> PyResult<Selection> {
        let py = self.0.py();
        if let Ok(axes) = self.0.cast::<PyList>() {
            return Ok(axes.iter().map(|each| axis(&each)).collect::<PyResult<Vec<_>>>()?.into());
        }
        if self.0.len()? == 2 {
            let (axes, Values(mask)): (Picks<'_>, _) = self.0.extract()?;
            let mask = mask.as_slice().and_then(|all| Selection::mask(mask.shape(), all));
            return Ok(axes.selection()?.then(mask.or_raise(py)?));
        }
        let Values(points) = self.0.extract()?;
        let rank = points.shape().last().map_or(1, |&rank| rank.max(1) as usize);
        Ok(Selection::points(points.as_slice::<i64>().or_raise(py)?.chunks_exact(rank)))
    }
}

/// Indices come as `bytes` that hold native 64-bit integers.
pub fn axis(picks: &Bound<'_, PyAny>) -> PyResult<Axis> {
    if let Ok(listed) = picks.cast::<PyBytes>() {
        let indices = listed.as_bytes().as_chunks().0.iter().copied().map(i64::from_ne_bytes);
        return Ok(Vec::from_iter(indices).into());
    }
    let (py, get) = (picks.py(), |name| picks.getattr(name)?.extract::<u64>());
    let range = get(intern!(py, "start"))?..get(intern!(py, "stop"))?;
    Ok(Axis::from(range).step(get(intern!(py, "step"))?))
}

/// What a key selects, if NumPy would give the values in their stored order.
pub struct Window {
    pub selection: Selection,
    pub shape: Vec<u64>,
}

impl Window {
    /// Takes ascending slices and `...`, with integers or with one list, all within `shape`. Any
    /// other key is left to Python, which also words the errors.
    pub fn parse(key: &Bound<'_, PyAny>, shape: &[u64]) -> Option<Window> {
        let mut entries: SmallVec<[_; 4]> = match key.cast::<PyTuple>() {
            Ok(tuple) => tuple.iter().map(Some).collect(),
            Err(_) => [Some(key.clone())].into_iter().collect(),
        };
        let ellipsis = entries.iter().flatten().position(|entry| entry.is(key.py().Ellipsis()));
        let gap = ellipsis.inspect(|&at| _ = entries.remove(at)).unwrap_or(entries.len());
        (0..shape.len().checked_sub(entries.len())?).for_each(|_| entries.insert(gap, None));

        let (mut axes, mut lengths, mut lists) = (Vec::with_capacity(shape.len()), Vec::new(), 0);
        for (entry, &len) in entries.iter().zip(shape) {
            let (axis, kept) = match entry {
                None => (Axis::from(0..len), Some(len)),
                Some(entry) if entry.is_instance_of::<PySlice>() => slice(entry.cast().ok()?, len)?,
                Some(entry) if is_integer(entry) => {
                    (position(entry.extract().ok()?, len)?.into(), None)
                }
                Some(entry) => {
                    let positions = list(entry, len)?;
                    lists += 1;
                    (Axis::from(&positions), Some(positions.len() as u64))
                }
            };
            axes.push(axis);
            lengths.extend(kept);
        }
        // With `...`, NumPy gives an array of rank 0 in place of a scalar.
        let is_plain = lists == 0 && (ellipsis.is_none() || !lengths.is_empty());
        (is_plain || (lists == 1 && lengths.len() == shape.len()))
            .then(|| Window { selection: axes.into(), shape: lengths })
    }

    /// The shape that they give together, if they go together.
    pub fn joint_shape(windows: &[Window], concatenate: bool) -> Vec<u64> {
        let rows = |it: &Window| it.shape.first().filter(|_| concatenate).copied().unwrap_or(1);
        let rest = windows.iter().take(1).flat_map(|it| it.shape.iter().skip(concatenate.into()));
        [windows.iter().map(rows).fold(0, u64::saturating_add)]
            .iter()
            .chain(rest)
            .copied()
            .collect()
    }
}

fn slice(slice: &Bound<'_, PySlice>, len: u64) -> Option<(Axis, Option<u64>)> {
    let found = slice.indices(len.try_into().ok()?).ok().filter(|found| found.step > 0)?;
    let range = found.start as u64..found.stop.max(found.start) as u64;
    Some((Axis::from(range).step(found.step as u64), Some(found.slicelength as u64)))
}

fn is_integer(entry: &Bound<'_, PyAny>) -> bool {
    static INTEGER: PyOnceLock<Py<PyType>> = PyOnceLock::new();
    let is_numpys = || entry.is_instance(INTEGER.import(entry.py(), "numpy", "integer")?);
    entry.is_exact_instance_of::<PyInt>() || is_numpys().unwrap_or(false)
}

fn position(index: i64, len: u64) -> Option<u64> {
    if index < 0 {
        len.checked_add_signed(index)
    } else {
        Some(index as u64).filter(|&at| at < len)
    }
}

fn list(entry: &Bound<'_, PyAny>, len: u64) -> Option<Vec<u64>> {
    if let Ok(list) = entry.cast::<PyList>() {
        let item =
            |item: Bound<'_, PyAny>| position(Some(item).filter(is_integer)?.extract().ok()?, len);
        return list.iter().map(item).collect();
    }
    // A format of one letter names no byte order.
    let is_native =
        |buffer: &PyBuffer<i64>| buffer.dimensions() == 1 && buffer.format().count_bytes() == 1;
    let buffer = PyBuffer::get(entry).ok().filter(is_native)?;
    buffer.to_vec(entry.py()).ok()?.into_iter().map(|index| position(index, len)).collect()
}
