//! Plans a read, and picks the way to fetch for it.

use std::sync::Arc;

use tracing::{Instrument, Span, debug_span};

use super::job::Read;
use crate::chunks::extent::{PARALLEL_FETCH_BYTES, RANGE_BYTES};
use crate::chunks::snapshot::ArraySnapshot;
use crate::codec::Output;
use crate::engine::{on_own_task, on_tasks};
use crate::error::{Error, Result};
use crate::remedy;
use crate::selection::Region;
use crate::slab::Slab;

impl ArraySnapshot {
    /// Reads a region, into the memory of `reuse` if that is fit for it.
    pub async fn read(self: &Arc<Self>, region: &Region, reuse: Option<Slab>) -> Result<Slab> {
        let read = async {
            if let Some(bits) = self.metadata.descr.data_type.packed_bits() {
                return self.read_packed(region, bits as u64).await;
            }
            self.read_items(region, reuse).await
        };
        self.traced(read).await
    }

    pub(super) async fn read_items(
        self: &Arc<Self>,
        region: &Region,
        reuse: Option<Slab>,
    ) -> Result<Slab> {
        let shape = region.shape();
        let bytes = self.check_size(&shape)?;
        if let Some(slab) = self.borrow(region).await? {
            return Ok(slab);
        }
        on_own_task(self.clone().fill_slab(vec![region.clone()], shape, bytes, reuse)).await
    }

    /// Reads regions into one slab of this shape, the values of each after those of the one before.
    pub async fn read_many(
        self: &Arc<Self>,
        regions: Vec<Region>,
        shape: Vec<u64>,
        reuse: Option<Slab>,
    ) -> Result<Slab> {
        let read = async {
            let bytes = self.check_size(&shape)?;
            on_own_task(self.clone().fill_slab(regions, shape, bytes, reuse)).await
        };
        self.traced(read).await
    }

    async fn traced(&self, read: impl Future<Output = Result<Slab>>) -> Result<Slab> {
        read.instrument(self.read_span()).await.map_err(|error| error.at(self.url()))
    }

    pub(super) fn read_span(&self) -> Span {
        debug_span!("read", place = %self.url())
    }

    /// The bytes of a slab of this shape, if one may be read.
    pub(super) fn check_size(&self, shape: &[u64]) -> Result<u64> {
        self.pipeline()?;
        let bytes = shape.iter().copied().fold(self.item_bytes(), u64::saturating_mul);
        let limit = self.client.engine()?.max_read();
        if bytes > limit {
            let problem =
                format!("a read of shape {shape:?} is too large: the limit is {limit} bytes");
            return Err(Error::too_large(problem).advise(remedy::READ_LESS));
        }
        Ok(bytes)
    }

    async fn fill_slab(
        self: Arc<Self>,
        regions: Vec<Region>,
        shape: Vec<u64>,
        bytes: u64,
        reuse: Option<Slab>,
    ) -> Result<Slab> {
        let (engine, budgets) = (self.client.engine()?.clone(), self.budgets()?);
        let (plan, data_type) = (self.plan_all(regions).await?, &self.metadata.descr.data_type);
        let budgets = if self.is_cached(&engine, &plan) { budgets.local() } else { budgets };
        let _permit = budgets.output(bytes).await;
        let output = Output::new(data_type.clone(), shape, plan.len(), reuse)?;
        let (array, span) = (self.clone(), Span::current());
        let read = Read { array, engine: engine.clone(), budgets, plan, output, span, _permit };
        let read = Arc::new(read);
        read.run().await?;
        let read = Arc::into_inner(read).ok_or_else(Error::task_lost)?;
        // Joining strings and checking booleans pass over the whole output.
        if bytes > RANGE_BYTES && (data_type.item_size().is_none() || data_type.has_booleans()) {
            return engine.compute(move || read.output.finish()).await;
        }
        read.output.finish()
    }
}

impl Read {
    async fn run(self: &Arc<Self>) -> Result<()> {
        let chunk_bytes = self.array.pipeline()?.chunk_bytes();
        let cached = self.engine.cache().is_some_and(|cache| cache.suits(chunk_bytes));
        if !cached && self.array.is_local() {
            return self.run_local().await;
        }
        if let Some(table) = self.array.table().filter(|_| !cached && !self.array.is_sharded()) {
            return Box::pin(self.run_table(table)).await;
        }
        let chunks_per_object = self.plan.len().div_ceil(self.plan.objects().max(1)) as u64;
        let bytes = chunk_bytes.saturating_mul(chunks_per_object);
        // A shard's first request may be all that it takes.
        let first_bytes = if self.array.is_sharded() { PARALLEL_FETCH_BYTES } else { RANGE_BYTES };
        let requests_per_object =
            if bytes >= PARALLEL_FETCH_BYTES { bytes / first_bytes } else { 1 };
        let requests = self.budgets.tasks(bytes / requests_per_object) as u64;
        let tasks = (requests / requests_per_object).max(2) as usize;
        let read = self.clone();
        on_tasks(self.plan.objects(), tasks, move |object| read.clone().fetch(object, cached)).await
    }

    async fn fetch(self: Arc<Self>, object: usize, cached: bool) -> Result<()> {
        match (self.array.is_sharded(), cached) {
            (true, true) => return Box::pin(self.read_cached_shard(object)).await,
            (true, false) => return Box::pin(self.shard_visit(object)?.run()).await,
            (false, _) => {}
        }
        let (task, extent) = self.locate(object);
        let Some(extent) = extent else { return self.fill_later(self.claim(task)?).await };
        let outcome = match cached {
            true => Box::pin(self.read_cached(&extent, task)).await,
            false => self.read_remote(&extent, task).await,
        };
        outcome.map_err(|error| extent.name_in(error))
    }
}
