//! One array of a file that is being written, and the reading of its values in bounded memory.

use std::fs::File;
use std::io::{self, Read, Seek, SeekFrom, Write};
use std::path::Path;
use std::sync::Arc;

use bytes::Bytes;
use futures::future::try_join_all;
use futures::{StreamExt, TryStreamExt, stream};

use super::scatter::scatter;
use super::sink::Sink;
use crate::chunks::grid::{Cells, Coords};
use crate::chunks::{ArraySnapshot, Traversal, item_bytes};
use crate::dtype::DataType;
use crate::error::{Error, ErrorKind, Result};
use crate::files::byte_len;
use crate::handles::Array;
use crate::metadata::Attributes;
use crate::ops::cut::Window;
use crate::ops::inventory::Candidates;
use crate::ops::progress::ProgressTracker;
use crate::selection::Region;
use crate::slab::Slab;
use crate::store::{BoxStream, blocking};

/// The most that is handed on at once.
pub(super) const MAX_WRITE_BYTES: u64 = 2 << 20;

/// How many small arrays are read at once.
pub(super) const PRELOAD_COUNT: usize = 16;

#[derive(Clone)]
pub(super) enum Values {
    Slab(Slab),
    /// As it was when the export began. It may grow meanwhile.
    Array(Arc<ArraySnapshot>),
}

#[derive(Clone)]
pub(super) struct Entry {
    pub path: String,
    pub data_type: DataType,
    pub shape: Vec<u64>,
    pub attributes: Attributes,
    pub values: Values,
    /// The part of the array that it holds, if not all.
    cut: Option<Region>,
    /// The most that is read at once.
    max_slab_bytes: u64,
}

impl Entry {
    pub(super) fn of_slab(path: String, slab: Slab) -> Entry {
        let (data_type, shape) = (slab.data_type().clone(), slab.shape().to_vec());
        let (attributes, values) = (Attributes::new(), Values::Slab(slab));
        Entry { path, data_type, shape, attributes, values, cut: None, max_slab_bytes: 0 }
    }

    pub(super) fn of_array(
        path: String,
        array: &Array,
        window: Option<Window>,
        memory: u64,
    ) -> Entry {
        let snapshot = array.current();
        Entry {
            path,
            data_type: array.data_type(),
            shape: snapshot.metadata.shape.clone(),
            attributes: array.attributes(),
            cut: window.as_ref().map(Window::region),
            values: Values::Array(window.map_or(snapshot, |window| window.array)),
            // One slab is written while the next is read.
            max_slab_bytes: memory / 2,
        }
    }

    /// The size of the values.
    pub(super) fn len(&self) -> Result<u64> {
        byte_len(&self.data_type, &self.shape).map_err(|error| self.error_at_key(error))
    }

    /// The size of the values, or an estimate of it.
    pub(super) fn value_bytes(&self) -> u64 {
        let estimate =
            |_| self.shape.iter().copied().fold(item_bytes(&self.data_type), u64::saturating_mul);
        self.len().unwrap_or_else(estimate)
    }

    pub(super) fn npy_header(&self) -> Result<Vec<u8>> {
        self.data_type.npy_header(&self.shape[..]).map_err(|error| self.error_at_key(error))
    }

    pub(super) fn error_at_key(&self, error: Error) -> Error {
        if self.path.is_empty() {
            error
        } else {
            error.context(format_args!("array {:?}", self.path))
        }
    }

