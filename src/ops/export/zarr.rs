//! Writes a Zarr store into a zip.

use std::sync::Arc;

use futures::{StreamExt, TryStreamExt, stream};

use super::Contents;
use super::archive::{self, Archive};
use super::entry::{Entry, Values};
use super::sink::Sink;
use crate::catalog::{self, NewHierarchy, NewNode};
use crate::chunks::ArraySnapshot;
use crate::chunks::grid::{Cells, Coords};
use crate::dtype::{ByteOrder, Descr};
use crate::engine::Fetched;
use crate::error::{Error, Result};
use crate::metadata::ArrayMetadata;
use crate::ops::progress::ProgressTracker;
use crate::store::join;

/// The size of the chunks that an array without any is cut into.
const CHUNK_BYTES: u64 = 2 << 20;

/// How many bytes of chunks, and how many chunks, are fetched ahead.
const PREFETCH_BYTES: u64 = 32 << 20;
const PREFETCH_CHUNKS: u64 = 32;

pub(super) async fn write(
    contents: Contents,
    sink: Sink,
    progress: &ProgressTracker,
) -> Result<()> {
    let hierarchy = hierarchy(&contents)?;
    let mut archive = Archive::new(sink);
    for entry in &contents.entries {
        match stored(entry) {
            Some(chunks) => move_chunks(entry, &chunks, &mut archive, progress).await?,
            None => cut_chunks(entry, &mut archive, progress).await?,
        }
    }
    for (key, content) in hierarchy.objects() {
        archive.add(&key, &content).await?;
    }
    archive.finish().await
}

fn hierarchy(contents: &Contents) -> Result<NewHierarchy> {
    let first = contents.entries.iter().find_map(stored);
    let (format, mut nodes) =
        (first.map(|array| array.metadata.format).unwrap_or_default(), Vec::new());
    for entry in &contents.entries {
        let metadata = match stored(entry) {
            Some(chunks) => Ok(chunks.metadata.clone()),
            None => contiguous_chunks(entry).map(|(metadata, _)| metadata),
        };
        let node = metadata.and_then(|mut metadata| {
            metadata.shape = entry.shape.clone();
            NewNode::array(&metadata, entry.attributes())
        });
        nodes.push((entry.path.clone(), node.map_err(|error| entry.error_at_key(error))?));
    }
    for (path, attributes) in &contents.groups {
        nodes.push((path.clone(), NewNode::group(format, attributes.clone())));
    }
    for (path, _) in nodes.iter().filter(|(path, _)| !path.is_empty()) {
        archive::check_name(path)?;
        catalog::check_name(path)?;
    }
    NewHierarchy::new(format, nodes)
}

/// The chunks of an entry that is a Zarr array already.
fn stored(entry: &Entry) -> Option<Arc<ArraySnapshot>> {
    match &entry.values {
        Values::Array(array) => Some(array.current()).filter(|chunks| !chunks.is_whole_file()),
        Values::Slab(_) => None,
    }
}

/// Copies chunks without decoding them. Absent ones stay absent.
async fn move_chunks(
    entry: &Entry,
    chunks: &ArraySnapshot,
    archive: &mut Archive,
    progress: &ProgressTracker,
) -> Result<()> {
    let metadata = &chunks.metadata;
    let grid = Cells::of(metadata);
    let (mut count, mut largest) = (grid.count(), chunks.object_bytes());
    let wanted = match chunks.listed_objects().await? {
        Some(listed) => {
            count = listed.len() as u64;
            largest = listed.iter().map(|chunk| chunk.1).max().unwrap_or(0);
            stream::iter(listed).map(|(coords, _)| coords).boxed()
        }
        None => stream::iter(grid.into_places()).boxed(),
    };
    let ahead = (PREFETCH_BYTES / largest.max(1)).clamp(1, PREFETCH_CHUNKS) as usize;
    let mut fetches = wanted.map(|coords| fetch(chunks, coords)).buffered(ahead).boxed();
    let step = entry.value_bytes().checked_div(count).unwrap_or(0);
    while let Some((coords, chunk)) = fetches.try_next().await? {
        if let Some(chunk) = chunk {
            archive
                .add(&join(&entry.path, &metadata.key_encoding.key(&coords)), &chunk.content)
                .await?;
        }
        progress.add(step);
    }
    progress.add(entry.value_bytes() - step * count);
    Ok(())
}

async fn fetch(chunks: &ArraySnapshot, coords: Coords) -> Result<(Coords, Option<Fetched>)> {
    chunks.fetch_object(&coords).await.map(|chunk| (coords, chunk))
}

/// Chunks that each are a run of the values in C order, and the axis that they cut.
fn contiguous_chunks(entry: &Entry) -> Result<(ArrayMetadata, usize)> {
    let data_type = entry.data_type.clone();
    let item_size = data_type.item_size().ok_or_else(|| {
        Error::unsupported(format_args!("values of {data_type} cannot be written to a zip"))
    })?;
    let (mut chunks, mut cut_axis) = (vec![1; entry.shape.len()], 0);
    let mut max_items = CHUNK_BYTES / item_size.max(1) as u64;
    for (axis, &len) in entry.shape.iter().enumerate().rev() {
        // Chunks of equal length leave the least padding.
        chunks[axis] = len.max(1).div_ceil(len.max(1).div_ceil(max_items.max(1)));
        if chunks[axis] < len {
            cut_axis = axis;
            break;
        }
        max_items /= chunks[axis];
    }
    let descr = Descr::new(data_type, ByteOrder::Little);
    Ok((ArrayMetadata::new(entry.shape.clone(), chunks, descr), cut_axis))
}

/// Writes values as uncompressed chunks.
async fn cut_chunks(
    entry: &Entry,
    archive: &mut Archive,
    progress: &ProgressTracker,
) -> Result<()> {
    let (metadata, axis) = contiguous_chunks(entry)?;
    let mut reader = entry.reader()?;
    let item_size = entry.data_type.item_size().unwrap_or(0) as u64;
    let chunk_len = metadata.chunks.iter().product::<u64>() * item_size;
    for coords in Cells::of(&metadata).into_places() {
        let filled = coords.get(axis).map_or(chunk_len, |at| {
            let edge = metadata.chunks[axis];
            chunk_len / edge * edge.min(entry.shape[axis] - at * edge)
        });
        let mut member = archive.start(&join(&entry.path, &metadata.key_encoding.key(&coords)))?;
        let mut left = filled;
        while let Some(bytes) = reader.next(left, progress).await? {
            left -= bytes.len() as u64;
            member.write(&bytes).await?;
        }
        member.write(&vec![0; (chunk_len - filled) as usize]).await?;
        member.finish()?;
    }
    Ok(())
}
