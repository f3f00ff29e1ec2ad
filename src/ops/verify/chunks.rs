//! Decodes the chunks of one array.

use std::sync::Arc;

use futures::{StreamExt, TryStreamExt, future, stream};

use super::keys;
use super::report::ReportBuilder;
use crate::chunks::grid::{Cells, Coords};
use crate::chunks::{ArraySnapshot, Traversal};
use crate::codec::{Output, Pipeline};
use crate::dtype::DataType;
use crate::error::{Error, ErrorKind, Result};
use crate::metadata::{ArrayMetadata, KeyEncoding};
use crate::ops::inventory;
use crate::ops::progress::ProgressTracker;
use crate::remedy;
use crate::selection::Plan;
use crate::store::{ReadAt, join};

/// How many decoded bytes of one array are worked on at once.
const MAX_BYTES_IN_FLIGHT: u64 = 32 << 20;

/// How many stored bytes of a shard's chunks are fetched at once.
const MAX_BATCH_BYTES: u64 = 16 << 20;

pub(super) async fn check(
    array: &Arc<ArraySnapshot>,
    listed: Option<Vec<Coords>>,
    progress: &ProgressTracker,
    log: &ReportBuilder,
) -> Result<()> {
    if array.is_whole_file() {
        return check_file(array, progress, log).await;
    }
    let listed = match array.table() {
        None => listed,
        Some(_) => {
            let Some(all) = log.record_damage(array.list_objects().await)? else { return Ok(()) };
            let grid = Cells::of(&array.metadata);
            Some(all.into_iter().map(|(at, _)| at).filter(|at| grid.contains(at)).collect())
        }
    };
    let (grid, is_listed) = (Cells::of(&array.metadata), listed.is_some());
    let count = listed.as_ref().map_or(grid.count(), |listed| listed.len() as u64);
    let steps = progress.steps(inventory::value_bytes(array), count);
    let usable =
        array.pipeline().and_then(|_| array.is_sharded().then(|| array.shards()).transpose());
    if log.record_damage(usable.map_err(cannot_decode))?.is_none() {
        steps.finish();
        return Ok(());
    }
    if array.client.policy.strict && count < grid.count() {
        let what = if array.is_sharded() { "shards" } else { "chunks" };
        let problem = format!(
            "{} {what} are absent, and {} is set",
            grid.count() - count,
            remedy::switch("strict")
        );
        log.fault(Error::new(ErrorKind::MissingChunk, problem).at(array.url()));
    }
    let array =
        &listed.as_deref().map_or_else(|| array.clone(), |all| array.with_listing(all.into()));
    let objects = match listed {
        Some(listed) => stream::iter(listed).boxed(),
        None => stream::iter(grid.into_places()).boxed(),
    };
    let max_requests = array.client.engine()?.max_requests();
    let bytes = array.object_bytes().min(array.chunk_bytes().max(MAX_BATCH_BYTES));
    let concurrency = max_requests.min((MAX_BYTES_IN_FLIGHT / bytes.max(1)).max(2) as usize);
    let check = |coords: Coords| async move {
        match array.is_sharded() {
            true => check_shard(array, &coords, log).await,
            false => check_chunk(array, coords, log).await,
        }
    };
    let checks = objects.map(check).buffer_unordered(concurrency);
    let step = |any: bool, found: bool| {
        steps.step();
        future::ok(any || found)
    };
    if !checks.boxed().try_fold(false, step).await? && !is_listed {
        try_other_separator(array, log).await?;
    }
    steps.finish();
    Ok(())
}

fn cannot_decode(error: Error) -> Error {
    error.context("the array cannot be decoded")
}

/// Says whether the chunk is stored.
async fn check_chunk(
    array: &Arc<ArraySnapshot>,
    coords: Coords,
    log: &ReportBuilder,
) -> Result<bool> {
    let fetched = array.fetch_object(&coords).await;
    let is_absent = fetched
        .as_ref()
        .map_or_else(|error| error.kind() == ErrorKind::MissingChunk, Option::is_none);
    if let Some(stored) = log.record_damage(fetched)?.flatten() {
        let (at, chunks) = (coords.clone(), array.clone());
        let work =
            move |pipeline: &Pipeline| Ok(decode(pipeline, &chunks.metadata, &coords, &stored));
        if let Err(error) = array.compute(work).await? {
            log.fault(array.error_at(&at, error));
        }
    }
    if !is_absent {
        log.count_chunk();
    }
    Ok(!is_absent)
}

