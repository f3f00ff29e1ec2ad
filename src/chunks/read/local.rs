//! Reads files on the threads that decode them.

use std::ops::Range;
use std::sync::Arc;

use tracing::Span;

use super::{PARALLEL_FETCH_BYTES, RANGE_BYTES, Read};
use crate::codec::Fragments;
use crate::engine::{Engine, on_tasks, on_threads};
use crate::error::Result;
use crate::selection::ChunkSelection;
use crate::store::{ReadAt, Uninit};

/// Reading over a gap of this size costs about as much as one more system call.
const GAP: u64 = 4096;

impl Read {
    pub(super) async fn run_local(self: &Arc<Self>) -> Result<()> {
        let (read, pool) = (self.clone(), self.engine.pool());
        if !self.splits_chunks()? {
            return on_threads(pool, self.plan.len(), move |number| read.read_file(number)).await;
        }
        on_tasks(self.plan.len(), pool.threads(), move |number| read.clone().split_file(number))
            .await
    }

    /// Whether chunks are so few that threads would idle, or so large that one would hog a thread.
    fn splits_chunks(&self) -> Result<bool> {
        let (bytes, threads) =
            (self.chunks.pipeline()?.chunk_bytes(), self.engine.pool().threads());
        Ok(bytes >= 4 * PARALLEL_FETCH_BYTES
            || (bytes >= RANGE_BYTES && self.plan.len() < 2 * threads))
    }

    fn open(&self, key: &str) -> Result<Option<Counted>> {
        let span = self.span.in_scope(|| self.chunks.client.span("get", key));
        self.engine.counters().requests.add(1);
        let file = self.chunks.client.store.direct().map(|direct| direct.open(key)).transpose()?;
        Ok(file.flatten().map(|file| Counted { file, engine: self.engine.clone(), _span: span }))
    }

    fn read_file(&self, number: usize) -> Result<()> {
        let piece = self.plan.piece(number);
        let key = self.chunks.key(&piece.coords);
        let outcome = self.open(&key).and_then(|file| match file {
            Some(file) => self.chunks.pipeline()?.read(&file, &piece.part, &self.output),
            None => self.fill(&piece.part),
        });
        outcome.map_err(|error| self.chunks.error_at_key(&key, error))
    }

    async fn split_file(self: Arc<Self>, number: usize) -> Result<()> {
        let piece = self.plan.piece(number);
        let key = self.chunks.key(&piece.coords);
        let outcome = async {
            if (piece.part.len() as u64).saturating_mul(self.chunks.item_bytes()) < RANGE_BYTES {
                let read = self.clone();
                return self.engine.compute(move || read.read_file(number)).await;
            }
            let _permit = self.budgets.open_file().await;
            let (read, key) = (self.clone(), key.clone());
            match self.engine.compute(move || read.open(&key)).await? {
                Some(file) => self.decode_split(Arc::new(file), piece.part).await,
                None => self.fill_later(piece.part).await,
            }
        };
        outcome.await.map_err(|error| self.chunks.error_at_key(&key, error))
    }

    /// Decodes one chunk on all threads, if its encoding allows that.
    pub(super) async fn decode_split(
        self: &Arc<Self>,
        stored: Arc<dyn ReadAt>,
        part: ChunkSelection,
    ) -> Result<()> {
        let shared = Arc::new((self.clone(), stored, part));
        let job = shared.clone();
        let cut = self.chunks.compute(move |pipeline| {
            let (read, stored, part) = &*job;
            let mut head = Vec::new();
            let share =
                (stored.size() / (4 * read.engine.pool().threads() as u64)).clamp(GAP, RANGE_BYTES);
            loop {
                match pipeline.fragments(part, &head, stored.size(), GAP, share)? {
                    Fragments::Ready(fragments) => return Ok(fragments),
                    Fragments::NeedHead(len)
                        if len > head.len() as u64
                            && len <= stored.size().min(PARALLEL_FETCH_BYTES) =>
                    {
                        head.resize(len as usize, 0);
                        stored.read_at(0, &mut head)?;
                    }
                    _ => return pipeline.read(&**stored, part, &read.output).map(|()| Vec::new()),
                }
            }
        });
        let fragments = cut.await?;
        on_threads(self.engine.pool(), fragments.len(), move |number| {
            let (read, stored, part) = &*shared;
            read.chunks.pipeline()?.read_fragment(&fragments[number], &**stored, part, &read.output)
        })
        .await
    }
}

/// A file whose reads show in the engine's statistics, and whose span lasts while it is open.
struct Counted {
    file: Arc<dyn ReadAt>,
    engine: Engine,
    _span: Span,
}

impl ReadAt for Counted {
    fn size(&self) -> u64 {
        self.file.size()
    }

    fn read_uninit<'a>(&self, offset: u64, buffer: &'a mut Uninit) -> Result<&'a mut [u8]> {
        self.engine.counters().bytes_read.add(buffer.len() as u64);
        self.file.read_uninit(offset, buffer)
    }

    fn lend(&self, range: Range<u64>) -> Option<&[u8]> {
        self.file
            .lend(range)
            .inspect(|lent| self.engine.counters().bytes_read.add(lent.len() as u64))
    }
}
