//! Copies chunks as they are stored: in their objects, or into and out of shards.

use std::collections::BTreeMap;
use std::sync::Arc;

use futures::{StreamExt, TryStreamExt, stream};

use super::plan::ArrayCopy;
use super::transfer::{MAX_BYTES_IN_FLIGHT, ObjectFilter, Transfer};
use crate::chunks::grid::{Cells, Coords};
use crate::chunks::{ArraySnapshot, ObjectBody, PendingShard};
use crate::error::{Error, ErrorKind, Result};
use crate::ops::inventory::{self, Candidates, Stored};
use crate::ops::progress::ProgressSteps;
use crate::store::Upload;

/// The most of a shard's chunks that is fetched in one go.
const MAX_BATCH_BYTES: u64 = 8 << 20;

/// The most that a shard takes on its way, whatever its size: the ranges that come in, and the parts
/// that go out.
const STREAMING_BYTES: u64 = 64 << 20;

/// Chunks of one source object, and their stored size.
type Batch = (Vec<Coords>, u64);

/// How many things of this size to work on at once.
fn concurrency(array: &ArraySnapshot, bytes: u64, min: u64) -> Result<usize> {
    Ok(array
        .client
        .engine()?
        .max_requests()
        .min((MAX_BYTES_IN_FLIGHT / bytes.max(1)).max(min) as usize))
}

pub(super) async fn move_objects<'a>(
    transfer: &Transfer,
    ArrayCopy { source, dest, .. }: &ArrayCopy,
    wanted: &ObjectFilter,
    steps: impl FnOnce(u64) -> ProgressSteps<'a>,
) -> Result<()> {
    let mut objects = Candidates::list(source).await?;
    let steps = match &mut objects.listed {
        Some(listed) => {
            listed.retain(|(coords, _)| wanted.contains(coords));
            steps(listed.len() as u64)
        }
        None => steps(transfer.share_of(objects.count())),
    };
    let (source, step) = (&objects.array.clone(), &|| steps.step());
    if let Some(listed) = objects.listed.take_if(|_| source.gathers()) {
        let mover = &Mover { transfer, source: source.clone(), dest, wanted };
        let move_batch = |batch: Batch| async move {
            let count = batch.0.len();
            mover.unpack(vec![batch]).await.map(|()| (0..count).for_each(|_| step()))
        };
        let moves = stream::iter(inventory::batches(listed, mover.window() / 4)).map(move_batch);
        moves.buffer_unordered(4).boxed().try_collect::<()>().await?;
        steps.finish();
        return Ok(());
    }
    let move_object = |(coords, size): Stored| async move {
        let bytes = if source.is_sharded() { size.min(STREAMING_BYTES) } else { size };
        let (_permit, key) = (transfer.reserve(bytes).await, dest.key(&coords));
        match source.stream_object(&coords).await? {
            Some(ObjectBody { size, first, .. }) if first.len() as u64 == size => {
                dest.client.put(&key, Some(&dest.folder), first).await?
            }
            Some(ObjectBody { size, first, rest }) => {
                let body = stream::iter([Ok(first)]).chain(rest).boxed();
                dest.client.upload(&key, Upload { body, size_hint: Some(size) }).await?
            }
            None => {}
        }
        step();
        Ok::<_, Error>(())
    };
    let concurrency = concurrency(source, objects.largest(), 4)?;
    let objects = objects.into_objects().filter(|(coords, _)| wanted.contains(coords));
    stream::iter(objects)
        .map(move_object)
        .buffer_unordered(concurrency)
        .boxed()
        .try_collect::<()>()
        .await?;
    steps.finish();
    Ok(())
}

pub(super) async fn move_chunks<'a>(
    transfer: &Transfer,
    array: &ArrayCopy,
    wanted: &ObjectFilter,
    steps: impl FnOnce(u64) -> ProgressSteps<'a>,
) -> Result<()> {
    let (source, objects) = inventory::stored_objects(&array.source).await?;
    // A block is a box of new objects as large as an old one, so that no index is read often.
    let lengths = source.metadata.object_shape().iter().zip(array.dest.metadata.object_shape());
    let size: Vec<u64> = lengths.map(|(old, &new)| old.div_ceil(new)).collect();
    let mut blocks = BTreeMap::<Coords, Vec<Stored>>::new();
    for object in objects.into_iter().filter(|(coords, _)| wanted.needs(array, coords)) {
        for block in array.objects_reached(&object.0).coarsen(&size).into_places() {
            blocks.entry(block).or_default().push(object.clone());
        }
    }
    let steps = steps(blocks.len() as u64);
    let (mover, step) = (&Mover { transfer, source, dest: &array.dest, wanted }, &|| steps.step());
    let grid = Cells::of(&array.dest.metadata);
    let move_block = |(block, objects): (Coords, Vec<Stored>)| {
        let block = Cells::at(&block).refine(&size, &grid);
        async move { mover.move_block(&block, objects).await.map(|()| step()) }
    };
    let bytes = array.source.object_bytes().max(array.dest.object_bytes());
    let moves = stream::iter(blocks).map(move_block).buffer_unordered(concurrency(
        &array.source,
        bytes,
        4,
    )?);
    moves.boxed().try_collect::<()>().await?;
    steps.finish();
    Ok(())
}

