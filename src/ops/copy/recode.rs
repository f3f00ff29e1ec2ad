//! Decodes an array block by block, and writes each block as new chunks.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use futures::future::try_join_all;
use futures::{StreamExt, TryStreamExt, stream};
use parking_lot::Mutex;

use super::bands;
use super::blocks::Rechunking;
use super::plan::ArrayCopy;
use super::transfer::{MAX_BYTES_IN_FLIGHT, ObjectFilter, Transfer};
use crate::chunks::grid::{Cells, Coords};
use crate::chunks::{ArraySnapshot, PendingShard};
use crate::codec::Access;
use crate::error::{Error, Result};
use crate::ops::cut::Window;
use crate::ops::inventory::{self, Stored};
use crate::ops::progress::ProgressSteps;
use crate::selection::{Plan, Region};
use crate::slab::Slab;

/// Opening a file costs about as much as decoding this many bytes, and so does a gap in it.
const LOCAL_REQUEST_BYTES: u64 = 32 << 10;
const REMOTE_REQUEST_BYTES: u64 = 1 << 20;

/// A box is sparse if less than one in this many of its chunks counts.
const SPARSE_RATIO: u64 = 4;

/// A box of whole new objects, as the boxes of new chunks in it that get values.
type Block = Vec<Cells>;

pub(super) async fn run<'a>(
    transfer: &Transfer,
    array: &ArrayCopy,
    (source, objects): (Arc<ArraySnapshot>, Vec<Stored>),
    wanted: &ObjectFilter,
    steps: impl FnOnce(u64) -> ProgressSteps<'a>,
) -> Result<()> {
    let objects: Vec<_> = objects.into_iter().filter(|(at, _)| wanted.needs(array, at)).collect();
    let sizes =
        Sizes::choose(array, item_bytes(&source, &objects).await?, wanted, transfer.memory)?;
    let (count, blocks): (u64, Box<dyn Iterator<Item = Block> + Send>) = if array.stores_absent() {
        let (all, size) = (Cells::of_chunks(&array.dest.metadata), sizes.block.clone());
        let grid = all.coarsen(&size);
        let block = move |block: Coords| vec![Cells::at(&block).refine(&size, &all)];
        (grid.count(), Box::new(grid.into_places().map(block)))
    } else {
        let mut blocks = blocks(reached(array, &source, objects).await?, &sizes.block);
        blocks.retain(|block| wanted_in(block, wanted).next().is_some());
        (blocks.len() as u64, Box::new(blocks.into_iter()))
    };

    let workers = (MAX_BYTES_IN_FLIGHT / sizes.worker_bytes.max(1)).max(2);
    let workers = if sizes.is_sequential { 1 } else { workers };
    let workers = workers.min(count).min(source.client.engine()?.max_requests() as u64);
    let (mut source, mut window) = (source, array.window.clone());
    if !sizes.is_sequential && count > 0 {
        // Without it, a sequential source would be inflated again for each block.
        let values = window.as_mut().map_or(&mut source, |window| &mut window.array);
        *values = values.spooled().await?;
    }
    let (steps, blocks) = (steps(count), Mutex::new(blocks));
    let next = || blocks.lock().next();
    let worker = || async {
        let _permit = transfer.reserve(sizes.worker_bytes).await;
        let mut worker =
            Worker { source: &source, window: window.as_ref(), dest: &array.dest, reuse: None };
        while let Some(block) = next() {
            let mut objects = BTreeMap::<Coords, BTreeSet<Coords>>::new();
            for chunk in wanted_in(&block, wanted) {
                objects.entry(wanted.object_of(&chunk)).or_default().insert(chunk);
            }
            match &sizes.in_shard {
                None => worker.write_objects(objects).await?,
                Some(size) => {
                    worker.write_in_steps(objects, size, &wanted.chunks_per_object).await?
                }
            }
            steps.step();
        }
        Ok::<_, Error>(())
    };
    try_join_all((0..workers).map(|_| worker()).collect::<Vec<_>>()).await?;
    steps.finish();
    Ok(())
}

/// How an array is cut, in new chunks along each axis.
struct Sizes {
    block: Vec<u64>,
    /// What is read at once, if a block is one shard that does not fit the memory.
    in_shard: Option<Vec<u64>>,
    worker_bytes: u64,
    /// The blocks follow each other in a sequential source, so one worker takes them in order.
    is_sequential: bool,
}

