//! Erases the values that a smaller shape leaves out.

use std::sync::Arc;

use futures::{StreamExt, TryStreamExt, stream};

use super::snapshot::ArraySnapshot;
use crate::error::Result;
use crate::selection::Region;

impl ArraySnapshot {
    /// Erases every stored value that lies outside `shape`, so that growth cannot bring it back.
    pub async fn shrink(self: &Arc<Self>, shape: &[u64]) -> Result<()> {
        let old = &self.metadata;
        let (mut outside, mut cut) = (Vec::new(), Vec::new());
        for (coords, _) in self.list_objects().await? {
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
                outside.push(self.key(&coords));
            } else if kept != within(&old.shape) {
                cut.push((coords, Region::from_ranges(kept)));
            }
        }
        if !cut.is_empty() {
            self.pipeline()?.check_writable()?;
        }
        self.client.delete_all(outside).await?;
        let trim =
            |(coords, kept): (Vec<u64>, Region)| async move { self.trim(&coords, &kept).await };
        stream::iter(cut).map(trim).buffer_unordered(16).try_collect().await
    }
}