    /// Reads the values in C order. If that would fetch chunks again and again, they pass through a
    /// temporary file in `folder`.
    pub(super) async fn reader<'a>(
        &self,
        folder: Option<&Path>,
        progress: &'a ProgressTracker,
    ) -> Result<Reader<'a>> {
        let (slabs, progress) = match (&self.values, folder) {
            (Values::Slab(slab), _) => {
                (stream::iter([Ok(slab.clone().into_bytes())]).boxed(), Some(progress))
            }
            (Values::Array(array), Some(folder))
                if array.refetches_in_c_order(self.max_slab_bytes) =>
            {
                (self.spool(array, folder, progress).await?, None)
            }
            (Values::Array(array), _) => {
                let slabs = self.read(array, Traversal::COrder).await?;
                (slabs.map_ok(|(_, slab)| slab.into_bytes()).boxed(), Some(progress))
            }
        };
        Ok(Reader { slabs, current: Bytes::new(), remaining: self.len()?, progress })
    }

    /// Sends the values as they are.
    pub(super) async fn send(&self, sink: &mut Sink, progress: &ProgressTracker) -> Result<()> {
        if let (Values::Array(array), Sink::File(file)) = (&self.values, &mut *sink) {
            let start = file.reserve(self.len()?);
            let mut blocks = self.read(array, Traversal::Blocks).await?;
            while let Some((position, block)) = blocks.try_next().await? {
                let (shape, bytes) = (self.shape.clone(), block.as_bytes().len() as u64);
                file.change(bytes, move |file| {
                    scatter(&shape, &position, &block, |at, run| file.write_at(start + at, run))
                })
                .await?;
                progress.add(bytes);
            }
            return Ok(());
        }
        let mut reader = self.reader(None, progress).await?;
        while let Some(bytes) = reader.next(u64::MAX).await? {
            // A slice would keep its whole slab alive for as long as the upload holds it.
            let is_read = matches!(self.values, Values::Array(_));
            sink.send(if is_read { Bytes::copy_from_slice(&bytes) } else { bytes }).await?;
        }
        Ok(())
    }

    async fn read(
        &self,
        array: &Arc<ArraySnapshot>,
        traversal: Traversal,
    ) -> Result<BoxStream<'static, (Coords, Slab)>> {
        Ok(self.listed(array).await?.read_stream(
            self.region(),
            traversal,
            Some(self.max_slab_bytes),
        ))
    }

    /// Writes the values to a file without a name, block by block, and reads that from its start.
    async fn spool(
        &self,
        array: &Arc<ArraySnapshot>,
        folder: &Path,
        progress: &ProgressTracker,
    ) -> Result<BoxStream<'static, Bytes>> {
        let failed = |cause: io::Error| Error::io("keep the values in a temporary file", &cause);
        let folder = folder.to_owned();
        let mut file = blocking(move || tempfile::tempfile_in(folder).map_err(failed)).await?;
        let mut blocks = self.read(array, Traversal::Blocks).await?;
        while let Some((position, block)) = blocks.try_next().await? {
            let (shape, bytes) = (self.shape.clone(), block.as_bytes().len() as u64);
            let write = move || {
                scatter(&shape, &position, &block, |at, run| {
                    file.seek(SeekFrom::Start(at)).and_then(|_| file.write_all(run)).map_err(failed)
                })?;
                file.rewind().map_err(failed).map(|()| file)
            };
            file = blocking(write).await?;
            progress.add(bytes);
        }
        let read = move |file: File| {
            blocking(move || {
                let mut bytes = Vec::with_capacity(MAX_WRITE_BYTES as usize);
                (&file).take(MAX_WRITE_BYTES).read_to_end(&mut bytes).map_err(failed)?;
                Ok((!bytes.is_empty()).then(|| (bytes.into(), file)))
            })
        };
        Ok(stream::try_unfold(file, read).boxed())
    }

    fn region(&self) -> Region {
        self.cut
            .clone()
            .unwrap_or_else(|| Region::from_ranges(self.shape.iter().map(|&len| 0..len)))
    }

    /// The array, such that a chunk which goes while the others are read is an error. The source of a cut
    /// may be too large to list.
    async fn listed(&self, array: &Arc<ArraySnapshot>) -> Result<Arc<ArraySnapshot>> {
        if self.cut.is_some() || Cells::of(&array.metadata).count() < 2 {
            return Ok(array.clone());
        }
        Ok(Candidates::list(array).await?.array)
    }

    async fn preload(&self) -> Result<Entry> {
        let values = match &self.values {
            Values::Array(array) if self.value_bytes() <= MAX_WRITE_BYTES => {
                Values::Slab(self.listed(array).await?.read(&self.region(), None).await?)
            }
            values => values.clone(),
        };
        Ok(Entry { values, ..self.clone() })
    }
}

/// Reads the small ones together, since one after another they would only wait for the network.
pub(super) async fn preloaded(entries: &[Entry]) -> Result<Vec<Entry>> {
    try_join_all(entries.iter().map(Entry::preload)).await
}

/// An array's values in C order and little-endian.
pub(super) struct Reader<'a> {
    slabs: BoxStream<'static, Bytes>,
    current: Bytes,
    remaining: u64,
    /// `None` if the values have been counted already.
    progress: Option<&'a ProgressTracker>,
}

impl<'a> Reader<'a> {
    pub(super) fn into_stream(self) -> BoxStream<'a, Bytes> {
        let next = |mut reader: Self| async move {
            Ok(reader.next(u64::MAX).await?.map(|bytes| (bytes, reader)))
        };
        stream::try_unfold(self, next).boxed()
    }

    /// The next bytes, `max_len` at most.
    pub(super) async fn next(&mut self, max_len: u64) -> Result<Option<Bytes>> {
        if self.remaining == 0 || max_len == 0 {
            return Ok(None);
        }
        while self.current.is_empty() {
            // An empty slice still holds on to its slab.
            self.current = Bytes::new();
            let shrunk = || Error::new(ErrorKind::Conflict, "an array changed during its export");
            self.current = self.slabs.try_next().await?.ok_or_else(shrunk)?;
        }
        let len = max_len.min(MAX_WRITE_BYTES).min(self.remaining).min(self.current.len() as u64);
        self.remaining -= len;
        self.progress.iter().for_each(|progress| progress.add(len));
        Ok(Some(self.current.split_to(len as usize)))
    }
}
