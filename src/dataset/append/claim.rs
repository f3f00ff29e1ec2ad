//! An append from its claim to its commit, and what became of it.

use std::fmt;
use std::ops::Range;
use std::sync::Arc;

use super::dimension::{Dimension, GrowingArray};
use super::labels;
use super::protocol::{self, Grant, Request};
use super::rows::{self, CheckedRows, Rows};
use super::values::{self, Checked};
use crate::catalog::StoredLabel;
use crate::engine::on_own_task;
use crate::error::{Error, Result};
use crate::handles::Group;
use crate::remedy;
use crate::selection::Selection;
use crate::slab::Slab;

/// What became of an append.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Appended {
    rows: Range<u64>,
    is_visible: bool,
    was_already_there: bool,
}

impl Appended {
    /// The rows that its labels have. If they were there already, and not side by side, this is the
    /// smallest range that holds them.
    pub fn rows(&self) -> Range<u64> {
        self.rows.clone()
    }

    /// Whether readers see the rows. If not, they are stored, and appear as soon as every append
    /// before them is committed or abandoned.
    pub fn is_visible(&self) -> bool {
        self.is_visible
    }

    /// Whether an earlier append of these labels was complete, so that nothing was stored.
    pub fn was_already_there(&self) -> bool {
        self.was_already_there
    }
}

/// Rows that belong to an append, and that no reader sees until it is committed. See
/// [`Dataset::claim`](crate::Dataset::claim).
///
/// Clones are the same claim. Dropping it leaves the append pending, which holds back later rows.
#[derive(Clone)]
#[must_use]
pub struct Claim(Arc<State>);

struct State {
    dimension: Dimension,
    request: Request,
    grant: Grant,
    /// The claimed rows one by one.
    rows: Vec<u64>,
}

impl Claim {
    /// Claims rows, and writes the values that they have. `later` names the other variables that get
    /// values.
    pub(super) async fn new(group: &Group, rows: Rows, later: Vec<String>) -> Result<Claim> {
        let dimension = Dimension::open(group, &rows.dimension).await?;
        let CheckedRows { labels, variables: given } = rows.check(&dimension).await?;
        let mut variables: Vec<String> = given.keys().cloned().chain(later).collect();
        variables.sort_unstable();
        variables.dedup();
        variables.iter().try_for_each(|name| dimension.variable(name).map(drop))?;
        left_out(&dimension, &variables)?;

        let request = Request { labels, variables, ascending: rows.ascending };
        let grant = protocol::claim(&dimension, &request).await?;
        let rows = if grant.complete_in.is_some() { 0..0 } else { grant.rows.clone() };
        let claim = Claim(Arc::new(State { dimension, request, grant, rows: rows.collect() }));
        if !claim.is_complete() {
            let State { dimension, rows, .. } = &*claim.0;
            let each = dimension.variables().filter_map(|it| Some((it, given.get(&it.name)?)));
            rows::write(each.collect(), rows).await.map_err(|error| claim.pending(error))?;
        }
        Ok(claim)
    }

    /// Its rows in the dataset.
    pub fn rows(&self) -> Range<u64> {
        self.0.grant.rows.clone()
    }

    /// Whether an earlier append of these labels was complete. Then [`write`](Claim::write) stores
    /// nothing, and the caller need not compute the values.
    pub fn is_complete(&self) -> bool {
        self.0.grant.complete_in.is_some()
    }

