//! Creates the array that a builder describes, or opens one that matches it.

use std::sync::Arc;

use super::ArrayBuilder;
use crate::catalog::{Catalog, Existing, NewNode, NodeMetadata};
use crate::engine::on_own_task;
use crate::error::{Error, ErrorKind, Result};
use crate::handles::state::Tree;
use crate::handles::{Array, Group};
use crate::location::Location;
use crate::metadata::{self, ArrayMetadata, DIMENSIONS, split_codecs};
use crate::store::join;

impl ArrayBuilder {
    /// Creates the array. It makes no groups above the location.
    ///
    /// # Errors
    ///
    /// [`AlreadyExists`](ErrorKind::AlreadyExists) if an array, a group or other files are there,
    /// and [`InvalidInput`](ErrorKind::InvalidInput) for settings that do not fit each other, or a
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
    /// [`AlreadyExists`](ErrorKind::AlreadyExists) if an existing array differs in its type, its rank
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
        let tree = Tree::new(Catalog::for_new(&location).await?);
        let new = self.node().map_err(|error| error.at(tree.catalog.url("")))?;
        self.make(&tree, String::new(), new, opens).await
    }

    async fn make_in(self, group: Group, path: String, opens: bool) -> Result<Array> {
        let url = || group.0.catalog().url(&join(group.path(), &path));
        let new = self.node().map_err(|error| error.at(url()))?;
        self.make(&group.0.tree, group.prepare(&path).await?, new, opens).await
    }

    /// Attributes taken from another array may bring its dimension names.
    fn node(&self) -> Result<NewNode> {
        let (new, mut attributes) = (self.metadata()?, self.attributes.clone());
        if let Some(names) = &self.dimension_names {
            metadata::set_dimension_names(&mut attributes, names);
        } else if let Some(names) = attributes.get(DIMENSIONS)
            && metadata::dimension_names(&new, &attributes).is_none()
        {
            let problem =
                format!("the attribute {DIMENSIONS} is {names}, but the shape is {:?}", new.shape);
            return Err(Error::invalid(problem).advise("remove it, or set `dimension_names`"));
        }
        NewNode::array(&new, attributes)
    }

    async fn make(
        self,
        tree: &Arc<Tree>,
        path: String,
        new: NewNode,
        opens: bool,
    ) -> Result<Array> {
        let here = |error: Error| error.at(tree.catalog.url(&path));
        let existing = match (opens, self.overwrite) {
            (true, true) => return Err(here(Error::invalid("`open_or_create` cannot overwrite"))),
            (true, false) => Existing::Open,
            (false, true) => Existing::Replace,
            (false, false) => Existing::Refuse,
        };
        let wanted = tree.catalog.preview(&path, &new)?;
        let accept = |found: &NodeMetadata| self.compare(&wanted.metadata, found).map_err(here);
        let node = tree.catalog.create(&path, &new, existing, accept).await?;
        Array::new(tree.adopt(path, node))
    }

    /// Refuses an existing array that differs in what the caller asked for.
    fn compare(&self, wanted: &ArrayMetadata, node: &NodeMetadata) -> Result<()> {
        fn same<T: PartialEq + std::fmt::Debug>(
            asked: bool,
            what: &str,
            wanted: T,
            found: T,
        ) -> Result<()> {
            if asked && wanted != found { Err(differing(what, &wanted, &found)) } else { Ok(()) }
        }
        let Some(found) = node.array.as_ref().map(|array| &array.metadata) else { return Ok(()) };
        let bound =
            metadata::bind(&found.codecs, &found.descr).unwrap_or_else(|_| found.codecs.clone());
        let (wanted_codecs, found_codecs) = (split_codecs(&wanted.codecs), split_codecs(&bound));
        same(true, "data type", &wanted.descr.data_type, &found.descr.data_type)?;
        same(true, "rank", wanted.shape.len(), found.shape.len())?;
        same(self.descr.is_some(), "byte order", &wanted.descr, &found.descr)?;
        same(self.chunks.is_some(), "chunks", &wanted.chunks, &found.chunks)?;
        same(self.fill.is_some(), "fill value", &wanted.fill, &found.fill)?;
        same(self.order.is_some(), "order", &wanted.order, &found.order)?;
        same(self.filters.is_some(), "filters", wanted_codecs.0, found_codecs.0)?;
        same(self.compressor.is_some(), "compressor", wanted_codecs.1, found_codecs.1)?;
        same(
            self.separator.is_some(),
            "separator",
            wanted.key_encoding.separator,
            found.key_encoding.separator,
        )?;
        let names = self.dimension_names.clone().zip(node.dimension_names());
        names.map_or(Ok(()), |(wanted, found)| same(true, "dimension names", wanted, found))
    }
}

fn differing(what: &str, wanted: &dyn std::fmt::Debug, found: &dyn std::fmt::Debug) -> Error {
    let problem = format!(
        "an array already exists here, and differs in its {what}: it has {found:?}, \
         and {wanted:?} was asked for"
    );
    Error::new(ErrorKind::AlreadyExists, problem)
}
