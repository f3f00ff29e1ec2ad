//! Deletes nodes.

use bytes::Bytes;

use super::Catalog;
use super::documents::holds_node;
use super::walk::contents;
use crate::error::{ErrorKind, Result};
use crate::metadata::{DOCUMENTS, v2};
use crate::store::{Entry, List, join, relative, split};

/// Marks a folder from the start of a delete to its end, so that a later one can finish it.
pub(super) const DELETING: &str = ".hyperslab-deleting";

impl Catalog {
    /// Deletes a node with all beneath it.
    pub async fn delete(&self, path: &str) -> Result<()> {
        if self.client.policy.require_conditions {
            self.client.check_conditions_ahead(&self.key(path)).await?;
        }
        if !self.remove(path).await? {
            self.entry(path).ok_or_else(|| self.absent(path))?;
            self.unlist(path).await?;
        }
        Ok(())
    }

    /// Makes way for a new node. A folder that is no node is emptied only if it holds nothing but
    /// the remains of an array.
    pub(super) async fn clear(&self, path: &str) -> Result<()> {
        self.client.check_conditions_ahead(&self.key(path)).await?;
        if self.remove(path).await? {
            return Ok(());
        }
        self.change_listing(|all| all.remove(path));
        let (client, folder) = (&self.client, &self.key(path));
        let is_remnant = |entry: &Entry| {
            let name = relative(folder, &entry.key).unwrap_or_default();
            let is_marker = name.ends_with('/');
            is_chunk_name(name) || (name == "c" && entry.size.is_none()) || is_marker
        };
        let top = contents(client, folder).await?;
        if !top.iter().all(is_remnant) {
            return Ok(());
        }
        let mut chunks = Vec::new();
        for entry in top {
            match entry.size {
                Some(_) => chunks.push(entry),
                None => chunks.extend(client.list(&entry.key, for_removal()).await?),
            }
        }
        if chunks.iter().all(is_remnant) {
            let keys = chunks.into_iter().map(|entry| entry.key);
            client.delete_all(keys.chain([join(folder, v2::ATTRIBUTES)]).collect()).await?;
        }
        Ok(())
    }

    /// Whether a delete would find a node, or the remains of one.
    pub(super) async fn is_deletable(&self, path: &str) -> Result<bool> {
        let (client, folder) = (&self.client, &self.key(path));
        let mark = join(folder, DELETING);
        Ok(tokio::try_join!(holds_node(client, folder), client.exists(&mark))? != (false, false))
    }

    /// Says whether there was anything to delete.
    async fn remove(&self, path: &str) -> Result<bool> {
        let (client, folder) = (&self.client, &self.key(path));
        client.check_updatable(folder)?;
        if !self.is_deletable(path).await? {
            return Ok(false);
        }
        self.check_nothing_pending(path).await?;
        let entries = client.list(folder, for_removal()).await?;
        let (mark, keys) = (join(folder, DELETING), entries.into_iter().map(|entry| entry.key));
        let keys: Vec<String> = keys.filter(|key| *key != mark).collect();
        // A node that is a link is listed as one key, its own, and goes in one step.
        if keys.contains(folder) && keys.len() == 1 {
            client.delete(folder).await?;
            return self.unlist(path).await.map(|()| true);
        }
        match client.put(&mark, None, Bytes::new()).await {
            // A full disk must not prevent a delete.
            Err(error) if error.kind() == ErrorKind::Io => {}
            marked => marked?,
        }
        // Documents go first, so that an interrupted delete leaves no array that reads as fill
        // values, and the node's own before all, so that it leaves no group that lacks members.
        let (documents, rest): (Vec<_>, _) =
            keys.into_iter().partition(|key| DOCUMENTS.contains(&split(key).1));
        let (own, inner) = documents
            .into_iter()
            .partition(|key| split(key).0 == folder && split(key).1 != v2::ATTRIBUTES);
        client.delete_all(own).await?;
        client.delete_all(inner).await?;
        self.unlist(path).await?;
        client.delete_all(rest).await?;
        client.delete(&mark).await.map(|()| true)
    }

    async fn unlist(&self, path: &str) -> Result<()> {
        self.change_listing(|all| all.remove(path));
        self.publish(&[(path, None)]).await
    }
}

/// Lists links themselves, so that a delete never reaches what they point to.
fn for_removal() -> List {
    List { recursive: true, for_removal: true, ..List::default() }
}

pub(super) fn is_chunk_name(name: &str) -> bool {
    let coords = name.strip_prefix("c.").or(name.strip_prefix("c/")).unwrap_or(name);
    coords.split(['.', '/']).all(|part| part.parse::<u64>().is_ok())
}