/// Checks a shard's index and each of its chunks. Says whether the shard is stored.
async fn check_shard(
    array: &Arc<ArraySnapshot>,
    shard: &[u64],
    log: &ReportBuilder,
) -> Result<bool> {
    let Some(chunks) = log.record_damage(array.chunks_in_shard(shard).await)? else {
        return Ok(true);
    };
    let (is_stored, mut chunks) = (chunks.is_some(), chunks.unwrap_or_default());
    if (chunks.len() as u64) < inventory::chunk_grid(array, shard).count() {
        log.record_damage(array.allow_absent(shard))?;
    }
    let fault = |chunk: &[u64], error: Error| {
        log.fault(array.error_at(shard, array.error_in_chunk(chunk, error)));
    };
    chunks.retain(|(chunk, size)| {
        log.count_chunk();
        array.check_stored_len(*size).map_err(|error| fault(chunk, error)).is_ok()
    });
    for (batch, _) in inventory::batches(chunks, MAX_BATCH_BYTES) {
        let (this, coords) = (array.clone(), batch.clone());
        let check = move |number: usize, stored: &dyn ReadAt| {
            Ok(decode(this.pipeline()?, &this.metadata, &coords[number], stored))
        };
        let outcomes = log.record_damage(array.map_chunks(&batch, check).await)?;
        for (chunk, outcome) in batch.iter().zip(outcomes.unwrap_or_default()) {
            if let Some(Err(error)) = outcome {
                fault(chunk, error);
            }
        }
    }
    Ok(is_stored)
}

fn decode(
    pipeline: &Pipeline,
    array: &ArrayMetadata,
    coords: &[u64],
    stored: &dyn ReadAt,
) -> Result<()> {
    let (chunk, data_type) = (pipeline.decode(stored)?, &array.descr.data_type);
    if !data_type.has_booleans() && *data_type != DataType::String {
        return Ok(());
    }
    // Past the array's edge, a writer may have left any bytes.
    let region = Cells::at(coords).items_of_chunks(array).region();
    let output = Output::new(data_type.clone(), region.shape(), 1, None)?;
    let claim = output.claim(0, Plan::new(&region, &array.chunks).task(0).selection);
    pipeline.read_decoded(&chunk, &claim.ok_or_else(Error::task_lost)?)?;
    output.finish().map(drop)
}

/// Without a listing, an array that seems empty may have its first chunk under the other spelling.
async fn try_other_separator(array: &ArraySnapshot, log: &ReportBuilder) -> Result<()> {
    let (own, first) = (array.metadata.key_encoding, vec![0; array.metadata.shape.len()]);
    let name =
        KeyEncoding { separator: if own.separator == '.' { '/' } else { '.' }, ..own }.key(&first);
    if name != own.key(&first) && array.client.exists(&join(&array.folder, &name)).await? {
        log.fault(keys::unreachable(array, vec![&name]));
    }
    Ok(())
}

/// The array of a single file is one chunk of any size, so it is read as a stream.
async fn check_file(
    array: &Arc<ArraySnapshot>,
    progress: &ProgressTracker,
    log: &ReportBuilder,
) -> Result<()> {
    let (value_bytes, all) =
        (inventory::value_bytes(array), Cells::of(&array.metadata).items(&array.metadata));
    let (mut slabs, mut left) =
        (array.clone().read_stream(all.region(), Traversal::Blocks, None), value_bytes);
    while let Some((_, slab)) = log.record_damage(slabs.try_next().await)?.flatten() {
        let done = left.min(slab.len() as u64 * array.item_bytes());
        left -= done;
        progress.add(done);
    }
    progress.add(left);
    log.count_chunk();
    Ok(())
}
