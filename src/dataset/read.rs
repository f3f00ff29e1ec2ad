//! Selecting from a variable, and reading it.

use std::sync::Arc;

use futures::future::{try_join, try_join_all};

use super::coordinate::Coordinate;
use super::labeled::LabeledSlab;
use super::query::Query;
use super::variable::Variable;
use crate::error::{Error, Result};
use crate::remedy;
use crate::selection::{Line, Region, Selection, axis_named, invalid};
use crate::slab::Slab;

impl Variable {
    /// Reads physical values with their labels.
    ///
    /// Coordinates are read once for a snapshot, and all at the same time. So the first read by label
    /// takes two round trips, and any other takes one.
    ///
    /// # Errors
    ///
    /// As for [`locate`](Variable::locate), [`decode`](Variable::decode) and
    /// [`Array::read`](crate::Array::read).
    pub async fn read(&self, query: impl Into<Query>) -> Result<LabeledSlab> {
        let query = query.into();
        let values = async {
            let region = self.region(&query).await?;
            Ok((self.decode(self.stored().read(&region, None).await?).await?, region))
        };
        let coordinates = self.coordinates().iter().flatten().map(|it| it.values());
        let ((values, region), _) = try_join(values, try_join_all(coordinates)).await?;
        let points = || vec![String::new()];
        Ok(LabeledSlab {
            name: self.name().to_owned(),
            values,
            dimensions: region.kept(self.dimension_names()).unwrap_or_else(points),
            coordinates: self.labels_in(&region).await?,
            calendar: self.calendar(),
        })
    }

    /// The positions that a query selects in the [array](Variable::array), for a stream or a write.
    ///
    /// # Errors
    ///
    /// [`InvalidSelection`](crate::ErrorKind::InvalidSelection) for an unknown dimension, one without a
    /// coordinate, or a label that is not there. It gives the coordinate's range.
    pub async fn locate(&self, query: impl Into<Query>) -> Result<Selection> {
        Ok(self.region(&query.into()).await?.to_selection())
    }

    /// What a query selects along each of the variable's axes: the labels, or else the positions as
    /// `uint64`. Those of a dropped axis have rank 0, and a selection of points gives none.
    ///
    /// # Errors
    ///
    /// As for [`locate`](Variable::locate).
    pub async fn labels(&self, query: impl Into<Query>) -> Result<Vec<LabeledSlab>> {
        let Region::Grid(lines) = self.region(&query.into()).await? else { return Ok(Vec::new()) };
        let axes = self.coordinates().iter().zip(self.dimension_names()).zip(&lines);
        let along = axes.map(|((coordinate, name), line)| async move {
            match coordinate {
                Some(coordinate) => coordinate.at(line).await,
                None => self.positions(name, line),
            }
        });
        try_join_all(along.collect::<Vec<_>>()).await
    }

    fn positions(&self, dimension: &str, line: &Line) -> Result<LabeledSlab> {
        if line.len() > self.stored().client.engine()?.max_read() / 8 {
            let cause = format_args!("{} positions are past {}", line.len(), remedy::MAX_READ);
            return Err(Error::too_large(cause).advise("select less").at(self.url()));
        }
        let positions =
            Slab::from_vec([line.len()], (0..line.len()).map(|it| line.at(it)).collect())?;
        let values = positions.reshape(Vec::from_iter(line.is_kept().then(|| line.len())))?;
        Ok(LabeledSlab::along(dimension, values, None))
    }

    async fn labels_in(&self, region: &Region) -> Result<Vec<LabeledSlab>> {
        let Region::Grid(lines) = region else { return Ok(Vec::new()) };
        let axes = self.coordinates().iter().zip(lines);
        try_join_all(axes.filter_map(|(coordinate, line)| Some(coordinate.as_ref()?.at(line))))
            .await
    }

    pub(crate) async fn region(&self, query: &Query) -> Result<Region> {
        let region = query.resolve(self.dimension_names(), self.shape(), self.coordinates()).await;
        region.map_err(|error| error.at(self.url()))
    }
}

impl Query {
    /// The positions that it selects along these axes.
    pub(super) async fn resolve(
        &self,
        names: &[String],
        shape: &[u64],
        coordinates: &[Option<Arc<Coordinate>>],
    ) -> Result<Region> {
        let names = Some(names).filter(|names| names.iter().any(|name| !name.is_empty()));
        let mut lines = match self.positions.resolve(shape, names)? {
            Region::Grid(lines) => lines,
            points if self.labels.is_empty() => return Ok(points),
            _ => return Err(invalid("a selection of points cannot have labels as well")),
        };
        let mut searches = Vec::new();
        for (name, labels) in &self.labels {
            let axis = axis_named(name, names)?;
            let is_repeated = self.labels.iter().filter(|(other, _)| other == name).count() > 1;
            if is_repeated || lines[axis] != Line::from(0..shape[axis]) {
                return Err(invalid(format_args!("the dimension {name:?} is selected twice")));
            }
            let coordinate = coordinates[axis].as_ref().ok_or_else(|| {
                invalid(format_args!("the dimension {name:?} has no coordinate to give it labels"))
                    .advise("select along it by position")
            })?;
            searches.push(async move { coordinate.find(labels).await.map(|line| (axis, line)) });
        }
        for (axis, line) in try_join_all(searches).await? {
            lines[axis] = line;
        }
        Ok(Region::Grid(lines))
    }
}
