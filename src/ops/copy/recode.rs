//! Decodes an array block by block, and writes each block as new chunks.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use bytes::Bytes;
use futures::future::try_join_all;
use futures::{StreamExt, TryStreamExt, stream};
use parking_lot::Mutex;

use super::blocks::Rechunking;
use super::outline::ArrayCopy;
use super::transfer::{AMPLE, Transfer, Wanted};
use crate::chunks::ArraySnapshot;
use crate::chunks::grid::{Cells, Coords};
use crate::codec::{Access, Output};
use crate::error::{Error, Result};
use crate::metadata::Order;
use crate::ops::inventory;
use crate::ops::progress::Meter;
use crate::selection::{ChunkTask, Plan, Region};
use crate::slab::Slab;

/// Opening a file costs about as much as decoding this many bytes, and so does a gap in it.
const LOCAL_REQUEST: u64 = 32 << 10;
const REMOTE_REQUEST: u64 = 1 << 20;

/// A box is sparse if less than one in this many of its chunks counts.
const SPARSE: u64 = 4;

pub(super) async fn run(
    transfer: &Transfer,
    array: &ArrayCopy,
    wanted: &Wanted,
    meter: &Meter,
) -> Result<()> {
    let ArrayCopy { source, dest, .. } = array;
    let (engine, rechunking) = (source.client.engine()?, rechunking(array)?);
    // A chunk on its way in and one on its way out, each as it is stored and as values.
    let unit = rechunking.unit.iter().copied().fold(source.item_bytes(), u64::saturating_mul);
    let scratch = unit.saturating_add(inventory::chunk_bytes(dest)).saturating_mul(2);
    let for_block = transfer.memory - scratch.min(transfer.memory / 2);
    let size = rechunking.choose(for_block.min(engine.max_read()));
    let room = rechunking.bytes(&size).saturating_add(scratch);

    let stored = Arc::new(inventory::stored(source).await?);
    let blocks = blocks(array, &stored, &size, wanted);
    let share = meter.share(transfer.weight(array), blocks.len() as u64);
    let lanes = blocks.len().min(engine.max_requests()).min((AMPLE / room).max(2) as usize);
    let width = (engine.max_requests() / lanes.max(1)).min((AMPLE / scratch.max(1)) as usize);
    let width = width.min((transfer.memory / 8 / scratch.max(1)) as usize).max(2);
    let (recoder, blocks) = (Recoder { array, stored, width }, Mutex::new(blocks.into_iter()));
    let next = || blocks.lock().next();
    let lane = || async {
        let (_room, mut spare) = (transfer.room(room).await, None);
        while let Some(block) = next() {
            for chunks in dense_runs(wanted_in(&block, wanted).collect()) {
                spare = Some(recoder.recode(&chunks, spare.take()).await?);
            }
            share.step();
        }
        Ok::<_, Error>(())
    };
    try_join_all((0..lanes).map(|_| lane()).collect::<Vec<_>>()).await?;
    share.finish();
    Ok(())
}

fn rechunking(array: &ArrayCopy) -> Result<Rechunking<'_>> {
    let (source, old) = (&array.source, &array.source.metadata);
    let is_local = source.client.store.direct().is_some();
    let request_bytes = if is_local { LOCAL_REQUEST } else { REMOTE_REQUEST };
    let (pipeline, item_bytes) = (source.pipeline()?, source.item_bytes().max(1));
    let one_item = Plan::new(&Cells::at(&vec![0; old.shape.len()]).region(), &old.chunks).piece(0);
    let mut items = match pipeline.access(&one_item.part) {
        Access::Whole => u64::MAX,
        Access::Ranged { share, .. } => {
            ((pipeline.chunk_items() as f64 * share) as u64).max(request_bytes / item_bytes)
        }
    };
    // The box that a run of that many stored items fills.
    let mut unit = old.chunks.clone();
    let mut fastest_first: Vec<&mut u64> = unit.iter_mut().collect();
    if old.order == Order::C {
        fastest_first.reverse();
    }
    for len in fastest_first {
        (*len, items) = (items.clamp(1, *len), items / *len);
    }
    let new_chunks = &array.dest.metadata.chunks;
    let (shape, old_chunks) = (&old.shape, &old.chunks);
    Ok(Rechunking { shape, old_chunks, new_chunks, unit, item_bytes, request_bytes })
}

