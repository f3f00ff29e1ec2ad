//! The methods of a dataset that append and write.

use super::claim::{Appended, Claim};
use super::dimension::Dimension;
use super::pending::PendingAppend;
use super::rows::{self, CheckedRows, Rows};
use super::values;
use crate::dataset::handle::Dataset;
use crate::dataset::variable::Variable;
use crate::engine::on_own_task;
use crate::error::{Error, Result};
use crate::handles::{Group, Node};
use crate::selection;
use crate::slab::Slab;

impl Dataset {
    /// Appends rows to every array on their dimension. Readers see them whole or not at all.
    ///
    /// Many workers may append at once. The labels are the append's identity, so after any failure,
    /// a killed process included, it is safe to repeat. A variable that the rows leave out gets its
    /// missing value. This handle shows the rows after a [`refresh`](Dataset::refresh).
    ///
    /// ```
    /// # #[tokio::main] async fn main() -> hyperslab::Result<()> {
    /// # use hyperslab::{Array, DataType, Dataset, Location, Rows, Slab, store::MemoryStore};
    /// # let place = Location::in_store(MemoryStore::new(), "");
    /// let over_time = |data_type| Array::builder([0], data_type).dimension_names(["time"]);
    /// let dataset = Dataset::builder("time")
    ///     .variable("time", over_time(DataType::Int64).attributes([("units", "hours since 2024-01-01")]))
    ///     .variable("t2m", over_time(DataType::Int16).attributes([("scale_factor", 0.01)]))
    ///     .open_or_create(place)
    ///     .await?;
    ///
    /// let run = Rows::new("time", Slab::from_strings([2], ["2024-03-01T00", "2024-03-01T06"])?)
    ///     .variable("t2m", Slab::from_vec([2], vec![271.35, 274.8])?);
    /// assert_eq!(dataset.append(run.clone()).await?.rows(), 0..2);
    /// assert!(dataset.append(run).await?.was_already_there());
    /// # Ok(()) }
    /// ```
    ///
    /// # Errors
    ///
    /// - [`InvalidInput`](crate::ErrorKind::InvalidInput) for a value that does not fit, a variable
    ///   that is left out but has no missing value, or labels that do not
    ///   [ascend](Rows::ascending). Then nothing has been changed.
    /// - [`AlreadyExists`](crate::ErrorKind::AlreadyExists) if only some of the labels are there, or
    ///   if their append was abandoned.
    /// - [`Conflict`](crate::ErrorKind::Conflict) if they are pending with other variables, or if the
    ///   arrays were changed in another way during appends.
    pub async fn append(&self, rows: Rows) -> Result<Appended> {
        self.claim(rows, [""; 0]).await?.commit().await
    }

    /// Begins an append whose values are written piece by piece: it claims the rows, and writes the
    /// values that they have. `variables` names those that are yet to be written.
    ///
    /// A worker in another process joins by making the same claim, which gives it the same rows. One
    /// process commits when all have written.
    ///
    /// ```
    /// # #[tokio::main] async fn main() -> hyperslab::Result<()> {
    /// # use hyperslab::{Array, DataType, Dataset, Location, Rows, Slab, store::MemoryStore};
    /// # let dataset = Dataset::builder("step")
    /// #     .variable("step", Array::builder([0], DataType::Int32).dimension_names(["step"]))
    /// #     .variable("u", Array::builder([0, 4, 3], DataType::Float32).dimension_names(["step", "y", "x"]))
    /// #     .open_or_create(Location::in_store(MemoryStore::new(), "")).await?;
    /// let claim = dataset.claim(Rows::new("step", 7), ["u"]).await?;
    /// for y in 0..4 {
    ///     claim.write("u", (0, y), Slab::from_vec([3], vec![0.5, 1.5, 2.5])?).await?;
    /// }
    /// assert!(claim.commit().await?.is_visible());
    /// # Ok(()) }
    /// ```
    ///
    /// # Errors
    ///
    /// As for [`append`](Dataset::append).
    pub async fn claim(
        &self,
        rows: Rows,
        variables: impl IntoIterator<Item = impl AsRef<str>>,
    ) -> Result<Claim> {
        let later = variables.into_iter().map(|name| name.as_ref().to_owned()).collect();
        let group = self.group().clone();
        let claimed = on_own_task(async move { Claim::new(&group, rows, later).await });
        claimed.await.map_err(|error| self.name_in(error))
    }

