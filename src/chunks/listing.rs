//! Finds out which of an array's objects are stored.

use std::sync::Arc;

use futures::{StreamExt, TryStreamExt, future, stream};

use super::grid::{Cells, Coords};
use super::snapshot::ArraySnapshot;
use super::table::{ChunkTable, Reference};
use crate::error::{ErrorKind, Result};
use crate::store::{Entry, List, relative};

impl ArraySnapshot {
    /// The coordinates and sizes of the stored objects, sorted. Some may lie outside the shape.
    pub async fn list_objects(&self) -> Result<Vec<(Coords, u64)>> {
        if let Some(table) = self.table() {
            return self.list_table(&**table).await;
        }
        if self.is_whole_file() {
            let sized =
                |coords: Coords| self.file_range(&coords).map(|range| (coords, range.size()));
            return Ok(Cells::of(&self.metadata).into_places().filter_map(sized).collect());
        }
        Ok(self.objects_among(self.client.list_all(&self.folder).await?))
    }

    async fn list_table(&self, table: &dyn ChunkTable) -> Result<Vec<(Coords, u64)>> {
        let sized = |(coords, reference): (Coords, Reference)| async move {
            let size = match reference {
                Reference::Inline(bytes) => bytes.len() as u64,
                Reference::At(_, Some(range)) => range.end - range.start,
                // A fault in one target is for whoever fetches that chunk to report.
                Reference::At(target, None) => match table.resolve(&target).await {
                    Ok(target) => target.client.size(&target.key).await?.unwrap_or(0),
                    Err(error) if error.kind() == ErrorKind::Corrupt => 0,
                    Err(error) => return Err(error.at(self.url())),
                },
            };
            Ok((coords, size))
        };
        let sizes = stream::iter(table.list().await?).map(sized);
        let sizes = sizes.buffer_unordered(self.client.engine()?.max_requests());
        let mut stored: Vec<_> = sizes.boxed().try_collect().await?;
        stored.sort_unstable();
        Ok(stored)
    }

    /// The stored objects, sorted, if the store lists them and has no more keys than `max_keys` here.
    pub(super) async fn few_objects(&self, max_keys: usize) -> Result<Option<Arc<[Coords]>>> {
        let request = List { recursive: true, stop_after: Some(max_keys), ..List::default() };
        let entries = self.client.if_listable(self.client.list(&self.folder, request)).await?;
        // Without even a document, it is a store that lists less than it has.
        let entries = entries.filter(|entries| (1..=max_keys).contains(&entries.len()));
        Ok(entries.map(|all| self.objects_among(all).into_iter().map(|(at, _)| at).collect()))
    }

    fn objects_among(&self, entries: Vec<Entry>) -> Vec<(Coords, u64)> {
        let parse = |entry: Entry| {
            let (key, rank) = (relative(&self.folder, &entry.key)?, self.metadata.shape.len());
            Some((self.metadata.key_encoding.coords(key, rank)?, entry.size?))
        };
        let mut stored: Vec<_> = entries.into_iter().filter_map(parse).collect();
        stored.sort_unstable();
        stored
    }

    /// The stored chunks inside the shape with their sizes, sorted.
    pub async fn list_chunks(self: &Arc<Self>) -> Result<Vec<(Coords, u64)>> {
        let (mut objects, grid) = (self.list_objects().await?, Cells::of(&self.metadata));
        objects.retain(|(coords, _)| grid.contains(coords));
        if !self.is_sharded() {
            return Ok(objects);
        }
        let contents = |(shard, _): (Coords, u64)| async move {
            self.chunks_in_shard(&shard).await.map(Option::unwrap_or_default)
        };
        let width = self.client.engine()?.max_requests();
        let mut chunks =
            stream::iter(objects).map(contents).buffer_unordered(width).try_concat().await?;
        chunks.sort_unstable();
        Ok(chunks)
    }

    /// The stored objects inside the shape with their sizes, sorted, if the store can list them.
    pub async fn listed_objects(&self) -> Result<Option<Vec<(Coords, u64)>>> {
        let listing = match self.is_whole_file() || self.table().is_some() {
            true => Some(self.list_objects().await?),
            false => self.client.if_listable(self.list_objects()).await?,
        };
        let Some(mut stored) = listing else { return Ok(None) };
        let grid = Cells::of(&self.metadata);
        stored.retain(|(coords, _)| grid.contains(coords));
        if self.client.policy.strict {
            let mut stored = stored.iter().map(|(coords, _)| coords);
            if let Some(coords) = grid.into_places().find(|coords| stored.next() != Some(coords)) {
                self.allow_absent(&coords)?;
            }
        }
        Ok(Some(stored))
    }

    /// The same on any store. Without a listing each is asked for, and its size is an estimate.
    pub async fn stored_objects(&self) -> Result<Vec<(Coords, u64)>> {
        if let Some(listed) = self.listed_objects().await? {
            return Ok(listed);
        }
        let probe = |coords: Coords| async move {
            match self.client.exists(&self.key(&coords)).await? {
                true => Ok(Some((coords, self.object_bytes()))),
                false => self.allow_absent(&coords).map(|()| None),
            }
        };
        let width = self.client.engine()?.max_requests();
        let probes = stream::iter(Cells::of(&self.metadata).into_places()).map(probe);
        probes.buffered(width).try_filter_map(future::ok).try_collect().await
    }
}
