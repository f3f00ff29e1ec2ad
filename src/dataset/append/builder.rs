//! The description of a dataset that workers append to.

use std::collections::BTreeMap;

use super::creation::Template;
use super::values::Values;
use crate::catalog::{Catalog, Existing, FormatChoice};
use crate::dataset::handle::Dataset;
use crate::engine::on_own_task;
use crate::error::Result;
use crate::handles::ArrayBuilder;
use crate::location::Location;
use crate::metadata::{Attributes, NodeKind};
use crate::slab::Slab;

/// The description of a dataset that grows along one dimension, from [`Dataset::builder`]. There is
/// an example at [`Dataset::append`].
///
/// It is Zarr v2, unless one of its arrays, the option `zarr_format` or the group above asks for v3.
#[derive(Clone, Debug)]
#[must_use]
pub struct DatasetBuilder {
    dimension: String,
    attributes: Attributes,
    arrays: BTreeMap<String, (ArrayBuilder, Option<Slab>)>,
}

impl Dataset {
    /// Starts to describe a dataset that is appended to along this dimension.
    pub fn builder(dimension: &str) -> DatasetBuilder {
        let (attributes, arrays) = Default::default();
        DatasetBuilder { dimension: dimension.to_owned(), attributes, arrays }
    }
}

impl DatasetBuilder {
    /// Adds an array that has the dimension, and starts with no rows whatever its shape. One must have
    /// the dimension's name, and is its coordinate.
    pub fn variable(mut self, name: &str, array: ArrayBuilder) -> Self {
        self.arrays.insert(name.to_owned(), (array, None));
        self
    }

    /// Adds an array that lacks the dimension, such as the latitudes, with its physical values.
    pub fn fixed(mut self, name: &str, array: ArrayBuilder, values: Slab) -> Self {
        self.arrays.insert(name.to_owned(), (array, Some(values)));
        self
    }

    /// Adds attributes of the group.
    pub fn attributes(mut self, attributes: impl Into<Attributes>) -> Self {
        self.attributes.merge(&attributes.into());
        self
    }

    /// Opens the dataset, or creates and consolidates it. Many workers may call this at once, and it
    /// completes the work of one that was killed.
    ///
    /// Arrays that are there stay as they are, even if their encoding differs from this description.
    /// Appends pack their values to what is stored.
    ///
    /// # Errors
    ///
    /// [`InvalidInput`](crate::ErrorKind::InvalidInput) for a description without a coordinate, and
    /// otherwise as for [`ArrayBuilder::create`].
    pub async fn open_or_create(self, location: impl Into<Location>) -> Result<Dataset> {
        let location = location.into();
        on_own_task(async move { self.make(&location).await.map_err(|error| error.at(&location)) })
            .await
    }

    async fn make(self, location: &Location) -> Result<Dataset> {
        let choices = || self.arrays.values().map(|(array, _)| array.format_choice());
        let choice =
            choices().find(|choice| choice.required.is_some()).or_else(|| choices().next());
        let choice: FormatChoice = choice.unwrap_or_default();
        let catalog = Catalog::for_new(location, NodeKind::Group, Existing::Open, choice).await?;
        let mut template = Template::new(&self.dimension, self.attributes);
        for (name, (array, values)) in self.arrays {
            let new = catalog.check_member(array.format_choice());
            let new = new.and_then(|()| array.node(catalog.format));
            let new = new.map_err(|error| error.at(catalog.url(&name)))?;
            template.add(&name, new, values.map(Values::Given))?;
        }
        template.open_or_create(catalog).await
    }
}
