//! Datasets: selection by label, packing, and appends.

use bytes::Bytes;
use hyperslab::store::{MemoryStore, Put, Store};
use hyperslab::{Appended, Axis, Calendar, Group, Labels, Location, Query, Rows, Slab, Variable};
use pyo3::prelude::*;

use crate::call::Call;
use crate::error::OrRaise;
use crate::keys::{self, Picks};
use crate::memory::{Items, Values};
use crate::node::{self, Node};
use crate::process::{Process, Uninherited};
use crate::source::Source;

/// The type, the shape and the items of a slab, and its calendar if they are dates.
type Decoded = (String, Vec<u64>, Items, Option<String>);

fn decoded(slab: Slab, calendar: Option<Calendar>) -> Decoded {
    let (spelling, shape) = (node::spelling(slab.data_type()), slab.shape().to_vec());
    (spelling, shape, Items(slab), calendar.map(|calendar| calendar.to_string()))
}

/// A name, whether it is a coordinate, its dimensions, and its calendar.
type Member = (String, bool, Vec<String>, Option<String>);

/// The first row, the end, whether they are visible, and whether they were there already.
fn outcome(appended: Appended) -> (u64, u64, bool, bool) {
    let rows = appended.rows();
    (rows.start, rows.end, appended.is_visible(), appended.was_already_there())
}

/// A dimension, its labels, and the variables' values.
#[derive(FromPyObject)]
pub struct GivenRows(String, Values, Vec<(String, Values)>);

impl From<GivenRows> for Rows {
    fn from(GivenRows(dimension, labels, variables): GivenRows) -> Rows {
        let rows = Rows::new(&dimension, labels.0);
        variables.into_iter().fold(rows, |rows, (name, values)| rows.variable(&name, values.0))
    }
}

/// A selection by label: as text, and for each of some dimensions.
#[derive(Default, FromPyObject)]
pub struct Where(String, Vec<(String, GivenLabels)>);

impl Where {
    pub fn is_empty(&self) -> bool {
        self.0.is_empty() && self.1.is_empty()
    }

    pub fn into_query(self) -> hyperslab::Result<Query> {
        let parsed: Query = self.0.parse()?;
        Ok(self.1.into_iter().fold(parsed, |query, (name, labels)| query.at(name, labels)))
    }
}

/// Labels come as text, which their coordinate interprets. A range is a tuple.
#[derive(FromPyObject)]
enum GivenLabels {
    One(String),
    Range(Option<String>, Option<String>),
    List(Vec<String>),
}

impl From<GivenLabels> for Labels {
    fn from(labels: GivenLabels) -> Labels {
        match labels {
            GivenLabels::One(label) => label.into(),
            GivenLabels::Range(Some(first), Some(last)) => (first..=last).into(),
            GivenLabels::Range(Some(first), None) => (first..).into(),
            GivenLabels::Range(None, last) => (..=last.unwrap_or_default()).into(),
            GivenLabels::List(labels) => labels.into(),
        }
    }
}

#[pyclass(frozen, module = "hyperslab._native")]
pub struct Dataset(Uninherited<hyperslab::Dataset>);

#[pyfunction]
pub fn dataset(py: Python<'_>, group: &Node) -> PyResult<Call> {
    let group = group.group(py)?;
    Ok(Call::new(async move {
        hyperslab::Dataset::from_group(&group).await.map(|it| Dataset(Uninherited::new(it)))
    }))
}

#[pymethods]
impl Dataset {
    fn is_inherited(&self) -> bool {
        self.0.is_inherited()
    }

    fn dimensions(&self) -> PyResult<Vec<(String, u64)>> {
        Ok(self.0.get()?.dimensions())
    }

    fn members(&self) -> PyResult<Vec<Member>> {
        let describe = |is_coordinate: bool| {
            move |it: Variable| {
                let calendar = it.calendar().map(|calendar| calendar.to_string());
                (it.name().to_owned(), is_coordinate, it.dimension_names().to_vec(), calendar)
            }
        };
        let dataset = self.0.get()?;
        let coordinates = dataset.coordinates().into_iter().map(describe(true));
        Ok(coordinates.chain(dataset.variables().into_iter().map(describe(false))).collect())
    }

