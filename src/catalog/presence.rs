//! Notices that nodes were moved, deleted or replaced during long work, where their chunks would
//! have read as absent.

use std::sync::Arc;

use super::documents::fetch_own;
use super::nodes::{Backing, Catalog};
use super::walk::concurrently;
use crate::chunks::ArraySnapshot;
use crate::error::{Error, ErrorKind, Result};
use crate::metadata::{Documents, NodeKind};

/// A node's path, and its array unless it is a group.
type Watched = (String, Option<Arc<ArraySnapshot>>);

/// Nodes that were there when the work began.
pub(crate) struct Presence<'a> {
    catalog: &'a Catalog,
    /// Those that had a document of their own.
    stored: Vec<Watched>,
    /// Others were only in the consolidated metadata, as some publishers have it.
    needs_consolidated: bool,
}

impl Catalog {
    pub async fn presence(&self, mut nodes: Vec<Watched>) -> Result<Presence<'_>> {
        // A single file is pinned to one version.
        nodes.retain(|_| matches!(self.backing, Backing::Store));
        let count = nodes.len();
        let if_stored = |node: Watched| async move {
            let is_stored = self.entry(&node.0).is_none() || self.own(&node).await?.is_some();
            Ok(is_stored.then_some(node))
        };
        let stored = concurrently(nodes.into_iter().map(if_stored).collect()).await?;
        let stored: Vec<Watched> = stored.into_iter().flatten().collect();
        Ok(Presence { catalog: self, needs_consolidated: stored.len() < count, stored })
    }

    async fn own(&self, (path, array): &Watched) -> Result<Option<Documents>> {
        let kind = if array.is_some() { NodeKind::Array } else { NodeKind::Group };
        match fetch_own(&self.client, &self.key(path), (self.format, kind)).await {
            // Some stores refuse a request for an absent object.
            Err(error) if error.kind() == ErrorKind::PermissionDenied => Ok(None),
            found => found,
        }
    }
}

impl Presence<'_> {
    /// Fails unless they are all still there, with the same encoding.
    pub async fn check(&self) -> Result<()> {
        concurrently(self.stored.iter().map(|node| self.check_node(node)).collect()).await?;
        if self.needs_consolidated && !self.catalog.is_consolidated("").await? {
            return Err(self.gone(""));
        }
        Ok(())
    }

    /// The same, for one of them.
    pub async fn check_one(&self, path: &str) -> Result<()> {
        match self.stored.iter().find(|node| node.0 == path) {
            Some(node) => self.check_node(node).await,
            None => self.check().await,
        }
    }

    async fn check_node(&self, node: &Watched) -> Result<()> {
        let (path, array) = node;
        let own = self.catalog.own(node).await?.ok_or_else(|| self.gone(path))?;
        let is_same = match (array, own.parse()) {
            (Some(was), Ok(Some(is))) => was.metadata.same_encoding(&is),
            (was, is) => was.is_none() && matches!(is, Ok(None)),
        };
        if is_same {
            return Ok(());
        }
        let error = Error::new(ErrorKind::Conflict, "the source is not the one that was opened");
        let advice = "was it replaced meanwhile, or is its consolidated metadata stale?";
        Err(error.advise(advice).at(self.catalog.url(path)))
    }

    fn gone(&self, path: &str) -> Error {
        let error = Error::new(ErrorKind::NotFound, "the source's metadata has gone");
        error.advise("was it moved or deleted meanwhile?").at(self.catalog.url(path))
    }
}