impl Sizes {
    fn choose(
        array: &ArrayCopy,
        item_bytes: u64,
        wanted: &ObjectFilter,
        memory: u64,
    ) -> Result<Sizes> {
        // Tiny chunks of a shard take more to keep track of than their values do.
        let tracking = if array.dest.is_sharded() { PendingShard::BYTES_PER_CHUNK } else { 0 };
        let item_bytes = item_bytes + tracking / array.dest.metadata.chunks.iter().product::<u64>();
        let (new, by_objects) = (&array.dest.metadata, rechunking(array, item_bytes)?);
        let max_read = array.source.client.engine()?.max_read();
        let bytes = |lens: &[u64]| lens.iter().copied().fold(item_bytes, u64::saturating_mul);
        // A chunk on its way in and one on its way out, each as it is stored and as values.
        let scratch = bytes(&by_objects.unit).saturating_add(bytes(&new.chunks)).saturating_mul(2);
        let for_values = |scratch: u64| (memory - scratch.min(memory / 2)).min(max_read);
        let counts = &wanted.chunks_per_object;
        let in_chunks = |size: &[u64]| {
            size.iter().zip(counts).map(|(size, &count)| size.saturating_mul(count)).collect()
        };
        let values = array.window.as_ref().map_or(&array.source, |window| &window.array);
        // What is left out of a band would make gaps, which split it into several reads.
        if values.is_sequential()
            && wanted.is_all()
            && let Some(size) =
                bands::choose(&by_objects, &values.metadata.order, for_values(scratch))
        {
            let (block, worker_bytes) =
                (in_chunks(&size), by_objects.bytes(&size).saturating_add(scratch));
            return Ok(Sizes { block, in_shard: None, worker_bytes, is_sequential: true });
        }
        if !array.dest.is_sharded()
            || by_objects.bytes(&vec![1; counts.len()]) <= for_values(scratch)
        {
            let size = by_objects.choose(for_values(scratch));
            let worker_bytes = by_objects.bytes(&size).saturating_add(scratch);
            return Ok(Sizes {
                block: in_chunks(&size),
                in_shard: None,
                worker_bytes,
                is_sequential: false,
            });
        }
        let shard: Vec<u64> =
            new.object_shape().iter().zip(&new.shape).map(|(a, b)| *a.min(b)).collect();
        let by_chunks = Rechunking { shape: &shard, new_chunks: &new.chunks, ..by_objects };
        let scratch = scratch.saturating_add(PendingShard::MAX_BYTES);
        let size = by_chunks.choose(for_values(scratch));
        let worker_bytes = by_chunks.bytes(&size).saturating_add(scratch);
        Ok(Sizes {
            block: counts.clone(),
            in_shard: Some(size),
            worker_bytes,
            is_sequential: false,
        })
    }
}

/// The memory that a value takes. For strings it goes by the chunk that is largest in the store.
async fn item_bytes(source: &Arc<ArraySnapshot>, objects: &[Stored]) -> Result<u64> {
    let (estimate, largest) = (source.item_bytes().max(1), |all: &[Stored]| {
        all.iter().max_by_key(|(_, size)| *size).cloned()
    });
    let Some(object) = largest(objects).filter(|_| source.has_variable_items()) else {
        return Ok(estimate);
    };
    let Some((chunk, _)) = largest(&inventory::chunks_in(source, object).await?) else {
        return Ok(estimate);
    };
    let region = Cells::at(&chunk).items_of_chunks(&source.metadata).region();
    let sample = source.read(&region, None).await?;
    // Strings are held twice while a slab is put together.
    Ok(estimate.max(2 * sample.as_bytes().len().div_ceil(sample.len().max(1)) as u64))
}

fn rechunking(array: &ArrayCopy, item_bytes: u64) -> Result<Rechunking<'_>> {
    let (source, old) = (&array.source, &array.source.metadata);
    let request_bytes = if source.is_local() { LOCAL_REQUEST_BYTES } else { REMOTE_REQUEST_BYTES };
    let pipeline = source.pipeline()?;
    let one_item = Plan::new(&Cells::at(&vec![0; old.shape.len()]).region(), &old.chunks).task(0);
    let mut items = match pipeline.access(&one_item.selection) {
        Access::Whole => u64::MAX,
        Access::Ranged { share, .. } => {
            ((pipeline.chunk_items() as f64 * share) as u64).max(request_bytes / item_bytes)
        }
    };
    // The box that a run of that many stored items fills.
    let mut unit = old.chunks.clone();
    for axis in old.order.axes(unit.len()).rev() {
        (unit[axis], items) = (items.clamp(1, unit[axis]), items / unit[axis]);
    }
    let (old_chunks, new_chunks) = (old.object_shape(), array.dest.metadata.object_shape());
    let shifted = array.window.as_ref().map_or(vec![false; unit.len()], Window::shifted);
    Ok(Rechunking {
        shape: &old.shape,
        old_chunks,
        shifted,
        new_chunks,
        unit,
        item_bytes,
        request_bytes,
    })
}

