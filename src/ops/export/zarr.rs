//! Writes a Zarr store into a zip.

use std::sync::Arc;

use futures::{StreamExt, TryStreamExt, stream};

use super::archive::{self, Archive};
use super::contents::Contents;
use super::entry::{Entry, Values};
use super::sink::Sink;
use crate::catalog::{self, NewHierarchy, NewNode};
use crate::chunks::grid::Cells;
use crate::chunks::{ArraySnapshot, ObjectBody};
use crate::dtype::{ByteOrder, Descr};
use crate::error::{Error, Result};
use crate::metadata::ArrayMetadata;
use crate::ops::inventory::{Candidates, Stored};
use crate::ops::progress::ProgressTracker;
use crate::store::join;

/// The size of the chunks that an array without any is cut into.
const CHUNK_BYTES: u64 = 2 << 20;

/// How many bytes of chunks, and how many chunks, are fetched ahead.
const PREFETCH_BYTES: u64 = 32 << 20;
const PREFETCH_CHUNKS: u64 = 32;

pub(super) async fn write(
    contents: Contents,
    sink: &mut Sink,
    progress: &ProgressTracker,
) -> Result<()> {
    let hierarchy = hierarchy(&contents)?;
    let mut archive = Archive::new(sink);
    for entry in &contents.entries {
        match stored(entry) {
            Some(array) => move_objects(entry, array, &mut archive, progress).await?,
            None => cut_chunks(entry, &mut archive, progress).await?,
        }
    }
    for (key, content) in hierarchy.objects() {
        archive.add(&key, &[content]).await?;
    }
    archive.finish().await
}

fn hierarchy(contents: &Contents) -> Result<NewHierarchy> {
    let (format, mut nodes) = (contents.zarr_format, Vec::new());
    for entry in &contents.entries {
        let attributes = entry.attributes.clone();
        let node = match stored(entry) {
            Some(array) => NewNode::copy_of(&array.metadata, attributes),
            None => contiguous_chunks(entry).and_then(|(new, _)| NewNode::array(&new, attributes)),
        };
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

/// The entry's array, if that is a Zarr array already.
fn stored(entry: &Entry) -> Option<&Arc<ArraySnapshot>> {
    match &entry.values {
        Values::Array(array) => Some(array).filter(|array| !array.is_whole_file()),
        Values::Slab(_) => None,
    }
}

/// Copies chunks and shards without decoding them. Absent ones stay absent.
async fn move_objects(
    entry: &Entry,
    array: &Arc<ArraySnapshot>,
    archive: &mut Archive<'_>,
    progress: &ProgressTracker,
) -> Result<()> {
    let objects = Candidates::list(array).await?;
    let (array, steps) =
        (&objects.array.clone(), progress.steps(entry.value_bytes(), objects.count()));
    // The rest of a large shard must not wait for requests that are stalled behind it.
    let ahead = match objects.largest() {
        bytes if bytes >= ObjectBody::RANGE_BYTES && array.is_sharded() => 1,
        bytes => (PREFETCH_BYTES / bytes.max(1)).clamp(1, PREFETCH_CHUNKS) as usize,
    };
    let fetch = |(coords, _): Stored| async move {
        array.stream_object(&coords).await.map(|body| (coords, body))
    };
    let mut fetches = stream::iter(objects.into_objects()).map(fetch).buffered(ahead).boxed();
    while let Some((coords, body)) = fetches.try_next().await? {
        if let Some(ObjectBody { size, first, rest }) = body {
            let name = join(&entry.path, &array.metadata.key_encoding.key(&coords));
            match first.len() as u64 == size {
                true => archive.add(&name, &[first]).await?,
                false => {
                    let content = stream::iter([Ok(first)]).chain(rest).boxed();
                    archive.add_stream(&name, size, content).await?;
                }
            }
        }
        steps.step();
    }
    steps.finish();
    Ok(())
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
    archive: &mut Archive<'_>,
    progress: &ProgressTracker,
) -> Result<()> {
    let (metadata, axis) = contiguous_chunks(entry)?;
    let mut reader = entry.reader(None, progress).await?;
    let item_size = entry.data_type.item_size().unwrap_or(0) as u64;
    let chunk_len = metadata.chunks.iter().product::<u64>() * item_size;
    for coords in Cells::of(&metadata).into_places() {
        let filled = coords.get(axis).map_or(chunk_len, |at| {
            let edge = metadata.chunks[axis];
            chunk_len / edge * edge.min(entry.shape[axis] - at * edge)
        });
        let (mut parts, mut left) = (Vec::new(), filled);
        while let Some(bytes) = reader.next(left).await? {
            left -= bytes.len() as u64;
            parts.push(bytes);
        }
        parts.push(vec![0; (chunk_len - filled) as usize].into());
        archive.add(&join(&entry.path, &metadata.key_encoding.key(&coords)), &parts).await?;
    }
    Ok(())
}
