//! Deletes nodes.

use super::Catalog;
use super::documents::holds_node;
use super::walk::contents;
use crate::error::Result;
use crate::metadata::v2;
use crate::store::{Entry, List, join, relative, split};

impl Catalog {
    /// Deletes a node with all beneath it.
    pub async fn delete(&self, path: &str) -> Result<()> {
        if !self.remove(path).await? {
            self.entry(path).ok_or_else(|| self.absent(path))?;
            self.unlist(path).await?;
        }
        Ok(())
    }

    /// Makes way for a new node. A folder that is no node is emptied only if it holds nothing but
    /// the remains of an array.
    pub(super) async fn clear(&self, path: &str) -> Result<()> {
        if self.remove(path).await? {
            return Ok(());
        }
        self.change_listing(|all| all.remove(path));
        let (client, folder) = (&self.client, &self.key(path));
        let is_remnant = |entry: &Entry| relative(folder, &entry.key).is_some_and(is_chunk_name);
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

    /// Says whether there was a node.
    async fn remove(&self, path: &str) -> Result<bool> {
        let (client, folder) = (&self.client, &self.key(path));
        client.check_updatable(folder)?;
        if !holds_node(client, folder).await? {
            return Ok(false);
        }
        let keys = client.list(folder, for_removal()).await?;
        // Documents go first, so that an interrupted delete leaves no array that reads as fill values.
        // A node that is a link is listed as one key, its own.
        let is_document = |key: &String| key == folder || v2::DOCUMENTS.contains(&split(key).1);
        let (documents, rest) = keys.into_iter().map(|entry| entry.key).partition(is_document);
        client.delete_all(documents).await?;
        self.unlist(path).await?;
        client.delete_all(rest).await?;
        Ok(true)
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
    name.split(['.', '/']).all(|part| part.parse::<u64>().is_ok())
}
