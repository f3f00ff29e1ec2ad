//! Erases the values that a smaller shape leaves out.

use std::sync::Arc;

use futures::{StreamExt, TryStreamExt, stream};

use super::grid::{Cells, Coords};
use super::shard::{Change, Coverage, ShardEdit};
use super::snapshot::ArraySnapshot;
use crate::error::Result;

impl ArraySnapshot {
    /// Erases every stored value that lies outside `shape`, so that growth cannot bring it back.
    pub async fn shrink(self: &Arc<Self>, shape: &[u64]) -> Result<()> {
        let old = &self.metadata;
        let kept: Cells =
            shape.iter().zip(&old.shape).map(|(&new, &old)| 0..new.min(old)).collect();
        let (mut outside, mut cut) = (Vec::new(), Vec::new());
        for (coords, _) in self.list_objects().await? {
            let left = Cells::at(&coords).refine(old.object_shape(), &kept);
            if left.count() == 0 {
                outside.push(self.key(&coords));
            } else if left != Cells::at(&coords).items(old) {
                cut.push(coords);
            }
        }
        if !cut.is_empty() {
            self.pipeline()?.check_writable()?;
        }
        self.client.delete_all(outside).await?;
        let trims = stream::iter(cut).map(|coords| self.trim(coords, &kept));
        trims.buffer_unordered(16).boxed().try_collect().await
    }

    /// Resets all of one object that lies outside `kept` to the fill value.
    async fn trim(self: &Arc<Self>, coords: Coords, kept: &Cells) -> Result<()> {
        let chunk_shape = &self.metadata.chunks;
        if !self.is_sharded() {
            // A cached copy may lack what another process has written since.
            drop(self.client.outdate(&self.key(&coords))?);
            let left = Cells::at(&coords).refine(chunk_shape, kept).region();
            return self.replace_chunks(&left, self.read(&left, None).await?, vec![coords]).await;
        }
        let (shards, mut edit) = (self.shards()?, ShardEdit::new(coords, Coverage::Part));
        edit.is_exclusive = true;
        for slot in 0..shards.layout.len() {
            let left = Cells::at(&shards.chunk(&edit.coords, slot)).refine(chunk_shape, kept);
            if left.count() == 0 {
                edit.push(slot, Change::Replace(None));
            } else if !left.lengths().eq(chunk_shape.iter().copied()) {
                edit.push(slot, Change::Trim(left.lengths().collect()));
            }
        }
        self.edit_shard(edit).await
    }
}