    /// Gives the values, the names of their dimensions, and the labels of each.
    fn read(
        &self,
        py: Python<'_>,
        name: String,
        labels: Where,
        positions: Vec<(String, Bound<'_, PyAny>)>,
    ) -> PyResult<Call> {
        let mut query = labels.into_query().or_raise(py)?;
        for (name, picks) in positions {
            let one = picks.extract::<i64>().map(Axis::from);
            query = query.along(name, one.or_else(|_| keys::axis(&picks))?);
        }
        let dataset = self.0.get()?.clone();
        Ok(Call::new(async move {
            let read = dataset.read(&name, query).await?;
            let coordinates = read.coordinates().iter();
            let coordinates = Vec::from_iter(
                coordinates
                    .map(|it| (it.name().to_owned(), decoded(it.values().clone(), it.calendar()))),
            );
            let (names, calendar) = (read.dimension_names().to_vec(), read.calendar());
            Ok((decoded(read.into_values(), calendar), names, coordinates))
        }))
    }

    fn encode(&self, py: Python<'_>, name: &str, values: Values) -> PyResult<Call> {
        let variable = self.0.get()?.variable(name).or_raise(py)?;
        Ok(Call::new(async move { variable.encode(values.0).await.map(|it| decoded(it, None)) }))
    }

    fn update(&self, rows: GivenRows) -> PyResult<Call> {
        let dataset = self.0.get()?.clone();
        Ok(Call::new(async move { dataset.update(rows.into()).await }))
    }

    fn claim(&self, rows: GivenRows, later: Vec<String>, ascending: bool) -> PyResult<Call> {
        let (dataset, rows) = (self.0.get()?.clone(), Rows::from(rows).ascending(ascending));
        Ok(Call::new(async move {
            dataset.claim(rows, later).await.map(|claim| Claim(Uninherited::new(claim)))
        }))
    }

    fn pending_appends(&self) -> PyResult<Call> {
        let dataset = self.0.get()?.clone();
        Ok(Call::new(async move {
            Ok(Vec::from_iter(dataset.pending_appends().await?.into_iter().map(Pending)))
        }))
    }

    fn abandon(&self, pending: &Pending) -> PyResult<Call> {
        let (dataset, pending) = (self.0.get()?.clone(), pending.0.clone());
        Ok(Call::new(async move { dataset.abandon(&pending).await }))
    }
}

#[pyclass(frozen, module = "hyperslab._native")]
pub struct Claim(Uninherited<hyperslab::Claim>);

#[pymethods]
impl Claim {
    fn is_inherited(&self) -> bool {
        self.0.is_inherited()
    }

    fn is_complete(&self) -> PyResult<bool> {
        Ok(self.0.get()?.is_complete())
    }

    fn write(&self, name: String, picks: Picks<'_>, values: Values) -> PyResult<Call> {
        let (claim, selection) = (self.0.get()?.clone(), picks.selection()?);
        Ok(Call::new(async move { claim.write(&name, selection, values.0).await }))
    }

    fn commit(&self) -> PyResult<Call> {
        let claim = self.0.get()?.clone();
        Ok(Call::new(async { claim.commit().await.map(outcome) }))
    }
}

#[pyclass(frozen, module = "hyperslab._native")]
pub struct Pending(hyperslab::PendingAppend);

#[pymethods]
impl Pending {
    /// Its dimension, rows, labels and variables, and whether it is complete.
    fn facts(&self) -> (String, (u64, u64), Decoded, Vec<String>, bool) {
        let (pending, rows) = (&self.0, self.0.rows());
        let (labels, variables) = (decoded(pending.labels().clone(), None), pending.variables());
        let dimension = pending.dimension().to_owned();
        (dimension, (rows.start, rows.end), labels, variables.to_vec(), pending.is_complete())
    }
}

/// Copies the small Zarr store that `objects` are, or with a dimension opens or creates one like it
/// to append to.
#[pyfunction]
pub fn create_like(
    py: Python<'_>,
    objects: Vec<(String, Vec<u8>)>,
    dest: Source,
    overwrite: bool,
    dimension: Option<String>,
    keep_units: Vec<String>,
) -> PyResult<Call> {
    let (dest, engine) = (dest.location(py)?, Process::current(py)?.engine.clone());
    Ok(Call::new(async move {
        let store = MemoryStore::new();
        for (key, content) in objects {
            store.put(&key, Put::new(Bytes::from(content))).await?;
        }
        let template = Group::open(Location::in_store(store, "").with_engine(engine)).await?;
        let copy = hyperslab::copy(template, dest).overwrite(overwrite);
        match dimension {
            Some(dimension) => {
                copy.keep_units(keep_units).for_appending(&dimension).await.map(drop)
            }
            None => copy.run().await,
        }
    }))
}