    /// Writes values to rows that exist, which are found by their exact labels. The variables that are
    /// left out stay as they are. A reader may see some of the values old and some new.
    ///
    /// # Errors
    ///
    /// [`InvalidSelection`](crate::ErrorKind::InvalidSelection) for a label that the coordinate lacks,
    /// and [`InvalidInput`](crate::ErrorKind::InvalidInput) for a value that does not fit. Then nothing
    /// has been changed.
    pub async fn update(&self, rows: Rows) -> Result<()> {
        let group = self.group().clone();
        let written = on_own_task(async move { write_by_label(&group, rows).await });
        written.await.map_err(|error| self.name_in(error))
    }

    /// The appends that are not yet visible, in the order of their rows along each dimension. It takes
    /// a request for each dimension that has a coordinate.
    ///
    /// # Errors
    ///
    /// [`Corrupt`](crate::ErrorKind::Corrupt) for a damaged ledger, and
    /// [`Unsupported`](crate::ErrorKind::Unsupported) for one of a newer version.
    pub async fn pending_appends(&self) -> Result<Vec<PendingAppend>> {
        let mut coordinates = self.coordinates();
        coordinates.retain(|coordinate| coordinate.labels_a_dimension());
        on_own_task(PendingAppend::all_of(coordinates)).await
    }

    /// Gives up an append whose worker is dead, so that the rows after it appear. Its own rows get
    /// their labels and missing values, or the fill value where a variable has none, and can be
    /// [updated](Dataset::update) by label. It is safe to repeat.
    ///
    /// It gives `false` if the append turned out to be complete, and then only publishes it. A worker
    /// that is alive after all gets an error, but its values may show.
    ///
    /// # Errors
    ///
    /// [`Conflict`](crate::ErrorKind::Conflict) if a variable was added while it was pending.
    pub async fn abandon(&self, pending: &PendingAppend) -> Result<bool> {
        let (group, pending) = (self.group().clone(), pending.clone());
        let abandoned = on_own_task(async move { pending.abandon(&group).await });
        abandoned.await.map_err(|error| self.name_in(error))
    }

    fn name_in(&self, error: Error) -> Error {
        error.at(Node::from(self.group()).catalog().url(self.group().path()))
    }
}

impl Variable {
    /// Packs physical values as the [array](Variable::array) stores them, as an append does. It is the
    /// inverse of [`decode`](Variable::decode).
    ///
    /// # Errors
    ///
    /// [`InvalidInput`](crate::ErrorKind::InvalidInput) for a value that does not fit, and
    /// [`ReadOnly`](crate::ErrorKind::ReadOnly) if the array cannot be written.
    pub async fn encode(&self, values: Slab) -> Result<Slab> {
        values::pack(self, values).await.map_err(|error| error.at(self.url()))
    }
}

async fn write_by_label(group: &Group, rows: Rows) -> Result<()> {
    let dimension = Dimension::open(group, &rows.dimension).await?;
    let CheckedRows { labels, variables } = rows.check(&dimension).await?;
    let (lengths, coordinate) = dimension.fetch_lengths_and_labels().await?;
    let visible = lengths.into_iter().min().unwrap_or(0) as usize;
    let rows = labels.rows_in(&coordinate[..visible]).map_err(|at| {
        let problem = format!("{:?} has no label {}", dimension.name, labels.describe(at));
        selection::invalid(problem).advise("append it")
    })?;
    let each = dimension.variables().filter_map(|it| Some((it, variables.get(&it.name)?)));
    rows::write(each.collect(), &rows).await
}
