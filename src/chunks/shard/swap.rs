//! Puts an edited shard in the place of the old one.

use std::sync::Arc;

use super::edit::{Coverage, ShardEdit};
use super::open::OpenShard;
use super::rebuild::{Rebuild, Sink};
use super::spool::{MAX_BYTES_IN_MEMORY, Spool};
use crate::chunks::extent::{Extent, Pin};
use crate::chunks::snapshot::ArraySnapshot;
use crate::engine::{Budgets, REOPENS, Update};
use crate::error::{Error, Mark, Result};
use crate::remedy;
use crate::store::{
    ByteRange, Condition, Direct, Put, ReadAt, StagedWriter, Upload, blocking, split,
};

/// What a local shard is taken to hold in memory, for each thread.
const LOCAL_BYTES_PER_THREAD: u64 = 2 << 20;

/// Edits of one shard that are stored in one step.
pub(super) struct Swap {
    array: Arc<ArraySnapshot>,
    budgets: Budgets,
    key: String,
    edits: Vec<Arc<ShardEdit>>,
    coverage: Coverage,
}

/// How one attempt ended.
enum Attempt {
    Stored,
    Lost,
    /// The shard would hold no chunk, and may be left out.
    Empty,
}

impl Swap {
    pub fn new(
        array: &Arc<ArraySnapshot>,
        key: String,
        edits: Vec<Arc<ShardEdit>>,
    ) -> Result<Swap> {
        let coverage = edits.iter().map(|edit| edit.coverage).max().unwrap_or(Coverage::Part);
        Ok(Swap { array: array.clone(), budgets: array.client.budgets()?, key, edits, coverage })
    }

    pub async fn run(&self) -> Result<()> {
        let (client, key) = (&self.array.client, &self.key);
        let is_alone =
            client.policy.single_writer || self.edits.iter().all(|edit| edit.is_exclusive);
        let is_guarded = self.coverage != Coverage::Whole && !is_alone;
        let update = is_guarded.then(|| Update::new(client, key, self.max_swap_bytes()?));
        let mut update = update.transpose()?.map(|update| update.beneath(&self.array.folder));
        let mut reads =
            self.coverage == Coverage::Part || (self.coverage == Coverage::ToEdge && !is_guarded);
        let mut stores_empty = !self.array.skips_fill();
        let mut reopens = 1..REOPENS;
        loop {
            let attempt = match (client.store.direct(), &mut update) {
                (Some(_), update) => self.replace_file(update.as_mut(), reads, stores_empty).await,
                (None, Some(update)) => self.compare_and_swap(update, reads, stores_empty).await,
                (None, None) => client.retrying(key, || self.overwrite(reads, stores_empty)).await,
            };
            client.engine()?.indexes().forget(&client.describe(key));
            if attempt.as_ref().is_err_and(|error| error.is(Mark::Stale))
                && reopens.next().is_some()
            {
                continue;
            }
            match attempt? {
                Attempt::Stored => return Ok(()),
                Attempt::Lost => reads = true,
                Attempt::Empty if self.array.leave_out(key).await? => return Ok(()),
                Attempt::Empty => stores_empty = true,
            }
        }
    }

    /// The sink with the new shard in it, unless that is empty and need not be stored.
    async fn rebuild<S: Sink>(
        &self,
        old: Option<Arc<dyn ReadAt>>,
        sink: S,
        stores_empty: bool,
    ) -> Result<Option<S>> {
        let mut rebuild =
            Rebuild { array: self.array.clone(), edits: self.edits.clone(), old: None };
        if let Some(old) = old {
            let array = self.array.clone();
            let open = move || OpenShard::read(&array.shards()?.layout, old);
            rebuild.old = Some(self.array.compute_shard(open).await?);
        }
        let (sink, has_chunks) = rebuild.write_to(sink).await?;
        Ok((has_chunks || stores_empty).then_some(sink))
    }

    /// Streams the new shard into a file beside the old one.
    async fn replace_file(
        &self,
        mut update: Option<&mut Update<'_>>,
        reads: bool,
        stores_empty: bool,
    ) -> Result<Attempt> {
        let (client, engine) = (&self.array.client, self.array.client.engine()?);
        if let Some(update) = update.as_mut().filter(|_| reads) {
            update.wait().await?;
        }
        let per_thread = LOCAL_BYTES_PER_THREAD.max(self.array.chunk_bytes());
        let bytes = per_thread.saturating_mul(engine.pool().threads() as u64);
        let _buffer = self.budgets.buffer(bytes.min(self.array.object_bytes())).await;
        let (permit, is_guarded) = (self.budgets.write().await, update.is_some());
        let open = self.on_disk(move |disk, key, folder| {
            let old = match (reads, is_guarded) {
                (false, _) => None,
                (true, false) => disk.open(key)?.map(|file| (file, None)),
                (true, true) => disk.open_for_update(key)?.map(|(file, at)| (file, Some(at))),
            };
            Ok((old, disk.stage_empty(key, Some(folder))?))
        });
        let (old, staged) = open.await?;
        let (old, version) = old.unzip();
        let condition = match update.as_mut() {
            Some(update) => update.expect(version)?,
            None => Condition::Always,
        };
        let Some(mut staged) = self.rebuild(old, Counted(staged, 0), stores_empty).await? else {
            return Ok(Attempt::Empty);
        };
        engine.counters().requests.add(1 + u64::from(reads));
        engine.counters().bytes_written.add(staged.1);
        let outdated = client.outdate(&self.key)?;
        let commit = self.on_disk(move |disk, key, _| {
            let outcome = staged.0.commit(&condition).and_then(|()| disk.sync_folder(split(key).0));
            drop((staged, outdated, permit));
            outcome
        });
        match update {
            Some(update) => update.settle(commit.await).map(Attempt::from_stored),
            None => commit.await.map(|()| Attempt::Stored),
        }
    }

