//! Creates the array that a builder describes, or opens one that matches it.

use std::sync::Arc;

use super::ArrayBuilder;
use crate::catalog::{self, Documents, Existing};
use crate::engine::on_own_task;
use crate::error::{Error, ErrorKind, Result};
use crate::handles::tree::{MetadataOrigin, Tree};
use crate::handles::{Array, Group};
use crate::location::{Location, ResolvedLocation};
use crate::metadata::{self, ArrayMetadata, Attributes, NodeKind, split_codecs, v2};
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
        let ResolvedLocation { client, key } = location.resolve_folder().await?;
        let wanted = self.checked().map_err(|error| error.at(client.describe(&key)))?;
        self.make(&Tree::new(client, key, None), "", wanted, opens).await
    }

    async fn make_in(self, group: Group, path: String, opens: bool) -> Result<Array> {
        let wanted = self
            .checked()
            .map_err(|error| error.at(group.client().describe(&join(group.folder(), &path))))?;
        self.make(&group.0.tree, &group.prepare(&path).await?, wanted, opens).await
    }

    /// The new array's metadata. Attributes taken from another array may bring its dimension names.
    fn checked(&self) -> Result<ArrayMetadata> {
        let new = self.metadata()?;
        match self.attributes.get(v2::DIMENSIONS).filter(|_| self.dimension_names.is_none()) {
            Some(names) if v2::dimension_names(&new, &self.attributes).is_none() => {
                let (name, shape) = (v2::DIMENSIONS, &new.shape);
                let problem =
                    format!("the attribute {name} is {names}, but the shape is {shape:?}");
                Err(Error::invalid(problem).advise("remove it, or set `dimension_names`"))
            }
            _ => Ok(new),
        }
    }

    async fn make(
        mut self,
        tree: &Arc<Tree>,
        path: &str,
        wanted: ArrayMetadata,
        opens: bool,
    ) -> Result<Array> {
        let (client, folder) = (&tree.client, join(&tree.folder, path));
        let here = |error: Error| error.at(client.describe(&folder));
        let existing = match (opens, self.overwrite) {
            (true, true) => return Err(here(Error::invalid("`open_or_create` cannot overwrite"))),
            (true, false) => Existing::Open,
            (false, true) => Existing::Replace,
            (false, false) => Existing::Refuse,
        };
        let document = v2::array_document(&wanted).map_err(here)?;
        let stored =
            catalog::create(client, &folder, NodeKind::Array, document.clone(), existing).await?;
        if existing == Existing::Replace {
            tree.forget(path);
        }
        let found = v2::parse_array(&stored).map_err(here)?;
        if stored != document {
            self.compare(&v2::parse_array(&document).map_err(here)?, &found).map_err(here)?;
        }
        let names = self.dimension_names.take();
        if let Some(names) = &names {
            v2::set_dimension_names(&mut self.attributes, names);
        }
        let differs = |stored: &Attributes| {
            v2::dimension_names(&found, stored)
                .is_some_and(|found| names.as_ref().is_some_and(|names| *names != found))
        };
        let complete = |stored: &mut Attributes| {
            if !differs(stored) {
                let missing = self
                    .attributes
                    .clone()
                    .into_iter()
                    .filter(|(name, _)| stored.get(name).is_none());
                stored.extend(missing.collect::<Vec<_>>());
            }
        };
        let attributes =
            catalog::edit_attributes(client, &folder, NodeKind::Array, complete).await?;
        if differs(&attributes) {
            return Err(here(differing(
                "dimension names",
                &names,
                &v2::dimension_names(&found, &attributes),
            )));
        }
        catalog::republish(client, &folder, Some(NodeKind::Array)).await?;
        let documents =
            Documents { array: Some(stored), group: None, attributes: Some(attributes.into()) };
        tree.remember(path, |listed| *listed = documents.clone());
        tree.node(path, &documents, MetadataOrigin::Store)?.into_array()
    }

    /// Refuses an existing array that differs in what the caller asked for.
    fn compare(&self, wanted: &ArrayMetadata, found: &ArrayMetadata) -> Result<()> {
        fn same<T: PartialEq + std::fmt::Debug>(
            asked: bool,
            what: &str,
            wanted: T,
            found: T,
        ) -> Result<()> {
            if asked && wanted != found { Err(differing(what, &wanted, &found)) } else { Ok(()) }
        }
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
        )
    }
}

fn differing(what: &str, wanted: &dyn std::fmt::Debug, found: &dyn std::fmt::Debug) -> Error {
    let problem = format!(
        "an array already exists here, and differs in its {what}: it has {found:?}, \
         and {wanted:?} was asked for"
    );
    Error::new(ErrorKind::AlreadyExists, problem)
}
