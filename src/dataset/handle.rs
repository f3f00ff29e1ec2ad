//! The handle on a dataset.

use std::fmt;
use std::sync::Arc;

use parking_lot::RwLock;

use super::labeled::LabeledSlab;
use super::query::Query;
use super::snapshot::DatasetSnapshot;
use super::variable::Variable;
use crate::engine::on_own_task;
use crate::error::Result;
use crate::handles::Group;
use crate::location::Location;

/// A group as xarray sees it: variables over named dimensions, with coordinates that label them.
///
/// It is a snapshot until [`refresh`](Dataset::refresh), and clones share it. Where the arrays on one
/// dimension differ in length, as they do for a moment during an append, the shortest counts.
///
/// ```no_run
/// # #[tokio::main] async fn main() -> hyperslab::Result<()> {
/// use hyperslab::{Dataset, Query};
///
/// let dataset = Dataset::open("era5.zarr").await?;
/// let munich = Query::all().at("time", "2024-02").at("lat", 48.1).at("lon", 11.6);
/// let series = dataset.read("t2m", munich).await?;
/// let kelvin: &[f64] = series.values().as_slice()?;
/// let dates = series.coordinate("time")?.dates()?;
/// # Ok(()) }
/// ```
#[derive(Clone)]
pub struct Dataset(Arc<State>);

struct State {
    group: Group,
    snapshot: RwLock<Arc<DatasetSnapshot>>,
    /// Held during a refresh, so that an older snapshot never replaces a newer one.
    refresh_lock: tokio::sync::Mutex<()>,
}

impl Dataset {
    /// Opens the group at a location, with one round trip if it is consolidated.
    ///
    /// # Errors
    ///
    /// As for [`Group::open`] and [`from_group`](Dataset::from_group).
    pub async fn open(location: impl Into<Location>) -> Result<Dataset> {
        Dataset::from_group(&Group::open(location).await?).await
    }

    /// The dataset of the arrays directly in a group. The levels of an OME-Zarr image get the names of
    /// its axes, and each keeps its own lengths.
    ///
    /// # Errors
    ///
    /// As for [`Group::children`].
    pub async fn from_group(group: &Group) -> Result<Dataset> {
        let wrapped = group.node(group.wrapped_path().unwrap_or_default()).await?.into_group();
        let group = wrapped.as_ref().unwrap_or(group);
        let snapshot = RwLock::new(Arc::new(DatasetSnapshot::of(group).await?));
        let refresh_lock = Default::default();
        Ok(Dataset(Arc::new(State { group: group.clone(), snapshot, refresh_lock })))
    }

    /// Takes a new snapshot. A [`Variable`] that was taken before stays as it was.
    ///
    /// # Errors
    ///
    /// [`NotFound`](crate::ErrorKind::NotFound) if the group is gone.
    pub async fn refresh(&self) -> Result<()> {
        let state = self.0.clone();
        on_own_task(async move {
            let _guard = state.refresh_lock.lock().await;
            state.group.refresh().await?;
            let snapshot = DatasetSnapshot::of(&state.group).await?;
            *state.snapshot.write() = Arc::new(snapshot);
            Ok(())
        })
        .await
    }

    /// The group, which has the dataset's attributes.
    pub fn group(&self) -> &Group {
        &self.0.group
    }

    /// The name and the length of each dimension, sorted by name.
    pub fn dimensions(&self) -> Vec<(String, u64)> {
        self.snapshot().dimensions.clone().into_iter().collect()
    }

    /// The [`dimensions`](Dataset::dimensions) that are left after a query, which must name those that it
    /// selects along.
    ///
    /// # Errors
    ///
    /// As for [`Variable::locate`].
    #[doc(hidden)]
    pub async fn dimensions_of(&self, query: impl Into<Query>) -> Result<Vec<(String, u64)>> {
        let snapshot = self.snapshot();
        let cuts = snapshot.resolve(&query.into()).await?;
        let left = |(name, &len): (&String, &u64)| match cuts.get(name) {
            Some(line) => line.is_kept().then(|| (name.clone(), line.len())),
            None => Some((name.clone(), len)),
        };
        Ok(snapshot.dimensions.iter().filter_map(left).collect())
    }

    /// The coordinates, sorted by name: the arrays that are named after their one dimension, and those
    /// that an attribute `coordinates` lists.
    pub fn coordinates(&self) -> Vec<Variable> {
        self.snapshot().members_where(true)
    }

    /// The variables that are not coordinates, sorted by name.
    pub fn variables(&self) -> Vec<Variable> {
        self.snapshot().members_where(false)
    }

    /// The variable or the coordinate of this name.
    ///
    /// # Errors
    ///
    /// [`NotFound`](crate::ErrorKind::NotFound), with the names that there are.
    pub fn variable(&self, name: &str) -> Result<Variable> {
        self.snapshot().variable(name).cloned()
    }

    /// Reads the variable of this name, as [`Variable::read`] does.
    ///
    /// # Errors
    ///
    /// As for [`variable`](Dataset::variable) and [`Variable::read`].
    pub async fn read(&self, name: &str, query: impl Into<Query>) -> Result<LabeledSlab> {
        self.variable(name)?.read(query).await
    }

    /// The dataset as this handle knows it now.
    pub(crate) fn snapshot(&self) -> Arc<DatasetSnapshot> {
        self.0.snapshot.read().clone()
    }
}

impl fmt::Debug for Dataset {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Dataset")
            .field("group", self.group())
            .field("dimensions", &self.snapshot().dimensions)
            .finish_non_exhaustive()
    }
}
