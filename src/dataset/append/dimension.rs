//! The arrays that lie along the dimension of an append.

use std::sync::Arc;

use super::labels;
use crate::catalog::{self, Catalog, StoredLabel, concurrently};
use crate::chunks::ArraySnapshot;
use crate::chunks::grid::Cells;
use crate::dataset::snapshot::DatasetSnapshot;
use crate::dataset::variable::Variable;
use crate::error::{Error, ErrorKind, Result};
use crate::handles::{Group, Node};
use crate::remedy;
use crate::selection::Region;

/// A dimension as it was when an append began.
pub(super) struct Dimension {
    pub name: String,
    /// The dataset's own, which no handle of the caller shares.
    pub catalog: Catalog,
    pub dataset: DatasetSnapshot,
    /// Sorted by name, with the coordinate.
    pub arrays: Vec<GrowingArray>,
    /// The coordinate's index among them.
    pub coordinate: usize,
}

/// An array that has the dimension.
pub(super) struct GrowingArray {
    pub name: String,
    pub variable: Variable,
    pub axis: usize,
}

impl Dimension {
    /// Lists the dataset again, since the caller's snapshot may lack a variable.
    pub async fn open(group: &Group, name: &str) -> Result<Dimension> {
        let node = Node::from(group);
        let catalog = node.catalog().detached(group.path());
        catalog.client.check_updatable(&catalog.folder)?;
        catalog.client.require_conditions(&catalog.folder, "append to a dataset").await?;
        let dataset = DatasetSnapshot::of(&Group::of_catalog(catalog.detached("")).await?).await?;
        let mut arrays = Vec::new();
        for (member, variable) in &dataset.members {
            let names = variable.dimension_names();
            let Some(axis) = names.iter().position(|own| own == name) else { continue };
            if names[axis + 1..].iter().any(|own| own == name) {
                let problem = format!("it has the dimension {name:?} twice, so it has no rows");
                return Err(Error::invalid(problem).at(variable.url()));
            }
            arrays.push(GrowingArray { name: member.clone(), variable: variable.clone(), axis });
        }
        let is_coordinate =
            |array: &GrowingArray| array.name == name && array.variable.labels_a_dimension();
        let Some(coordinate) = arrays.iter().position(is_coordinate) else {
            let problem = match arrays.is_empty() {
                true => {
                    let names = Vec::from_iter(dataset.dimensions.keys());
                    format!("there is no dimension {name:?}; they are {names:?}")
                }
                false => format!(
                    "the dimension {name:?} has no coordinate to label its rows; \
                     create an array of that name over it"
                ),
            };
            return Err(Error::invalid(problem).at(&dataset.url));
        };
        let labels = &arrays[coordinate].variable;
        if let Some(filter) = labels.array().codecs().iter().find(|codec| codec.is_lossy()) {
            let problem = format!(
                "its filter `{}` may change labels, so a repeated append would not find its own",
                filter.name()
            );
            let advice = format!(
                "write the dataset anew without that filter, as {} does",
                remedy::RECOMPRESS
            );
            return Err(Error::unsupported(problem).advise(advice).at(labels.url()));
        }
        Ok(Dimension { name: name.to_owned(), catalog, dataset, arrays, coordinate })
    }

    pub fn find(&self, name: &str) -> Option<&GrowingArray> {
        self.arrays.iter().find(|array| array.name == name)
    }

    /// The array of this name, unless it is the coordinate.
    pub fn variable(&self, name: &str) -> Result<&GrowingArray> {
        self.variables().find(|array| array.name == name).ok_or_else(|| {
            let names = Vec::from_iter(self.variables().map(|array| &array.name));
            Error::invalid(format_args!(
                "{name:?} is no variable along {:?}; they are {names:?}",
                self.name
            ))
        })
    }

    /// All but the coordinate.
    pub fn variables(&self) -> impl Iterator<Item = &GrowingArray> {
        self.arrays.iter().filter(|array| array.name != self.name)
    }

    /// Refuses a length that an array could not have.
    pub fn check_length(&self, len: u64) -> Result<()> {
        let check = |array: &GrowingArray| {
            catalog::check_shape(&array.variable.array().current().metadata, &array.shape(len))
        };
        self.arrays.iter().try_for_each(check)
    }

    /// The length of each array, from its own document.
    pub async fn fetch_lengths(&self) -> Result<Vec<u64>> {
        let each = self.arrays.iter().map(|array| array.fetch_length(&self.catalog));
        concurrently(each.collect()).await
    }

    /// The same, and then the coordinate's values, never from the cache.
    pub async fn fetch_lengths_and_labels(&self) -> Result<(Vec<u64>, Vec<StoredLabel>)> {
        let lengths = self.fetch_lengths().await?;
        let len = lengths[self.coordinate];
        let coordinate = self.arrays[self.coordinate].with_length(len);
        if coordinate.client.engine()?.cache().is_some() {
            for object in Cells::of(&coordinate.metadata).into_places() {
                drop(coordinate.client.outdate(&coordinate.key(&object))?);
            }
        }
        let stored = coordinate.read(&Region::from_ranges(std::iter::once(0..len)), None).await?;
        Ok((lengths, labels::split(&stored)))
    }
}

impl GrowingArray {
    /// Its shape with this many rows.
    pub fn shape(&self, len: u64) -> Vec<u64> {
        let mut shape = self.variable.array().shape();
        shape[self.axis] = len;
        shape
    }

    /// The array as if it had the rows before `end`, and all that share a chunk or a shard with them.
    /// Those may be another append's, and must never be taken for padding.
    pub fn reaching(&self, end: u64) -> Arc<ArraySnapshot> {
        let rows = self.variable.array().current().metadata.object_shape()[self.axis];
        self.with_length(end.checked_next_multiple_of(rows).unwrap_or(end))
    }

    fn with_length(&self, len: u64) -> Arc<ArraySnapshot> {
        let array = self.variable.array().current();
        let mut metadata = array.metadata.clone();
        metadata.shape[self.axis] = len;
        Arc::new(array.viewed_as(metadata))
    }

    /// Makes it at least this long, and leaves consolidated metadata as it is.
    pub async fn grow(&self, catalog: &Catalog, len: u64) -> Result<()> {
        let grown = catalog.reshape(&self.name, |metadata| {
            let mut shape = metadata.shape.clone();
            shape.iter_mut().skip(self.axis).take(1).for_each(|own| *own = len.max(*own));
            Ok(shape)
        });
        grown.await.map(drop)
    }

    /// Fails if it differs in anything else from what is known of it.
    async fn fetch_length(&self, catalog: &Catalog) -> Result<u64> {
        let known = self.variable.array().current();
        let len = catalog.fetch_array(&self.name).await?.and_then(|stored| {
            let len = *stored.metadata.shape.get(self.axis)?;
            let is_same = stored.metadata.same_encoding(&known.metadata);
            (is_same && stored.metadata.shape == self.shape(len)).then_some(len)
        });
        len.ok_or_else(|| {
            let problem = "the array was changed or deleted, or consolidated metadata is stale";
            Error::new(ErrorKind::Conflict, problem)
                .advise(format_args!("{}, and then try again", remedy::CONSOLIDATE))
                .at(known.url())
        })
    }
}