    /// `work` gets the shard's key and the array's folder.
    async fn on_disk<T: Send + 'static>(
        &self,
        work: impl FnOnce(&dyn Direct, &str, &str) -> Result<T> + Send + 'static,
    ) -> Result<T> {
        let (array, key) = (self.array.clone(), self.key.clone());
        blocking(move || {
            work(array.client.store.direct().ok_or_else(Error::task_lost)?, &key, &array.folder)
        })
        .await
    }

    /// The largest shard that one guarded put takes. It is in memory twice: old and new.
    fn max_swap_bytes(&self) -> Result<u64> {
        Ok((self.array.client.engine()?.memory() / 4).max(MAX_BYTES_IN_MEMORY))
    }

    async fn compare_and_swap(
        &self,
        update: &mut Update<'_>,
        reads: bool,
        stores_empty: bool,
    ) -> Result<Attempt> {
        let limit = self.max_swap_bytes()?;
        let too_large = || {
            Error::too_large(format_args!(
                "this write covers only part of a shard of over {limit} bytes, which is more than \
                 this store can swap safely within the engine's memory"
            ))
            .advise(format_args!(
                "write whole shards, use smaller ones, {}, or, if nothing else writes here, set {}",
                remedy::MORE_MEMORY,
                remedy::switch("single_writer")
            ))
        };
        let bytes = self.array.object_bytes().min(limit);
        let (old, _permit) = match reads {
            false => (None, self.budgets.buffer(bytes).await),
            true => match update.read_with_buffer(2 * bytes).await {
                Err(error) if error.is(Mark::Oversized) => return Err(too_large()),
                outcome => outcome?,
            },
        };
        let old = old.map(|old| Arc::new(old) as _);
        let Some(spool) = self.rebuild(old, Spool::default(), stores_empty).await? else {
            return Ok(Attempt::Empty);
        };
        if spool.size() > limit {
            return Err(too_large());
        }
        update.put(spool.into_bytes().await?, None).await.map(Attempt::from_stored)
    }

    /// Stores a shard of any size, whatever is there by then.
    async fn overwrite(&self, reads: bool, stores_empty: bool) -> Result<Attempt> {
        let (client, key) = (&self.array.client, &self.key);
        let bytes = self.array.object_bytes().min(2 * MAX_BYTES_IN_MEMORY);
        let mut permit = self.budgets.buffer(bytes * (1 + u64::from(reads))).await;
        let old = if reads { self.download().await? } else { None };
        let Some(spool) = self.rebuild(old, Spool::default(), stores_empty).await? else {
            return Ok(Attempt::Empty);
        };
        let size = spool.size();
        if size > MAX_BYTES_IN_MEMORY {
            let upload = Upload { body: Arc::new(spool).into_stream(), size_hint: Some(size) };
            return client.upload(key, upload).await.map(|()| Attempt::Stored);
        }
        permit.shrink_to(size);
        let put = Put::new(spool.into_bytes().await?);
        client.put_once(key, Some(&self.array.folder), put).await.map(|()| Attempt::Stored)
    }

    async fn download(&self) -> Result<Option<Arc<dyn ReadAt>>> {
        let extent = Extent::at_key(self.array.client.clone(), self.key.clone(), false);
        let first = extent.fetch(ByteRange::Bounded(0..MAX_BYTES_IN_MEMORY), u64::MAX).await?;
        let Some(first) = first else { return Ok(None) };
        if first.is_whole() {
            return Ok(Some(Arc::new(first)));
        }
        let (extent, size) = (extent.pinned(Pin::of(&first)), first.size);
        let (spool, mut piece) = (Arc::new(Spool::default()), Vec::from(first.content));
        while !piece.is_empty() {
            let target = spool.clone();
            blocking(move || target.append(&piece)).await?;
            let next = spool.size()..size.min(spool.size() + MAX_BYTES_IN_MEMORY);
            piece = extent.join(next, Vec::new()).await?;
        }
        Ok(Some(spool))
    }
}

impl Attempt {
    fn from_stored(is_stored: bool) -> Attempt {
        if is_stored { Attempt::Stored } else { Attempt::Lost }
    }
}

/// A staged file, and the bytes that it has got.
struct Counted(Box<dyn StagedWriter>, u64);

impl Sink for Counted {
    fn append(&mut self, bytes: &[u8]) -> Result<()> {
        self.1 += bytes.len() as u64;
        self.0.append(bytes)
    }

    fn overwrite(&mut self, offset: u64, bytes: &[u8]) -> Result<()> {
        self.0.write_at(offset, bytes)
    }
}
