//! The read loop: plan, fetch, and decode into the output.

mod cached;
mod in_place;
mod local;
mod remote;
mod stream;

use std::sync::Arc;

use tracing::{Instrument, Span, debug_span};

use crate::chunks::{ArraySnapshot, missing_chunk};
use crate::codec::Output;
use crate::engine::{Budgets, Engine, Permit, on_own_task, on_tasks};
use crate::error::{Error, ErrorKind, Result};
use crate::selection::{ChunkSelection, Plan, Region};
use crate::slab::Slab;

/// A chunk of this size is worth fetching as parallel ranges, and sharing among threads.
const PARALLEL_FETCH_BYTES: u64 = 8 << 20;
/// The size of one such range, or of one thread's share.
const RANGE_BYTES: u64 = 2 << 20;

/// One read. Workers share it, so the output and its permit outlive a dropped future.
struct Read {
    chunks: Arc<ArraySnapshot>,
    engine: Engine,
    budgets: Budgets,
    plan: Plan,
    output: Output,
    /// Whether a chunk may be fetched as several ranges.
    in_ranges: bool,
    /// The parent of the spans that worker threads make.
    span: Span,
    _room: Permit,
}

impl ArraySnapshot {
    /// Reads a region, into the memory of `reuse` if that is fit for it.
    pub async fn read(self: &Arc<Self>, region: &Region, reuse: Option<Slab>) -> Result<Slab> {
        let read = async {
            if let Some(bits) = self.metadata.descr.data_type.packed_bits() {
                return self.read_packed(region, bits as u64).await;
            }
            self.read_items(region, reuse).await
        };
        read.instrument(debug_span!("read", place = %self.url()))
            .await
            .map_err(|error| error.at(self.url()))
    }

    async fn read_items(self: &Arc<Self>, region: &Region, reuse: Option<Slab>) -> Result<Slab> {
        self.pipeline()?;
        let (bytes, limit) =
            (region.len().saturating_mul(self.item_bytes()), self.client.engine()?.max_read());
        if bytes > limit {
            let problem = format!(
                "a read of shape {:?} is too large: the limit is {limit} bytes",
                region.shape()
            );
            return Err(Error::too_large(problem)
                .advise("select less, read a stream, or raise the engine's `max_read`"));
        }
        if let Some(slab) = self.borrow(region).await? {
            return Ok(slab);
        }
        let (chunks, region) = (self.clone(), region.clone());
        let read = async move {
            match chunks.attempt(&region, bytes, reuse, true).await {
                // A chunk changed between two of its ranges. Whole chunks cannot lose that race.
                Err(error) if error.kind() == ErrorKind::Conflict && !chunks.client.is_layout => {
                    chunks.attempt(&region, bytes, None, false).await
                }
                outcome => outcome,
            }
        };
        on_own_task(read).await
    }

    async fn attempt(
        self: &Arc<Self>,
        region: &Region,
        bytes: u64,
        reuse: Option<Slab>,
        in_ranges: bool,
    ) -> Result<Slab> {
        let engine = self.client.engine()?.clone();
        let budgets = self.client.budgets()?;
        let _room = budgets.output(bytes).await;
        let output = Output::new(self.metadata.descr.data_type.clone(), region.shape(), reuse)?;
        let plan = Plan::new(region, &self.metadata.chunks);
        let read = Arc::new(Read {
            chunks: self.clone(),
            engine: engine.clone(),
            budgets,
            plan,
            output,
            in_ranges,
            span: Span::current(),
            _room,
        });
        read.run().await?;
        let read = Arc::into_inner(read).ok_or_else(Error::task_lost)?;
        // Joining strings and checking booleans pass over the whole output.
        let data_type = &self.metadata.descr.data_type;
        if bytes > RANGE_BYTES && (data_type.item_size().is_none() || data_type.has_booleans()) {
            return engine.compute(move || read.output.finish()).await;
        }
        read.output.finish()
    }
}

impl Read {
    async fn run(self: &Arc<Self>) -> Result<()> {
        let chunk_bytes = self.chunks.pipeline()?.chunk_bytes();
        let cached = self.engine.cache().is_some_and(|cache| cache.suits(chunk_bytes));
        if !cached && self.chunks.client.store.direct().is_some() {
            return self.run_local().await;
        }
        let requests_per_chunk =
            if chunk_bytes >= PARALLEL_FETCH_BYTES { chunk_bytes / RANGE_BYTES } else { 1 };
        let tasks = (self.budgets.tasks(chunk_bytes / requests_per_chunk) as u64
            / requests_per_chunk)
            .max(2);
        let read = self.clone();
        let read_piece = move |number| {
            let read = read.clone();
            async move {
                let piece = read.plan.piece(number);
                let key = read.chunks.key(&piece.coords);
                let outcome = match cached {
                    true => Box::pin(read.read_cached(&key, piece.part)).await,
                    false => read.read_remote(&key, piece.part).await,
                };
                outcome.map_err(|error| read.chunks.error_at_key(&key, error))
            }
        };
        on_tasks(self.plan.len(), tasks as usize, read_piece).await
    }

    fn fill(&self, part: &ChunkSelection) -> Result<()> {
        if self.chunks.client.policy.strict {
            return Err(missing_chunk());
        }
        self.chunks.pipeline()?.fill(part, &self.output);
        Ok(())
    }

    async fn fill_later(self: &Arc<Self>, part: ChunkSelection) -> Result<()> {
        let read = self.clone();
        self.chunks.compute(move |_| read.fill(&part)).await
    }
}
