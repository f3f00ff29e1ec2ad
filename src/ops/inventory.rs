//! Finds the nodes, objects and chunks of what is exported, copied or verified.

use std::sync::Arc;

use crate::catalog::Presence;
use crate::chunks::ArraySnapshot;
use crate::chunks::grid::{Cells, Coords};
use crate::engine::StoreClient;
use crate::error::Result;
use crate::handles::Node;

/// An object or a chunk, with its stored size or an estimate of that.
pub(crate) type Stored = (Coords, u64);

/// A node's store, and its folder there.
pub(crate) fn store_and_folder(node: &Node) -> (Arc<StoreClient>, String) {
    (node.catalog().client.clone(), node.catalog().key(node.path()))
}

/// A node and all beneath it, without the rows of appends that are half published.
pub(crate) async fn nodes(root: &Node) -> Result<Vec<Node>> {
    let mut nodes = vec![root.clone()];
    if let Node::Group(group) = root {
        nodes.extend(group.visible_descendants().await?);
    }
    Ok(nodes)
}

/// Notes that the root and its arrays are there, to be checked again when they have been read.
pub(crate) async fn presence<'a>(root: &'a Node, nodes: &[Node]) -> Result<Presence<'a>> {
    let watched = nodes.iter().filter_map(|node| match node {
        Node::Array(array) => Some((array.path().to_owned(), Some(array.current()))),
        Node::Group(group) => (group.path() == root.path()).then(|| (root.path().to_owned(), None)),
    });
    root.catalog().presence(watched.collect()).await
}

/// The bytes of an array's values, or `u64::MAX` if they are more.
pub(crate) fn value_bytes(array: &ArraySnapshot) -> u64 {
    array.metadata.shape.iter().copied().fold(array.item_bytes(), u64::saturating_mul)
}

/// The objects that may be stored: those of a listing, or else all.
pub(crate) struct Candidates {
    /// It fails if a listed object has gone.
    pub array: Arc<ArraySnapshot>,
    pub listed: Option<Vec<Stored>>,
}

impl Candidates {
    pub async fn list(array: &Arc<ArraySnapshot>) -> Result<Candidates> {
        let listed = array.listed_objects().await?;
        let array = listed.as_ref().map_or_else(|| array.clone(), |all| restricted(array, all));
        Ok(Candidates { array, listed })
    }

    pub fn count(&self) -> u64 {
        let all = || Cells::of(&self.array.metadata).count();
        self.listed.as_ref().map_or_else(all, |listed| listed.len() as u64)
    }

    pub fn largest(&self) -> u64 {
        let largest = |all: &Vec<Stored>| all.iter().map(|&(_, size)| size).max().unwrap_or(0);
        self.listed.as_ref().map_or(self.array.object_bytes(), largest)
    }

    pub fn into_objects(self) -> Box<dyn Iterator<Item = Stored> + Send> {
        let (grid, estimate) = (Cells::of(&self.array.metadata), self.array.object_bytes());
        match self.listed {
            Some(listed) => Box::new(listed.into_iter()),
            None => Box::new(grid.into_places().map(move |coords| (coords, estimate))),
        }
    }
}

/// The objects that are stored, sorted, and the array that fails if one of them has gone.
pub(crate) async fn stored_objects(
    array: &ArraySnapshot,
) -> Result<(Arc<ArraySnapshot>, Vec<Stored>)> {
    let stored = array.stored_objects().await?;
    Ok((restricted(array, &stored), stored))
}

fn restricted(array: &ArraySnapshot, stored: &[Stored]) -> Arc<ArraySnapshot> {
    array.with_listing(stored.iter().map(|(coords, _)| coords.clone()).collect())
}

/// The chunks in a stored object, sorted.
pub(crate) async fn chunks_in(array: &Arc<ArraySnapshot>, object: Stored) -> Result<Vec<Stored>> {
    if !array.is_sharded() {
        return Ok(vec![object]);
    }
    let chunks = array.chunks_in_shard(&object.0).await?.unwrap_or_default();
    if (chunks.len() as u64) < chunk_grid(array, &object.0).count() {
        array.allow_absent(&object.0)?;
    }
    Ok(chunks)
}

/// The chunks that an object has room for within the shape.
pub(crate) fn chunk_grid(array: &ArraySnapshot, object: &[u64]) -> Cells {
    Cells::at(object).items(&array.metadata).coarsen(&array.metadata.chunks)
}

/// Cuts the chunks of one object into batches of one chunk or up to `max_bytes`, each with its size.
pub(crate) fn batches(chunks: Vec<Stored>, max_bytes: u64) -> Vec<(Vec<Coords>, u64)> {
    let mut batches: Vec<(Vec<Coords>, u64)> = Vec::new();
    for (coords, size) in chunks {
        match batches.last_mut().filter(|(_, bytes)| bytes.saturating_add(size) <= max_bytes) {
            Some((batch, bytes)) => {
                batch.push(coords);
                *bytes += size;
            }
            None => batches.push((vec![coords], size)),
        }
    }
    batches
}