struct Mover<'a> {
    transfer: &'a Transfer,
    source: Arc<ArraySnapshot>,
    dest: &'a Arc<ArraySnapshot>,
    wanted: &'a ObjectFilter,
}

impl Mover<'_> {
    /// Makes the new objects of a block, from the old ones that reach into it.
    async fn move_block(&self, block: &Cells, objects: Vec<Stored>) -> Result<()> {
        let Mover { source, dest, wanted, .. } = self;
        let max_requests = source.client.engine()?.max_requests();
        let mut contents = match source.gathers() {
            true => stream::iter([Ok(objects)]).boxed(),
            false => {
                let contents =
                    stream::iter(objects).map(|object| inventory::chunks_in(source, object));
                contents.buffered(max_requests).boxed()
            }
        };
        // By their new shard, if they get one.
        let mut batches = BTreeMap::<Option<Coords>, Vec<Batch>>::new();
        while let Some(chunks) = contents.try_next().await? {
            let mut by_shard = BTreeMap::<_, Vec<Stored>>::new();
            for chunk in chunks {
                let object = wanted.object_of(&chunk.0);
                if block.contains(&object) && wanted.contains(&object) {
                    by_shard.entry(dest.is_sharded().then_some(object)).or_default().push(chunk);
                }
            }
            for (shard, chunks) in by_shard {
                batches
                    .entry(shard)
                    .or_default()
                    .extend(inventory::batches(chunks, self.window() / 4));
            }
        }
        let store = |(shard, batches)| async move {
            match shard {
                Some(shard) => self.pack(shard, batches).await,
                None => self.unpack(batches).await,
            }
        };
        let stores = stream::iter(batches).map(store);
        stores
            .buffer_unordered(concurrency(dest, dest.object_bytes(), 4)?)
            .boxed()
            .try_collect()
            .await
    }

    /// How many bytes of chunks are on their way to one shard, or from one.
    fn window(&self) -> u64 {
        (4 * MAX_BATCH_BYTES).min(self.transfer.memory / 2)
    }

    async fn pack(&self, shard: Coords, batches: Vec<Batch>) -> Result<()> {
        let sizes = || batches.iter().map(|&(_, size)| size);
        let (total, largest) = (sizes().fold(0, u64::saturating_add), sizes().max().unwrap_or(0));
        let _permit =
            self.transfer.reserve(total.saturating_mul(2).min(STREAMING_BYTES).max(largest)).await;
        let max_requests = self.source.client.engine()?.max_requests();
        let concurrency = max_requests.min((self.window() / largest.max(1)).max(1) as usize);
        let fetches = stream::iter(batches).map(|(chunks, _)| self.fetch(chunks));
        let mut fetches = fetches.buffer_unordered(concurrency).boxed();
        let mut pending = PendingShard::replacing(self.dest, shard.clone());
        while let Some(chunks) = fetches.try_next().await? {
            // In a shard it would pass for an absent one.
            if let Some((coords, _)) = chunks.iter().find(|(_, bytes)| bytes.is_empty()) {
                return Err(self.error_at(coords, Error::corrupt("the chunk is empty")));
            }
            pending.put_encoded(chunks).await?;
        }
        pending.commit().await.map_err(|error| self.dest.error_at(&shard, error))
    }

    async fn unpack(&self, batches: Vec<Batch>) -> Result<()> {
        let (dest, max_requests) = (self.dest, self.dest.client.engine()?.max_requests());
        let put = |(coords, bytes): (Coords, Vec<u8>)| async move {
            dest.client.put(&dest.key(&coords), Some(&dest.folder), bytes.into()).await
        };
        let move_batch = |(chunks, size): Batch| async move {
            let _permit = self.transfer.reserve(size.saturating_mul(2)).await;
            let puts = stream::iter(self.fetch(chunks).await?).map(put);
            puts.buffer_unordered(max_requests).boxed().try_collect::<()>().await
        };
        stream::iter(batches).map(move_batch).buffer_unordered(4).boxed().try_collect().await
    }

    async fn fetch(&self, chunks: Vec<Coords>) -> Result<Vec<(Coords, Vec<u8>)>> {
        let fetched = self.source.fetch_chunks(&chunks).await?;
        let present = |(coords, bytes): (Coords, Option<Vec<u8>>)| match bytes {
            Some(bytes) => Ok((coords, bytes)),
            None => {
                let problem = "a chunk was listed, but has gone";
                Err(self.error_at(&coords, Error::new(ErrorKind::NotFound, problem)))
            }
        };
        chunks.into_iter().zip(fetched).map(present).collect()
    }

    fn error_at(&self, chunk: &[u64], error: Error) -> Error {
        let object = self.source.shards().map_or_else(|_| chunk.to_vec(), |it| it.shard(chunk));
        self.source.error_at(&object, error)
    }
}
