//! Decodes an array block by block, and writes each block as new chunks.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use futures::future::try_join_all;
use parking_lot::Mutex;

use super::blocks::Rechunking;
use super::plan::ArrayCopy;
use super::transfer::{MAX_BYTES_IN_FLIGHT, ObjectFilter, Transfer};
use crate::chunks::ArraySnapshot;
use crate::chunks::grid::{Cells, Coords};
use crate::codec::Access;
use crate::error::{Error, Result};
use crate::ops::progress::ProgressTracker;
use crate::selection::Plan;
use crate::slab::Slab;

/// Opening a file costs about as much as decoding this many bytes, and so does a gap in it.
const LOCAL_REQUEST_BYTES: u64 = 32 << 10;
const REMOTE_REQUEST_BYTES: u64 = 1 << 20;

/// A box is sparse if less than one in this many of its chunks counts.
const SPARSE_RATIO: u64 = 4;

pub(super) async fn run(
    transfer: &Transfer,
    array: &ArrayCopy,
    wanted: &ObjectFilter,
    progress: &ProgressTracker,
) -> Result<()> {
    let ArrayCopy { source, dest, .. } = array;
    let (engine, rechunking) = (source.client.engine()?, rechunking(array)?);
    // A chunk on its way in and one on its way out, each as it is stored and as values.
    let unit = rechunking.unit.iter().copied().fold(source.item_bytes(), u64::saturating_mul);
    let scratch = unit.saturating_add(dest.object_bytes()).saturating_mul(2);
    let for_block = transfer.memory - scratch.min(transfer.memory / 2);
    let size = rechunking.choose(for_block.min(engine.max_read()));
    let worker_bytes = rechunking.bytes(&size).saturating_add(scratch);

    let stored = source.stored_objects().await?;
    let blocks = blocks(array, &stored, &size, wanted);
    let steps = progress.steps(transfer.value_bytes(array), blocks.len() as u64);
    let workers = blocks
        .len()
        .min(engine.max_requests())
        .min((MAX_BYTES_IN_FLIGHT / worker_bytes).max(2) as usize);
    let (source, blocks) = (source.with_listing(stored), Mutex::new(blocks.into_iter()));
    let next = || blocks.lock().next();
    let worker = || async {
        let (_permit, mut reuse) = (transfer.reserve(worker_bytes).await, None);
        while let Some(block) = next() {
            for chunks in dense_clusters(wanted_in(&block, wanted).collect()) {
                reuse = Some(recode(&source, dest, chunks, reuse.take()).await?);
            }
            steps.step();
        }
        Ok::<_, Error>(())
    };
    try_join_all((0..workers).map(|_| worker()).collect::<Vec<_>>()).await?;
    steps.finish();
    Ok(())
}

fn rechunking(array: &ArrayCopy) -> Result<Rechunking<'_>> {
    let (source, old) = (&array.source, &array.source.metadata);
    let is_local = source.client.store.direct().is_some();
    let request_bytes = if is_local { LOCAL_REQUEST_BYTES } else { REMOTE_REQUEST_BYTES };
    let (pipeline, item_bytes) = (source.pipeline()?, source.item_bytes().max(1));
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
    let new_chunks = &array.dest.metadata.chunks;
    let (shape, old_chunks) = (&old.shape, &old.chunks);
    Ok(Rechunking { shape, old_chunks, new_chunks, unit, item_bytes, request_bytes })
}

/// The blocks that have work, each as the boxes of new chunks that stored chunks reach into.
fn blocks(
    array: &ArrayCopy,
    stored: &[Coords],
    size: &[u64],
    wanted: &ObjectFilter,
) -> Vec<Vec<Cells>> {
    let (old, new) = (&array.source.metadata, &array.dest.metadata);
    let reach = |coords: &Coords| Cells::at(coords).items(old).coarsen(&new.chunks);
    let mut blocks = BTreeMap::<Coords, Vec<Cells>>::new();
    for reached in stored.iter().map(reach).collect::<BTreeSet<_>>() {
        for block in reached.coarsen(size).into_places() {
            let inside = Cells::at(&block).refine(size, &reached);
            blocks.entry(block).or_default().push(inside);
        }
    }
    blocks.into_values().filter(|block| wanted_in(block, wanted).next().is_some()).collect()
}

fn wanted_in(block: &[Cells], wanted: &ObjectFilter) -> impl Iterator<Item = Coords> {
    block.iter().cloned().flat_map(Cells::into_places).filter(|coords| wanted.contains(coords))
}

/// Sorts chunks into sets that each fill a fair share of the box around them.
fn dense_clusters(chunks: BTreeSet<Coords>) -> Vec<Vec<Coords>> {
    let (mut open, mut dense) = (vec![Vec::from_iter(chunks)], Vec::new());
    while let Some(chunks) = open.pop() {
        let around = Cells::around(&chunks);
        match around.ranges().enumerate().max_by_key(|(_, range)| range.end - range.start) {
            Some((axis, range)) if around.count() / SPARSE_RATIO > chunks.len() as u64 => {
                let middle = range.start.midpoint(range.end);
                let (low, high) = chunks.into_iter().partition(|coords| coords[axis] < middle);
                open.extend([high, low]);
            }
            _ => dense.push(chunks),
        }
    }
    dense
}

/// Makes these new chunks, which are sorted. Gives back the memory that it used.
async fn recode(
    source: &Arc<ArraySnapshot>,
    dest: &Arc<ArraySnapshot>,
    chunks: Vec<Coords>,
    reuse: Option<Slab>,
) -> Result<Slab> {
    let region = Cells::around(&chunks).items(&dest.metadata).region();
    let values = source.read(&region, reuse).await?;
    dest.replace_objects(&region, values.clone(), chunks).await.map(|()| values)
}
