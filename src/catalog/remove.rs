//! Deletes nodes.

use super::republish;
use crate::engine::StoreClient;
use crate::error::Result;
use crate::metadata::v2;
use crate::store::{Entry, List, join, relative, split};

/// Deletes the node in `folder` with all beneath it, and says whether there was one.
pub(crate) async fn remove(client: &StoreClient, folder: &str) -> Result<bool> {
    client.check_updatable(folder)?;
    let mut found = false;
    for name in [v2::ARRAY, v2::GROUP, "zarr.json"] {
        found = found || client.exists(&join(folder, name)).await?;
    }
    if !found {
        return Ok(false);
    }
    let keys = client.list(folder, for_removal()).await?;
    // Documents go first, so that an interrupted delete leaves no array that reads as fill values.
    // A node that is a link is listed as one key, its own.
    let is_document = |key: &String| key == folder || v2::DOCUMENTS.contains(&split(key).1);
    let (documents, rest) = keys.into_iter().map(|entry| entry.key).partition(is_document);
    client.delete_all(documents).await?;
    republish(client, folder, None).await?;
    client.delete_all(rest).await?;
    Ok(true)
}

/// Lists links themselves, so that a delete never reaches what they point to.
fn for_removal() -> List {
    List { recursive: true, for_removal: true, ..List::default() }
}

/// Makes room for a new node. A folder that is no node is emptied only if it holds nothing but the
/// remains of an array.
pub(super) async fn clear(client: &StoreClient, folder: &str) -> Result<()> {
    if remove(client, folder).await? {
        return Ok(());
    }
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

pub(super) fn is_chunk_name(name: &str) -> bool {
    name.split(['.', '/']).all(|part| part.parse::<u64>().is_ok())
}

/// What lies directly in `folder`, but for hidden files, as far as the store can tell.
pub(super) async fn contents(client: &StoreClient, folder: &str) -> Result<Vec<Entry>> {
    let mut entries =
        client.if_listable(client.list(folder, List::default())).await?.unwrap_or_default();
    entries.retain(|entry| entry.size.is_none() || !split(&entry.key).1.starts_with('.'));
    Ok(entries)
}
