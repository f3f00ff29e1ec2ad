//! Arrays and groups. Whatever needs I/O returns a `Call`.

use hyperslab::{
    Array, Attribute, Attributes, Codec, DataType, Group, Order, Variable, ZarrFormat,
};
use pyo3::exceptions::{PyTypeError, PyValueError};
use pyo3::prelude::*;
use pyo3::types::PyTuple;

use crate::call::Call;
use crate::error::OrRaise;
use crate::keys::{Picks, Window};
use crate::memory::{self, Items, Values};
use crate::process::Uninherited;
use crate::source::Source;

/// An array's shape, chunks, shards and type.
type Facts = (Vec<u64>, Vec<u64>, Option<Vec<u64>>, String);

/// A handle on an array or a group.
#[pyclass(frozen, module = "hyperslab._native")]
pub struct Node(Uninherited<hyperslab::Node>);

impl Node {
    pub fn new(node: impl Into<hyperslab::Node>) -> Node {
        Node(Uninherited::new(node.into()))
    }

    pub fn either(&self) -> PyResult<hyperslab::Node> {
        self.0.get().cloned()
    }

    pub fn array(&self, py: Python<'_>) -> PyResult<Array> {
        self.either()?.into_array().or_raise(py)
    }

    pub fn group(&self, py: Python<'_>) -> PyResult<Group> {
        self.either()?.into_group().or_raise(py)
    }
}

/// Calls a method that arrays and groups both have.
macro_rules! on_either {
    ($node:expr, $handle:ident => $work:expr) => {
        match $node.either()? {
            hyperslab::Node::Array($handle) => Ok(Call::new(async move { $work.await })),
            hyperslab::Node::Group($handle) => Ok(Call::new(async move { $work.await })),
            _ => Err(PyTypeError::new_err("this is neither an array nor a group")),
        }
    };
}

#[pymethods]
impl Node {
    fn is_inherited(&self) -> bool {
        self.0.is_inherited()
    }

    /// `None` for a group.
    fn facts(&self) -> PyResult<Option<Facts>> {
        let hyperslab::Node::Array(array) = self.0.get()? else { return Ok(None) };
        Ok(Some((array.shape(), array.chunks(), array.shards(), spelling(&array.data_type()))))
    }

    fn zarr_format(&self) -> PyResult<Option<u8>> {
        Ok(self.0.get()?.zarr_format().map(|format| if format == ZarrFormat::V2 { 2 } else { 3 }))
    }

    fn wrapped_path(&self, py: Python<'_>) -> PyResult<Option<String>> {
        Ok(self.group(py)?.wrapped_path().map(str::to_owned))
    }

    fn file_version(&self) -> PyResult<Option<String>> {
        Ok(self.0.get()?.file_version().map(|version| version.as_str().to_owned()))
    }

    fn fill_value(&self, py: Python<'_>) -> PyResult<Option<Items>> {
        Ok(self.array(py)?.fill_value().map(Items))
    }

    fn dimension_names(&self, py: Python<'_>) -> PyResult<Option<Vec<String>>> {
        Ok(self.array(py)?.dimension_names())
    }

    /// As numcodecs' configurations in JSON.
    fn codecs(&self, py: Python<'_>) -> PyResult<Vec<String>> {
        Ok(self.array(py)?.codecs().iter().map(|codec| codec.to_json().to_string()).collect())
    }

    /// `None` for any other permutation of the axes.
    fn order(&self, py: Python<'_>) -> PyResult<Option<char>> {
        Ok(match self.array(py)?.order() {
            Order::C => Some('C'),
            Order::F => Some('F'),
            _ => None,
        })
    }

    /// As JSON in Python's dialect, which has NaN.
    fn attributes(&self) -> PyResult<String> {
        Ok(self.0.get()?.attributes().to_string())
    }

    fn update_attributes(&self, py: Python<'_>, json: &str) -> PyResult<Call> {
        let changes: Attributes = json.parse().or_raise(py)?;
        on_either!(self, node => node.update_attributes(changes))
    }

    fn remove_attribute(&self, name: String) -> PyResult<Call> {
        on_either!(self, node => node.remove_attributes([&name]))
    }

    fn refresh(&self) -> PyResult<Call> {
        on_either!(self, node => node.refresh())
    }

    /// Gives the items with their type, which a refresh may have changed.
    fn read(&self, py: Python<'_>, picks: Picks<'_>) -> PyResult<Call> {
        let (array, selection) = (self.array(py)?, picks.selection()?);
        Ok(Call::new(async move {
            let slab = array.read(selection).await?;
            Ok((spelling(slab.data_type()), Items(slab)))
        }))
    }