/// The blocks that have work, each as the boxes of new chunks that stored chunks reach into.
fn blocks(array: &ArrayCopy, stored: &[Coords], size: &[u64], wanted: &Wanted) -> Vec<Vec<Cells>> {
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

fn wanted_in(block: &[Cells], wanted: &Wanted) -> impl Iterator<Item = Coords> {
    block.iter().cloned().flat_map(Cells::into_places).filter(|coords| wanted.holds(coords))
}

/// Sorts chunks into sets that each fill a fair share of the box around them.
fn dense_runs(chunks: BTreeSet<Coords>) -> Vec<Vec<Coords>> {
    let (mut open, mut dense) = (vec![Vec::from_iter(chunks)], Vec::new());
    while let Some(chunks) = open.pop() {
        let around = Cells::around(&chunks);
        match around.ranges().enumerate().max_by_key(|(_, range)| range.end - range.start) {
            Some((axis, range)) if around.count() / SPARSE > chunks.len() as u64 => {
                let middle = range.start.midpoint(range.end);
                let (low, high) = chunks.into_iter().partition(|coords| coords[axis] < middle);
                open.extend([high, low]);
            }
            _ => dense.push(chunks),
        }
    }
    dense
}

struct Recoder<'a> {
    array: &'a ArrayCopy,
    /// The source's chunks, sorted.
    stored: Arc<Vec<Coords>>,
    /// How many chunks of a block that has gaps are handled at once.
    width: usize,
}

impl Recoder<'_> {
    /// Makes these new chunks, which are sorted. Gives back the memory that it used.
    async fn recode(&self, chunks: &[Coords], spare: Option<Slab>) -> Result<Slab> {
        let (dest, around) = (&self.array.dest, Cells::around(chunks));
        let items = around.items(&dest.metadata);
        let (values, region) = (self.read(&items, spare).await?, items.region());
        if around.count() == chunks.len() as u64 {
            return dest.write(&region, values.clone()).await.map(|()| values);
        }
        let pieces = pieces(&region, dest).filter(|piece| is_among(piece, chunks));
        let puts = stream::iter(pieces).map(|piece| put(dest, values.clone(), piece));
        puts.buffer_unordered(self.width).boxed().try_collect::<()>().await?;
        Ok(values)
    }

    async fn read(&self, items: &Cells, spare: Option<Slab>) -> Result<Slab> {
        let (source, region) = (&self.array.source, items.region());
        let touched = items.coarsen(&source.metadata.chunks);
        let is_stored = |coords: &Coords| self.stored.binary_search(coords).is_ok();
        let present = touched.clone().into_places().filter(is_stored).count() as u64;
        if present >= touched.count() / SPARSE {
            return source.read(&region, spare).await;
        }
        // A plain read would ask the store for every absent chunk.
        let data_type = source.metadata.descr.data_type.clone();
        let output = Arc::new(Output::new(data_type, region.shape(), spare)?);
        let (all, stored, target) = (pieces(&region, source), self.stored.clone(), output.clone());
        let array = source.clone();
        let fill_absent = source.client.engine()?.compute(move || {
            let (pipeline, mut present) = (array.pipeline()?, Vec::new());
            for piece in all {
                match is_among(&piece, &stored) {
                    true => present.push(piece),
                    false => pipeline.fill(&piece.part, &target),
                }
            }
            Ok(present)
        });
        let reads =
            stream::iter(fill_absent.await?).map(|piece| get(source, output.clone(), piece));
        reads.buffer_unordered(self.width).boxed().try_collect::<()>().await?;
        Arc::into_inner(output).ok_or_else(Error::task_lost)?.finish()
    }
}

fn pieces(
    region: &Region,
    array: &ArraySnapshot,
) -> impl Iterator<Item = ChunkTask> + Send + use<> {
    let plan = Plan::new(region, &array.metadata.chunks);
    (0..plan.len()).map(move |number| plan.piece(number))
}

fn is_among(piece: &ChunkTask, sorted: &[Coords]) -> bool {
    sorted.binary_search_by(|coords| coords[..].cmp(&piece.coords)).is_ok()
}

async fn get(source: &Arc<ArraySnapshot>, output: Arc<Output>, piece: ChunkTask) -> Result<()> {
    let (key, chunk) = (source.key(&piece.coords), inventory::fetch(source, &piece.coords).await?);
    let read = source.compute(move |pipeline| {
        match chunk {
            Some(chunk) => pipeline.read(&chunk, &piece.part, &output)?,
            None => pipeline.fill(&piece.part, &output),
        }
        Ok(())
    });
    read.await.map_err(|error| source.error_at_key(&key, error))
}

async fn put(dest: &Arc<ArraySnapshot>, values: Slab, piece: ChunkTask) -> Result<()> {
    let (key, skips_fill) = (dest.key(&piece.coords), dest.client.policy.skip_fill_chunks);
    let encode = dest.compute(move |pipeline| {
        pipeline.encode(&values, &piece.part, None, skips_fill, |content| {
            content.map(Bytes::copy_from_slice)
        })
    });
    match encode.await.map_err(|error| dest.error_at_key(&key, error))? {
        Some(content) => dest.client.put(&key, content).await,
        None => Ok(()),
    }
}