/// The boxes of new chunks that the stored chunks of these objects reach into.
async fn reached(
    array: &ArrayCopy,
    source: &Arc<ArraySnapshot>,
    objects: Vec<Stored>,
) -> Result<BTreeSet<Cells>> {
    let reach = |chunks: Cells| {
        chunks.items_of_chunks(&source.metadata).coarsen(&array.dest.metadata.chunks)
    };
    let boxes = |object: Stored| async move {
        let all = inventory::chunk_grid(source, &object.0);
        let chunks = inventory::chunks_in(source, object).await?;
        // A full shard is one box, so that a dense array takes no memory for each chunk.
        Ok::<_, Error>(match chunks.len() as u64 == all.count() {
            true => BTreeSet::from([reach(all)]),
            false => chunks.iter().map(|(coords, _)| reach(Cells::at(coords))).collect(),
        })
    };
    let max_requests = source.client.engine()?.max_requests();
    stream::iter(objects).map(boxes).buffer_unordered(max_requests).boxed().try_concat().await
}

fn blocks(reached: BTreeSet<Cells>, size: &[u64]) -> Vec<Block> {
    let mut blocks = BTreeMap::<Coords, Block>::new();
    for reached in reached {
        for block in reached.coarsen(size).into_places() {
            let inside = Cells::at(&block).refine(size, &reached);
            blocks.entry(block).or_default().push(inside);
        }
    }
    blocks.into_values().collect()
}

fn wanted_in(block: &[Cells], wanted: &ObjectFilter) -> impl Iterator<Item = Coords> {
    let chunks = block.iter().cloned().flat_map(Cells::into_places);
    chunks.filter(|chunk| wanted.contains(&wanted.object_of(chunk)))
}

/// Sorts chunks or shards into sets that each fill a fair share of the box around them.
fn dense_clusters(cells: Vec<Coords>) -> Vec<Vec<Coords>> {
    let (mut open, mut dense) = (vec![cells], Vec::new());
    while let Some(cells) = open.pop().filter(|cells| !cells.is_empty()) {
        let around = Cells::around(&cells);
        match around.ranges().enumerate().max_by_key(|(_, range)| range.end - range.start) {
            Some((axis, range)) if around.count() / SPARSE_RATIO > cells.len() as u64 => {
                let middle = range.start.midpoint(range.end);
                let (low, high) = cells.into_iter().partition(|coords| coords[axis] < middle);
                open.extend([high, low]);
            }
            _ => dense.push(cells),
        }
    }
    dense
}

struct Worker<'a> {
    source: &'a Arc<ArraySnapshot>,
    window: Option<&'a Window>,
    dest: &'a Arc<ArraySnapshot>,
    /// The memory of the last read.
    reuse: Option<Slab>,
}

impl Worker<'_> {
    /// Makes each of these objects, with its chunks, from one read.
    async fn write_objects(
        &mut self,
        mut objects: BTreeMap<Coords, BTreeSet<Coords>>,
    ) -> Result<()> {
        for cluster in dense_clusters(objects.keys().cloned().collect()) {
            let mut chunks: Vec<Coords> =
                cluster.iter().filter_map(|it| objects.remove(it)).flatten().collect();
            chunks.sort_unstable();
            let (region, values) = self.read(&chunks).await?;
            self.dest.replace_chunks(&region, values, chunks).await?;
        }
        Ok(())
    }

    /// Makes each of these shards, which have `counts` chunks, from reads of `size` chunks.
    async fn write_in_steps(
        &mut self,
        shards: BTreeMap<Coords, BTreeSet<Coords>>,
        size: &[u64],
        counts: &[u64],
    ) -> Result<()> {
        for (shard, chunks) in shards {
            let mut steps = BTreeMap::<Coords, Vec<Coords>>::new();
            for chunk in chunks {
                let axes = chunk.iter().zip(counts).zip(size);
                let step = axes.map(|((at, count), size)| at % count / size).collect();
                steps.entry(step).or_default().push(chunk);
            }
            let mut pending = PendingShard::replacing(self.dest, shard.clone());
            for chunks in steps.into_values().flat_map(dense_clusters) {
                let (region, values) = self.read(&chunks).await?;
                pending
                    .write(&region, values, &chunks)
                    .await
                    .map_err(|error| self.dest.error_at(&shard, error))?;
            }
            pending.commit().await.map_err(|error| self.dest.error_at(&shard, error))?;
        }
        Ok(())
    }

    /// The values of the box around these new chunks.
    async fn read(&mut self, chunks: &[Coords]) -> Result<(Region, Slab)> {
        let region = Cells::around(chunks).items_of_chunks(&self.dest.metadata).region();
        let values = match self.window {
            Some(window) => window.read(&region, self.reuse.take()).await?,
            None => self.source.read(&region, self.reuse.take()).await?,
        };
        self.reuse = Some(values.clone());
        Ok((region, values))
    }
}