    /// Reads at once, on this thread, if the key is a window and that is quick. Gives the type, the
    /// shape and the items.
    fn try_read<'py>(
        &self,
        key: &Bound<'py, PyAny>,
        shape: Vec<u64>,
    ) -> PyResult<Option<(String, Bound<'py, PyTuple>, Items)>> {
        let (py, Ok(hyperslab::Node::Array(array))) = (key.py(), self.0.get()) else {
            return Ok(None);
        };
        let Some(window) = Window::parse(key, &shape) else { return Ok(None) };
        let slab = py.detach(|| array.try_read_blocking(window.selection)).or_raise(py)?;
        let Some(slab) = slab.filter(|slab| slab.shape() == window.shape) else { return Ok(None) };
        Ok(Some((spelling(slab.data_type()), PyTuple::new(py, slab.shape())?, Items(slab))))
    }

    /// `None` unless every key is a window. The call gives the type, the shape, and the items unless
    /// they are in `out`, which is the bytes of an array and its shape.
    fn read_many(
        &self,
        py: Python<'_>,
        keys: Vec<Bound<'_, PyAny>>,
        shape: Vec<u64>,
        concatenate: bool,
        out: Option<(Bound<'_, PyAny>, Vec<u64>)>,
    ) -> PyResult<Option<Call>> {
        let windows: Option<Vec<_>> = keys.iter().map(|key| Window::parse(key, &shape)).collect();
        let Some(windows) = windows else { return Ok(None) };
        let out = out.filter(|(_, shape)| *shape == Window::joint_shape(&windows, concatenate));
        let lent = out.map(|(bytes, _)| memory::lend(&bytes)).transpose()?;
        let address = lent.as_ref().map(memory::address);
        let mut read = self.array(py)?.read_many(windows.into_iter().map(|it| it.selection));
        read = if concatenate { read.concatenate() } else { read };
        read = lent.into_iter().fold(read, hyperslab::ReadMany::reusing);
        Ok(Some(Call::new(async move {
            let slab = read.await?;
            let (spelling, shape) = (spelling(slab.data_type()), slab.shape().to_vec());
            Ok((spelling, shape, (Some(memory::address(&slab)) != address).then_some(Items(slab))))
        })))
    }

    fn write(&self, py: Python<'_>, picks: Picks<'_>, values: Values) -> PyResult<Call> {
        let (array, selection) = (self.array(py)?, picks.selection()?);
        Ok(Call::new(async move { array.write(selection, values.0).await }))
    }

    fn append(&self, py: Python<'_>, axis: usize, values: Values) -> PyResult<Call> {
        let array = self.array(py)?;
        Ok(Call::new(async move {
            array.append(axis, values.0).await.map(|rows| (rows.start, rows.end))
        }))
    }

    fn resize(&self, py: Python<'_>, shape: Vec<i64>) -> PyResult<Call> {
        let array = self.array(py)?;
        Ok(Call::new(async move { array.resize(shape).await }))
    }

    fn grow_to(&self, py: Python<'_>, shape: Vec<i64>) -> PyResult<Call> {
        let array = self.array(py)?;
        Ok(Call::new(async move { array.grow_to(shape).await }))
    }

    fn reserve(&self, py: Python<'_>, axis: usize, count: i64) -> PyResult<Call> {
        let array = self.array(py)?;
        Ok(Call::new(
            async move { array.reserve(axis, count).await.map(|rows| (rows.start, rows.end)) },
        ))
    }

    /// Gives the count, the missing, the mean, and the extremes with their type.
    fn statistics(&self, py: Python<'_>, picks: Picks<'_>) -> PyResult<Call> {
        let (variable, selection) = (Variable::from(&self.array(py)?), picks.selection()?);
        Ok(Call::new(async move {
            let found = variable.statistics(selection).await?;
            let extremes = found.extremes().map(|it| (spelling(it.data_type()), Items(it.clone())));
            Ok((found.count(), found.missing(), found.mean(), extremes))
        }))
    }

    fn grow_dimension(&self, py: Python<'_>, dimension: String, len: i64) -> PyResult<Call> {
        let group = self.group(py)?;
        Ok(Call::new(async move { group.grow_to(&dimension, len).await }))
    }

    fn delete(&self, py: Python<'_>, path: String) -> PyResult<Call> {
        let group = self.group(py)?;
        Ok(Call::new(async move { group.delete(&path).await }))
    }

    fn child(&self, py: Python<'_>, path: String) -> PyResult<Call> {
        let group = self.group(py)?;
        Ok(Call::new(async move { group.node(&path).await.map(Node::new) }))
    }

    fn child_names(&self, py: Python<'_>) -> PyResult<Call> {
        let group = self.group(py)?;
        Ok(Call::new(async move { group.child_names().await }))
    }

    /// By their paths from this group. With `deep`, all its descendants.
    #[pyo3(signature = (deep = false))]
    fn children(&self, py: Python<'_>, deep: bool) -> PyResult<Call> {
        let group = self.group(py)?;
        Ok(Call::new(async move {
            let start = if group.path().is_empty() { 0 } else { group.path().len() + 1 };
            let named = |node: hyperslab::Node| {
                (node.path().get(start..).unwrap_or_default().to_owned(), Node::new(node))
            };
            let nodes = if deep { group.descendants().await? } else { group.children().await? };
            Ok(nodes.into_iter().map(named).collect::<Vec<_>>())
        }))
    }

    fn consolidate(&self, py: Python<'_>) -> PyResult<Call> {
        let group = self.group(py)?;
        Ok(Call::new(async move { group.consolidate().await }))
    }
}

