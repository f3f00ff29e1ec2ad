//! The rows that a caller gives to a dataset, checked against its arrays.

use std::collections::BTreeMap;

use futures::{FutureExt, StreamExt, TryStreamExt, stream};

use super::dimension::{Dimension, GrowingArray};
use super::labels::{self, StoredLabels};
use super::values::{self, Checked, Values};
use crate::dataset::handle::Dataset;
use crate::dataset::variable::Variable;
use crate::error::{Error, Result};
use crate::slab::Slab;

/// How many variables are packed or written at once.
const AT_ONCE: usize = 8;

/// Labels along one dimension, with the values of several variables at them.
///
/// Both are in physical units, and are packed as the dataset stores them. Numbers may be of any type,
/// with NaN for a missing one. Dates are `datetime64`, or text such as `2024-03-01T06`.
#[derive(Clone, Debug)]
#[must_use]
pub struct Rows {
    pub(super) dimension: String,
    labels: Result<Values>,
    variables: BTreeMap<String, Values>,
    /// The coordinates of their other dimensions, if they are known.
    grid: Vec<Variable>,
    /// The arrays of their source that lack the dimension.
    fixed: Vec<String>,
    pub(super) ascending: bool,
}

/// Rows that fit a dataset.
pub(super) struct CheckedRows {
    pub labels: StoredLabels,
    pub variables: BTreeMap<String, Checked>,
}

impl Rows {
    /// Rows with these values of the dimension's coordinate, and no variables yet.
    pub fn new(dimension: &str, labels: impl Into<Slab>) -> Rows {
        let labels: Slab = labels.into();
        let labels = if labels.shape().is_empty() { labels.reshape([1]) } else { Ok(labels) };
        Rows::labelled(dimension, labels.map(Values::Given))
    }

    /// All rows of another dataset, which are read in bounded memory when they are used.
    ///
    /// Its `units`, other than those of times, and its coordinates over the other dimensions must
    /// equal those of the dataset that takes the rows.
    /// Its other arrays without this dimension are left out.
    pub fn of(source: &Dataset, dimension: &str) -> Rows {
        let source = source.snapshot();
        let coordinate =
            source.variable(dimension).and_then(|own| match own.labels_a_dimension() {
                true => Ok(Values::Of(own.clone())),
                false => {
                    Err(Error::invalid("it is not over the dimension of its name").at(own.url()))
                }
            });
        let mut rows = Rows::labelled(dimension, coordinate);
        for (name, member) in source.members.iter().filter(|(name, _)| *name != dimension) {
            if member.dimension_names().iter().any(|own| own == dimension) {
                rows.variables.insert(name.clone(), Values::Of(member.clone()));
            } else {
                rows.fixed.push(name.clone());
            }
        }
        rows.grid = source.members_where(true);
        rows.grid.retain(|own| {
            !own.shape().is_empty() && rows.fixed.iter().any(|name| name == own.name())
        });
        rows
    }

    /// Gives a variable its values. They have its shape, with one row for each label.
    pub fn variable(mut self, name: &str, values: Slab) -> Self {
        self.variables.insert(name.to_owned(), Values::Given(values));
        self
    }

    /// Demands that the labels ascend, also from the last that is stored or claimed, so that an
    /// append which comes late fails. Without it, rows lie in the order of their claims.
    pub fn ascending(self, ascending: bool) -> Self {
        Self { ascending, ..self }
    }

    fn labelled(dimension: &str, labels: Result<Values>) -> Rows {
        let (variables, grid, fixed) = Default::default();
        Rows { dimension: dimension.to_owned(), labels, variables, grid, fixed, ascending: false }
    }

    /// Refuses whatever can be refused, and changes nothing.
    pub(super) async fn check(&self, dimension: &Dimension) -> Result<CheckedRows> {
        let coordinate = &dimension.arrays[dimension.coordinate].variable;
        if let Some(name) = self.fixed.iter().find(|name| dimension.find(name).is_some()) {
            let problem = format!("the rows have it, but not over {:?}", self.dimension);
            let error = Error::invalid(problem).advise("give it that dimension first");
            return Err(error.at(dimension.variable(name)?.variable.url()));
        }
        if let Ok(Values::Of(source)) = &self.labels {
            values::check_units(source, coordinate).map_err(|error| error.at(coordinate.url()))?;
        }
        let packed = self.labels.clone()?.pack_all(coordinate).await?;
        let count = packed.len() as u64;
        values::check_shape(packed.shape(), &[count])
            .map_err(|error| error.at(coordinate.url()))?;
        let labels =
            StoredLabels::new(coordinate, &packed).map_err(|error| error.at(coordinate.url()))?;
        let grid = self.grid.iter().map(|given| check_coordinate(dimension, given).boxed());
        at_once(grid.collect()).await?;
        let mut checks = Vec::new();
        for (name, values) in &self.variables {
            let array = dimension.variable(name)?;
            let check = async move {
                Ok((name.clone(), values.check(&array.variable, &array.shape(count)).await?))
            };
            checks.push(check.boxed());
        }
        Ok(CheckedRows { labels, variables: at_once(checks).await?.into_iter().collect() })
    }
}

/// Values on another grid would lie at the wrong places, with nothing to show it.
async fn check_coordinate(dimension: &Dimension, given: &Variable) -> Result<()> {
    let Some(own) = dimension.dataset.members.get(given.name()) else { return Ok(()) };
    let read = |variable: &Variable| Values::Of(variable.clone());
    let (given_values, own_values) = (read(given), read(own));
    let (packed, stored) = tokio::try_join!(given_values.pack_all(own), own_values.pack_all(own))?;
    if labels::split(&packed) == labels::split(&stored) {
        return Ok(());
    }
    let problem = format!("the rows have other values of this coordinate, in {}", given.url());
    Err(Error::invalid(problem).advise("bring them to the same grid first").at(own.url()))
}

/// Writes each array's values to these rows, which may lie beyond its shape.
pub(super) async fn write(arrays: Vec<(&GrowingArray, &Checked)>, rows: &[u64]) -> Result<()> {
    let end = rows.iter().max().map_or(0, |last| last + 1);
    let mut writes = Vec::new();
    for (array, values) in arrays {
        let shape = array.shape(rows.len() as u64);
        let region = values::in_rows(values::whole(&shape), (array.axis, shape.len()), rows);
        writes.push(values.write(&array.variable, array.reaching(end), region).boxed());
    }
    at_once(writes).await.map(drop)
}

async fn at_once<T>(work: Vec<impl Future<Output = Result<T>>>) -> Result<Vec<T>> {
    stream::iter(work).buffer_unordered(AT_ONCE).try_collect().await
}
