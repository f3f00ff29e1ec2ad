//! One array of a file that is being written, and the reading of its values in bounded memory.

use bytes::Bytes;
use futures::future::try_join_all;
use futures::{StreamExt, TryStreamExt, stream};

use super::sink::Sink;
use crate::chunks::item_bytes;
use crate::dtype::DataType;
use crate::error::{Error, ErrorKind, Result};
use crate::files::byte_len;
use crate::handles::Array;
use crate::metadata::Attributes;
use crate::ops::progress::ProgressTracker;
use crate::selection::Selection;
use crate::slab::Slab;
use crate::store::BoxStream;

/// The most that is handed on at once.
pub(super) const MAX_WRITE_BYTES: u64 = 2 << 20;

#[derive(Clone)]
pub(super) enum Values {
    Slab(Slab),
    Array(Array),
}

#[derive(Clone)]
pub(super) struct Entry {
    pub path: String,
    pub data_type: DataType,
    /// As it was when the export began. The array may grow meanwhile.
    pub shape: Vec<u64>,
    pub values: Values,
}

impl Entry {
    pub(super) fn of_slab(path: String, slab: Slab) -> Entry {
        let (data_type, shape) = (slab.data_type().clone(), slab.shape().to_vec());
        Entry { path, data_type, shape, values: Values::Slab(slab) }
    }

    pub(super) fn of_array(path: String, array: Array) -> Entry {
        Entry {
            path,
            data_type: array.data_type(),
            shape: array.shape(),
            values: Values::Array(array),
        }
    }

    pub(super) fn attributes(&self) -> Attributes {
        match &self.values {
            Values::Slab(_) => Attributes::new(),
            Values::Array(array) => array.attributes(),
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

    pub(super) fn reader(&self) -> Result<Reader> {
        let slabs = match &self.values {
            Values::Slab(slab) => stream::iter([Ok(slab.clone())]).boxed(),
            Values::Array(array) => array.read_stream(self.selection()).boxed(),
        };
        Ok(Reader { slabs, current: Bytes::new(), remaining: self.len()? })
    }

    /// Sends the values as they are.
    pub(super) async fn send(&self, sink: &mut Sink, progress: &ProgressTracker) -> Result<()> {
        let mut reader = self.reader()?;
        while let Some(bytes) = reader.next(u64::MAX, progress).await? {
            // A slice would keep its whole slab alive for as long as the upload holds it.
            let is_read = matches!(self.values, Values::Array(_));
            sink.send(if is_read { Bytes::copy_from_slice(&bytes) } else { bytes }).await;
        }
        Ok(())
    }

    fn selection(&self) -> Selection {
        self.shape.iter().map(|&len| 0..len).collect::<Vec<_>>().into()
    }

    async fn preload(&self) -> Result<Entry> {
        let values = match &self.values {
            Values::Array(array) if self.value_bytes() <= MAX_WRITE_BYTES => {
                Values::Slab(array.read(self.selection()).await?)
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
pub(super) struct Reader {
    slabs: BoxStream<'static, Slab>,
    current: Bytes,
    remaining: u64,
}

impl Reader {
    /// The next bytes, `max_len` at most.
    pub(super) async fn next(
        &mut self,
        max_len: u64,
        progress: &ProgressTracker,
    ) -> Result<Option<Bytes>> {
        if self.remaining == 0 || max_len == 0 {
            return Ok(None);
        }
        while self.current.is_empty() {
            // An empty slice still holds on to its slab.
            self.current = Bytes::new();
            let shrunk = || Error::new(ErrorKind::Conflict, "an array changed during its export");
            self.current = self.slabs.try_next().await?.ok_or_else(shrunk)?.into_bytes();
        }
        let len = max_len.min(MAX_WRITE_BYTES).min(self.remaining).min(self.current.len() as u64);
        self.remaining -= len;
        progress.add(len);
        Ok(Some(self.current.split_to(len as usize)))
    }
}