/// NumPy's descr, or the name of a type that NumPy lacks.
pub fn spelling(data_type: &DataType) -> String {
    data_type.descr().unwrap_or_else(|_| data_type.to_string())
}

/// Where a node is to be created.
#[derive(FromPyObject)]
pub enum Target<'py> {
    At(Source),
    In(Bound<'py, Node>, String),
}

#[derive(FromPyObject)]
#[pyo3(from_item_all)]
pub struct NewArray<'py> {
    shape: Vec<i64>,
    data_type: String,
    chunks: Option<Vec<i64>>,
    shards: Option<Vec<i64>>,
    compressor: Option<String>,
    /// As numcodecs' configurations in JSON.
    filters: Option<Vec<String>>,
    is_fortran: Option<bool>,
    separator: Option<char>,
    /// Values, `None` for no fill value, or `...` for the default.
    fill_value: Bound<'py, PyAny>,
    dimension_names: Option<Vec<String>>,
    attributes: String,
    overwrite: bool,
}

#[pyfunction]
pub fn open(py: Python<'_>, source: Source) -> PyResult<Call> {
    let location = source.location(py)?;
    Ok(Call::new(async { hyperslab::open(location).await.map(Node::new) }))
}

#[pyfunction]
pub fn create_array(
    py: Python<'_>,
    target: Target<'_>,
    new: NewArray<'_>,
    exist_ok: bool,
) -> PyResult<Call> {
    if exist_ok && new.overwrite {
        return Err(PyValueError::new_err("give `overwrite` or `exist_ok`, not both"));
    }
    let mut builder = Array::builder(new.shape, new.data_type.parse::<DataType>().or_raise(py)?)
        .attributes(new.attributes.parse::<Attributes>().or_raise(py)?)
        .overwrite(new.overwrite);
    if let Some(chunks) = new.chunks {
        builder = builder.chunks(chunks);
    }
    if let Some(shards) = new.shards {
        builder = builder.shards(shards);
    }
    if let Some(compressor) = new.compressor {
        builder = builder.compressor(compressor.parse().or_raise(py)?);
    }
    if let Some(filters) = new.filters {
        let parse = |text: &String| Codec::from_json(&text.parse::<Attribute>()?.to_json());
        builder =
            builder.filters(filters.iter().map(parse).collect::<Result<Vec<_>, _>>().or_raise(py)?);
    }
    if let Some(is_fortran) = new.is_fortran {
        builder = builder.order(if is_fortran { Order::F } else { Order::C });
    }
    if let Some(separator) = new.separator {
        builder = builder.separator(separator);
    }
    if let Some(names) = new.dimension_names {
        builder = builder.dimension_names(names);
    }
    if new.fill_value.is_none() {
        builder = builder.no_fill_value();
    } else if !new.fill_value.is(py.Ellipsis()) {
        builder = builder.fill_value(new.fill_value.extract::<Values>()?.0);
    }
    Ok(match target {
        Target::At(source) => {
            let location = source.location(py)?;
            Call::new(async move {
                match exist_ok {
                    true => builder.open_or_create(location).await.map(Node::new),
                    false => builder.create(location).await.map(Node::new),
                }
            })
        }
        Target::In(parent, path) => {
            let parent = parent.get().group(py)?;
            Call::new(async move {
                match exist_ok {
                    true => builder.open_or_create_in(&parent, &path).await.map(Node::new),
                    false => builder.create_in(&parent, &path).await.map(Node::new),
                }
            })
        }
    })
}

#[pyfunction]
pub fn create_group(py: Python<'_>, target: Target<'_>, exist_ok: bool) -> PyResult<Call> {
    Ok(match target {
        Target::At(source) => {
            let location = source.location(py)?;
            Call::new(async move {
                match exist_ok {
                    true => Group::open_or_create(location).await.map(Node::new),
                    false => Group::create(location).await.map(Node::new),
                }
            })
        }
        Target::In(parent, path) => {
            let parent = parent.get().group(py)?;
            Call::new(async move {
                match exist_ok {
                    true => parent.open_or_create_group(&path).await.map(Node::new),
                    false => parent.create_group(&path).await.map(Node::new),
                }
            })
        }
    })
}