    /// Packs values in physical units, and writes them to a part of one variable's rows. Along the
    /// dimension, the selection counts from the claim's first row.
    ///
    /// # Errors
    ///
    /// [`InvalidInput`](crate::ErrorKind::InvalidInput) for a variable that the claim did not name or
    /// a value that does not fit, and otherwise as for [`Array::write`](crate::Array::write).
    pub async fn write(
        &self,
        variable: &str,
        selection: impl Into<Selection>,
        values: Slab,
    ) -> Result<()> {
        let (this, name, selection) = (self.clone(), variable.to_owned(), selection.into());
        on_own_task(async move {
            let State { dimension, request, grant, rows } = &*this.0;
            let array = dimension.find(&name).filter(|_| request.variables.contains(&name));
            let array = array.ok_or_else(|| {
                let problem = format!("the claim is for {:?}, not {name:?}", request.variables);
                Error::invalid(problem).at(&dimension.dataset.url)
            })?;
            let write = async {
                let shape = array.shape(request.labels.stored.len() as u64);
                let region = selection.resolve(&shape, Some(array.variable.dimension_names()))?;
                values::check_shape(values.shape(), &region.shape())?;
                if this.is_complete() {
                    return Ok(());
                }
                let packed = values::pack(&array.variable, values).await?;
                let region = values::in_rows(region, (array.axis, shape.len()), rows);
                array.reaching(grant.rows.end).write(&region, packed).await
            };
            write.await.map_err(|error| error.at(array.variable.url()))
        })
        .await
    }

    /// Writes the labels, and missing values for the variables that the claim did not name, and makes
    /// the rows visible.
    ///
    /// Every value of the variables that it named must have been written, by this process or by
    /// others. That is not checked, and one that was not reads as the fill value.
    ///
    /// # Errors
    ///
    /// As for [`Dataset::append`](crate::Dataset::append).
    pub async fn commit(self) -> Result<Appended> {
        on_own_task(async move { self.finish().await.map_err(|error| self.pending(error)) }).await
    }

    async fn finish(&self) -> Result<Appended> {
        let State { dimension, request, grant, rows } = &*self.0;
        let ledger = match &grant.complete_in {
            Some(ledger) => Some(ledger.clone()),
            None => {
                let rest = left_out(dimension, &request.variables)?;
                write_labels_and(dimension, &request.labels.stored, rest, rows).await?;
                protocol::commit(dimension, &request.labels, &grant.rows).await?
            }
        };
        let ledger = ledger.unwrap_or_default();
        protocol::publish(dimension, &ledger).await?;
        let is_visible = ledger.complete_end().is_none_or(|end| end >= grant.rows.end);
        Ok(Appended { rows: self.rows(), is_visible, was_already_there: self.is_complete() })
    }

    /// Says what a failure of the store leaves behind.
    fn pending(&self, error: Error) -> Error {
        use crate::error::ErrorKind::{AlreadyExists, Conflict};
        let error = error.at(&self.0.dimension.dataset.url);
        if matches!(error.kind(), AlreadyExists | Conflict) {
            return error;
        }
        let rows = self.rows();
        error.advise(format_args!(
            "the append to rows {rows:?} is pending: run it again, or {}",
            remedy::ABANDON
        ))
    }
}

/// The missing value of each variable that is not among `given`.
fn left_out<'a>(
    dimension: &'a Dimension,
    given: &[String],
) -> Result<Vec<(&'a GrowingArray, Checked)>> {
    let missing = |array: &'a GrowingArray| {
        let none = || {
            let problem = "this variable cannot be left out, since it has no missing value";
            let advice = "give it values, or set its attribute `missing_value`";
            Error::invalid(problem).advise(advice).at(array.variable.url())
        };
        Ok((array, Checked::missing(&array.variable)?.ok_or_else(none)?))
    };
    dimension.variables().filter(|array| !given.contains(&array.name)).map(missing).collect()
}

/// Writes the coordinate and these other arrays.
pub(super) async fn write_labels_and<'a>(
    dimension: &'a Dimension,
    labels: &[StoredLabel],
    mut arrays: Vec<(&'a GrowingArray, Checked)>,
    rows: &[u64],
) -> Result<()> {
    let coordinate = &dimension.arrays[dimension.coordinate];
    arrays.push((coordinate, Checked::Packed(labels::join(&coordinate.variable, labels)?)));
    rows::write(arrays.iter().map(|(array, values)| (*array, values)).collect(), rows).await
}

impl fmt::Debug for Claim {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Claim")
            .field("url", &self.0.dimension.dataset.url)
            .field("rows", &self.rows())
            .field("variables", &self.0.request.variables)
            .finish_non_exhaustive()
    }
}
