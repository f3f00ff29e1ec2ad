//! Creates the array that a builder describes, or opens one that matches it.

use std::sync::Arc;

use super::ArrayBuilder;
use crate::catalog::{Catalog, Existing, NewNode, NodeMetadata};
use crate::engine::on_own_task;
use crate::error::{Error, Result};
use crate::handles::state::Tree;
use crate::handles::{Array, Group};
use crate::location::Location;
use crate::metadata::{self, DIMENSIONS, NodeKind, ZarrFormat};
use crate::remedy;
use crate::store::join;

impl ArrayBuilder {
    /// Creates the array. It makes no groups above the location.
    ///
    /// # Errors
    ///
    /// [`AlreadyExists`](crate::ErrorKind::AlreadyExists) if an array, a group or other files are there,
    /// and [`InvalidInput`](crate::ErrorKind::InvalidInput) for settings that do not fit each other, or a
    /// location that is named like a single file, such as `a.npy`.
    pub async fn create(self, location: impl Into<Location>) -> Result<Array> {
        on_own_task(self.make_at(location.into(), false)).await
    }

    /// Creates the array at a path beneath a group, with any missing groups between.
    ///
    /// # Errors
    ///
    /// As for [`create`](Self::create) and [`Group::create_group`].
    pub async fn create_in(self, group: &Group, path: &str) -> Result<Array> {
        on_own_task(self.make_in(group.clone(), path.to_owned(), false)).await
    }

    /// Opens the array, or creates it. Many workers may call this at once.
    ///
    /// An existing array keeps its shape, whether that is larger or smaller; to be sure of a size,
    /// call [`Array::grow_to`] next. If its creator was killed halfway, its attributes are completed.
    ///
    /// # Errors
    ///
    /// [`AlreadyExists`](crate::ErrorKind::AlreadyExists) if an existing array differs in its type, its rank
    /// or a setting that was given here.
    pub async fn open_or_create(self, location: impl Into<Location>) -> Result<Array> {
        on_own_task(self.make_at(location.into(), true)).await
    }

    /// Like [`open_or_create`](Self::open_or_create), at a path beneath a group.
    ///
    /// # Errors
    ///
    /// As for [`open_or_create`](Self::open_or_create) and [`Group::create_group`].
    pub async fn open_or_create_in(self, group: &Group, path: &str) -> Result<Array> {
        on_own_task(self.make_in(group.clone(), path.to_owned(), true)).await
    }

    async fn make_at(self, location: Location, opens: bool) -> Result<Array> {
        let existing = self.existing(opens).map_err(|error| error.at(&location))?;
        let catalog = Catalog::for_new(&location, NodeKind::Array, existing, self.format_choice());
        let tree = Tree::new(catalog.await?);
        let new = self.node(tree.catalog.format).map_err(|error| error.at(tree.catalog.url("")))?;
        self.make(&tree, String::new(), new, existing).await
    }

    async fn make_in(self, group: Group, path: String, opens: bool) -> Result<Array> {
        let catalog = group.0.catalog();
        let here = |error: Error| error.at(catalog.url(&join(group.path(), &path)));
        group.0.check_writable()?;
        catalog.check_member(self.format_choice()).map_err(here)?;
        let existing = self.existing(opens).map_err(here)?;
        let new = self.node(catalog.format).map_err(here)?;
        self.make(&group.0.tree, group.prepare(&path).await?, new, existing).await
    }

    fn existing(&self, opens: bool) -> Result<Existing> {
        match (opens, self.overwrite) {
            (true, true) => {
                Err(Error::invalid(format_args!("{} cannot overwrite", remedy::OPEN_OR_CREATE)))
            }
            (true, false) => Ok(Existing::Open),
            (false, true) => Ok(Existing::Replace),
            (false, false) => Ok(Existing::Refuse),
        }
    }

    pub(crate) fn node(&self, format: ZarrFormat) -> Result<NewNode> {
        let (mut new, mut attributes) = (self.metadata(format)?, self.attributes.clone());
        // Attributes taken from another array may bring its dimension names.
        let names = match (&self.dimension_names, attributes.get(DIMENSIONS)) {
            (None, Some(names)) => {
                Some(metadata::names_among(&new, &attributes).ok_or_else(|| {
                    let problem = format!(
                        "the attribute {DIMENSIONS} is {names}, but the shape is {:?}",
                        new.shape
                    );
                    Error::invalid(problem).advise(format_args!(
                        "remove it, or set {}",
                        remedy::setting("dimension_names")
                    ))
                })?)
            }
            (names, _) => names.clone(),
        };
        if format == ZarrFormat::V3 {
            attributes.remove(DIMENSIONS);
        }
        if let Some(names) = names {
            new.set_dimension_names(&mut attributes, &names);
        }
        NewNode::array(&new, attributes)
    }

    async fn make(
        self,
        tree: &Arc<Tree>,
        path: String,
        new: NewNode,
        existing: Existing,
    ) -> Result<Array> {
        let catalog = &tree.catalog;
        let wanted = catalog.preview(&path, &new)?;
        let has_values = existing == Existing::Open && self.would_redefine(catalog, &path).await?;
        let accept = |found: &NodeMetadata| {
            let compared = self.compare(&wanted.metadata, found, has_values);
            compared.map_err(|error| error.at(catalog.url(&path)))
        };
        let node = catalog.create(&path, &new, existing, accept).await?;
        Array::new(tree.adopt(path, node))
    }
}
