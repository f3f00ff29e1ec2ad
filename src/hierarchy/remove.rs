//! Deletes nodes, and the chunks that a smaller shape leaves out.

use std::sync::Arc;

use futures::{StreamExt, TryStreamExt, stream};

use super::{relative, republish, stored_chunks};
use crate::engine::{Chunks, Client};
use crate::error::{ErrorKind, Result};
use crate::metadata::v2;
use crate::selection::Region;
use crate::store::{List, join, split};

/// Deletes the node in `folder` with all beneath it, and says whether there was one.
pub(crate) async fn remove(client: &Client, folder: &str) -> Result<bool> {
    client.check_updatable(folder)?;
    let mut found = false;
    for name in [v2::ARRAY, v2::GROUP, "zarr.json"] {
        found = found || client.exists(&join(folder, name)).await?;
    }
    let keys = if found { client.list(folder, for_removal()).await? } else { Vec::new() };
    // Documents go first, so that an interrupted delete leaves no array that reads as fill values.
    // A node that is a link is listed as one key, its own.
    let is_document = |key: &String| key == folder || v2::DOCUMENTS.contains(&split(key).1);
    let (documents, rest) = keys.into_iter().map(|entry| entry.key).partition(is_document);
    client.delete_all(documents).await?;
    republish(client, folder, None).await?;
    client.delete_all(rest).await?;
    Ok(found)
}

/// Lists links themselves, so that a delete never reaches what they point to.
fn for_removal() -> List {
    List { recursive: true, for_removal: true, ..List::default() }
}

/// Makes room for a new node. Of a folder that is no node, only the remains of one are deleted.
pub(super) async fn clear(client: &Client, folder: &str) -> Result<()> {
    if !remove(client, folder).await? {
        client.delete_all(leftovers(client, folder).await?).await?;
        client.delete(&join(folder, v2::ATTRIBUTES)).await?;
    }
    Ok(())
}

/// The keys in `folder` that look like an array's chunks, as far as the store can tell.
pub(super) async fn leftovers(client: &Client, folder: &str) -> Result<Vec<String>> {
    let is_chunk = |key: &str| {
        let is_number = |part: &str| part.parse::<u64>().is_ok();
        relative(folder, key).is_some_and(|name| name.split(['.', '/']).all(is_number))
    };
    let mut entries = match client.list(folder, List::default()).await {
        Err(error)
            if matches!(error.kind(), ErrorKind::Unsupported | ErrorKind::PermissionDenied) =>
        {
            Vec::new()
        }
        listed => listed?,
    };
    let mut keys = Vec::new();
    while let Some(entry) = entries.pop() {
        match entry.size {
            _ if !is_chunk(&entry.key) => {}
            Some(_) => keys.push(entry.key),
            None => entries.extend(client.list(&entry.key, for_removal()).await?),
        }
    }
    Ok(keys)
}

/// Erases every stored value that lies outside `shape`, so that growth cannot bring it back.
pub(crate) async fn shrink(chunks: &Arc<Chunks>, shape: &[u64]) -> Result<()> {
    let old = &chunks.metadata;
    let (mut outside, mut cut) = (Vec::new(), Vec::new());
    for (coords, _) in stored_chunks(chunks).await? {
        let within = |shape: &[u64]| -> Vec<_> {
            let axes = coords.iter().zip(&old.chunks).zip(shape);
            let edge = |at: u64, chunk: u64, len: u64| at.saturating_mul(chunk).min(len);
            axes.map(|((&at, &chunk), &len)| {
                edge(at, chunk, len)..edge(at.saturating_add(1), chunk, len)
            })
            .collect()
        };
        let least: Vec<u64> =
            shape.iter().zip(&old.shape).map(|(&new, &old)| new.min(old)).collect();
        let kept = within(&least);
        if kept.iter().any(|range| range.is_empty()) {
            outside.push(chunks.key(&coords));
        } else if kept != within(&old.shape) {
            cut.push((coords, Region::from_ranges(kept)));
        }
    }
    if !cut.is_empty() {
        chunks.pipeline()?.check_writable()?;
    }
    chunks.client.delete_all(outside).await?;
    let trim =
        |(coords, kept): (Vec<u64>, Region)| async move { chunks.trim(&coords, &kept).await };
    stream::iter(cut).map(trim).buffer_unordered(16).try_collect().await
}
