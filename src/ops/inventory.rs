//! Finds the nodes and the stored chunks of what is exported, copied or verified.

use std::sync::Arc;

use futures::{StreamExt, TryStreamExt, future, stream};

use crate::catalog::{self, if_listable};
use crate::chunks::grid::{Cells, Coords};
use crate::chunks::{ArraySnapshot, missing_chunk};
use crate::engine::{Fetched, StoreClient};
use crate::error::Result;
use crate::handles::Node;
use crate::store::Get;

/// The limit on a decoded chunk, and room for a codec's overhead.
const MAX_STORED_CHUNK: u64 = 3 << 30;

/// A node's store, and its folder there.
pub(crate) fn home(node: &Node) -> (Arc<StoreClient>, String) {
    match node {
        Node::Array(array) => (array.current().client.clone(), array.current().folder.clone()),
        Node::Group(group) => (group.client().clone(), group.folder().to_owned()),
    }
}

/// A node and all beneath it.
pub(crate) async fn nodes(root: &Node) -> Result<Vec<Node>> {
    let mut nodes = vec![root.clone()];
    if let Node::Group(group) = root {
        nodes.extend(group.descendants().await?);
    }
    Ok(nodes)
}

/// The bytes of an array's values, or `u64::MAX` if they are more.
pub(crate) fn weight(array: &ArraySnapshot) -> u64 {
    array.metadata.shape.iter().copied().fold(array.item_bytes(), u64::saturating_mul)
}

pub(crate) fn chunk_bytes(array: &ArraySnapshot) -> u64 {
    array.metadata.chunks.iter().copied().fold(array.item_bytes(), u64::saturating_mul)
}

/// The stored chunks inside the shape with their sizes, sorted, if the store can list them.
pub(crate) async fn listed(array: &ArraySnapshot) -> Result<Option<Vec<(Coords, u64)>>> {
    let Some(mut stored) = if_listable(&array.client, catalog::stored_chunks(array)).await? else {
        return Ok(None);
    };
    let grid = Cells::of(&array.metadata);
    stored.retain(|(coords, _)| grid.contains(coords));
    if array.client.policy.strict {
        let mut stored = stored.iter().map(|(coords, _)| coords);
        if let Some(coords) = grid.into_places().find(|coords| stored.next() != Some(coords)) {
            return absent(array, &coords);
        }
    }
    Ok(Some(stored))
}

/// The stored chunks inside the shape, sorted. Without a listing, each is asked for.
pub(crate) async fn stored(array: &ArraySnapshot) -> Result<Vec<Coords>> {
    if let Some(listed) = listed(array).await? {
        return Ok(listed.into_iter().map(|(coords, _)| coords).collect());
    }
    let probe = |coords: Coords| async move {
        match array.client.exists(&array.key(&coords)).await? {
            true => Ok(Some(coords)),
            false => absent(array, &coords),
        }
    };
    let width = array.client.engine()?.max_requests();
    let probes = stream::iter(Cells::of(&array.metadata).into_places()).map(probe).buffered(width);
    probes.try_filter_map(future::ok).try_collect().await
}

/// A chunk as it is stored, never from the cache.
pub(crate) async fn fetch(array: &ArraySnapshot, coords: &[u64]) -> Result<Option<Fetched>> {
    // A codec that hyperslab lacks has no limit of its own.
    let (key, limit) = (array.key(coords), array.limit().unwrap_or(MAX_STORED_CHUNK));
    match array.client.get(&key, Get::default(), limit).await {
        Ok(None) => absent(array, coords),
        reply => reply.map_err(|error| array.error_at_key(&key, error)),
    }
}

fn absent<T>(array: &ArraySnapshot, coords: &[u64]) -> Result<Option<T>> {
    if !array.client.policy.strict {
        return Ok(None);
    }
    Err(array.error_at_key(&array.key(coords), missing_chunk()))
}
