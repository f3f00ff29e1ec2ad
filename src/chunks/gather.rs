//! Gets the chunks that a table points to, with neighbours in one request and targets in parallel.

use std::collections::BTreeMap;
use std::sync::Arc;

use super::batch::{Batch, merge};
use super::extent::{MAX_GAP_BYTES, RANGE_BYTES};
use super::grid::Coords;
use super::section::Section;
use super::snapshot::ArraySnapshot;
use super::table::{ChunkTable, Reference, Target};
use crate::engine::{Engine, on_tasks, on_threads};
use crate::error::{Error, Result};
use crate::store::{Get, ReadAt};

/// Gets the number of a wanted chunk, and its stored bytes unless it is absent.
type Visitor = dyn Fn(usize, Option<&dyn ReadAt>) -> Result<()> + Send + Sync;

/// Shows chunks of a table to a visitor, once each, on a worker thread.
pub(super) struct Gather {
    pub array: Arc<ArraySnapshot>,
    pub engine: Engine,
    pub table: Arc<dyn ChunkTable>,
    pub chunks: Vec<Coords>,
    pub references: Vec<Option<Reference>>,
    pub visitor: Box<Visitor>,
}

/// What one request fetches. A whole target is one chunk, and has an empty range.
type Request = (Arc<str>, Batch);

impl Gather {
    /// Visits the chunks of these numbers.
    pub async fn run(self: &Arc<Self>, numbers: Vec<usize>) -> Result<()> {
        let (mut at_hand, mut requests) = (Vec::new(), Vec::<Request>::new());
        let mut by_target = BTreeMap::<&Arc<str>, Vec<Batch>>::new();
        let limit = self.array.object_limit();
        for number in numbers {
            let alone = |range| Batch { range, numbers: vec![number] };
            match &self.references[number] {
                Some(Reference::At(_, Some(range))) if range.end - range.start > limit => {
                    return Err(self.error_at(number, Error::oversized(limit)));
                }
                Some(Reference::At(target, Some(range))) => {
                    by_target.entry(target).or_default().push(alone(range.clone()))
                }
                Some(Reference::At(target, None)) => requests.push((target.clone(), alone(0..0))),
                _ => at_hand.push(number),
            }
        }
        for (target, mut batches) in by_target {
            merge(&mut batches, MAX_GAP_BYTES);
            requests.extend(batches.into_iter().map(|batch| (target.clone(), batch)));
        }
        let bytes = |(_, Batch { range, .. }): &Request| match range.is_empty() {
            true => self.array.chunk_bytes(),
            false => range.end - range.start,
        };
        let largest = requests.iter().map(bytes).max().unwrap_or(RANGE_BYTES);
        let (count, tasks) = (requests.len(), self.array.budgets()?.tasks(largest));
        let shared = Arc::new((self.clone(), requests));
        let fetch = move |number: usize| {
            let shared = shared.clone();
            async move {
                let (this, (target, batch)) = (&shared.0, &shared.1[number]);
                let outcome = this.fetch(target, batch).await;
                outcome
                    .map_err(|error| this.error_at(batch.numbers[batch.numbers.len() - 1], error))
            }
        };
        let (this, len) = (self.clone(), at_hand.len());
        let visit = move |at: usize| match &this.references[at_hand[at]] {
            Some(Reference::Inline(bytes)) => this.visit(at_hand[at], Some(bytes)),
            _ => this.visit(at_hand[at], None),
        };
        let near = self.array.for_chunks(&self.engine, len, visit);
        tokio::try_join!(near, on_tasks(count, tasks, fetch)).map(drop)
    }

    async fn fetch(self: &Arc<Self>, target: &str, Batch { range, numbers }: &Batch) -> Result<()> {
        let (this, target) = (self.clone(), self.table.resolve(target).await?);
        let (count, numbers) = (numbers.len(), numbers.clone());
        if target.client.store.direct().is_some() {
            // Each chunk is read as far as it is needed, and no gap is.
            let _permit = target.client.budgets()?.open_file().await;
            let (engine, target) = (self.engine.clone(), Arc::new(target));
            let opened = target.clone();
            let file = self.engine.compute(move || opened.open(&engine)).await?;
            let visit = move |at: usize| this.visit_in(numbers[at], &target, &*file, 0);
            return on_threads(self.engine.pool(), count, visit).await;
        }
        let (start, within) = (range.start, (!range.is_empty()).then(|| range.clone()));
        let limit = if range.is_empty() { self.array.object_limit() } else { u64::MAX };
        let reply = target.fetch(within, Get::default(), limit, Some(&self.engine)).await?;
        let visit = move |at: usize| this.visit_in(numbers[at], &target, &reply, start);
        self.array.for_chunks(&self.engine, count, visit).await
    }

    /// `part` is the target from `start` on.
    fn visit_in(
        &self,
        number: usize,
        target: &Target,
        part: &dyn ReadAt,
        start: u64,
    ) -> Result<()> {
        let range = match &self.references[number] {
            Some(Reference::At(_, Some(range))) => range.start - start..range.end - start,
            _ => 0..part.size(),
        };
        target.check_holds(&range, part.size()).map_err(|error| self.error_at(number, error))?;
        self.visit(number, Some(&Section { whole: part, range }))
    }

    fn visit(&self, number: usize, stored: Option<&dyn ReadAt>) -> Result<()> {
        let limit = self.array.object_limit();
        let outcome = match stored.is_some_and(|stored| stored.size() > limit) {
            true => Err(Error::oversized(limit)),
            false => (self.visitor)(number, stored),
        };
        outcome.map_err(|error| self.error_at(number, error))
    }

    fn error_at(&self, number: usize, error: Error) -> Error {
        self.array.error_at(&self.chunks[number], error)
    }
}
