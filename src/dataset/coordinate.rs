//! The labels of one dimension, read once for a snapshot.

use std::sync::Arc;

use tokio::sync::OnceCell;

use super::cf::Encoding;
use super::index::LabelIndex;
use super::labeled::LabeledSlab;
use super::query::Labels;
use crate::chunks::ArraySnapshot;
use crate::engine::on_own_task;
use crate::error::Result;
use crate::selection::{Line, Region};
use crate::slab::Slab;

/// More labels than this are sorted on one of the engine's threads.
const MAX_SORTED_IN_PLACE: usize = 1 << 14;

pub(super) struct Coordinate {
    pub name: String,
    pub stored: Arc<ArraySnapshot>,
    pub encoding: Result<Arc<Encoding>>,
    pub len: u64,
    pub is_longitude: bool,
    pub values: OnceCell<Slab>,
    pub index: OnceCell<LabelIndex>,
}

impl Coordinate {
    /// All its decoded values.
    pub async fn values(self: &Arc<Self>) -> Result<Slab> {
        if let Some(values) = self.values.get() {
            return Ok(values.clone());
        }
        // On a task of its own, since others wait for whoever comes first.
        let this = self.clone();
        on_own_task(async move { this.values.get_or_try_init(|| this.read()).await.cloned() }).await
    }

    async fn read(&self) -> Result<Slab> {
        let stored = self.stored.read(&Region::Grid(vec![Line::from(0..self.len)]), None).await?;
        let decoded = self.encoding.clone()?.decode_on(self.stored.client.engine()?, stored).await;
        decoded.map_err(|error| error.at(self.stored.url()))
    }

    /// The positions of these labels.
    pub async fn find(self: &Arc<Self>, labels: &Labels) -> Result<Line> {
        let (this, labels) = (self.clone(), labels.clone());
        let find = async move { this.index.get_or_try_init(|| this.sort()).await?.find(&labels) };
        on_own_task(find).await.map_err(|error| error.at(self.stored.url()))
    }

    async fn sort(self: &Arc<Self>) -> Result<LabelIndex> {
        let (values, calendar) = (self.values().await?, self.encoding.clone()?.calendar());
        let (is_few, is_longitude) = (values.len() <= MAX_SORTED_IN_PLACE, self.is_longitude);
        let sort = move || LabelIndex::new(&values, calendar, is_longitude);
        if is_few { sort() } else { self.stored.client.engine()?.compute(sort).await }
    }

    /// The labels at these positions.
    pub async fn at(self: &Arc<Self>, line: &Line) -> Result<LabeledSlab> {
        let all = self.values().await?;
        let positions = (0..line.len()).map(|number| line.at(number) as usize);
        let shape = Vec::from_iter(line.is_kept().then(|| line.len()));
        let calendar = self.encoding.clone()?.calendar();
        Ok(LabeledSlab::along(&self.name, all.take(shape, positions)?, calendar))
    }
}
