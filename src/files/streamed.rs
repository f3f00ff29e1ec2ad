//! The values of a deflated array, as ranges that are inflated when they are asked for.

use std::ops::Range;

use bytes::Bytes;
use parking_lot::Mutex;

use super::inflater::{Inflater, STEP_BYTES};
use super::method::Method;
use super::window::{Window, check_length};
use crate::chunks::FileRange;
use crate::error::{Error, Result};
use crate::store::{BoxFuture, ReadAt, Uninit};

/// A file may go on after its array, and the checksum covers that too.
const MAX_TRAILING_BYTES: u64 = 1 << 20;

pub(super) struct Streamed {
    stored: Window,
    method: Method,
    /// Where the values lie in the inflated content.
    values: Range<u64>,
    /// Where the last range ended. One that starts before that is inflated from the start again.
    paused: Mutex<Option<Inflater>>,
    readers: tokio::sync::Mutex<()>,
}

impl Streamed {
    pub(super) fn new(stored: Window, method: Method, values: Range<u64>) -> Streamed {
        Streamed { stored, method, values, paused: Mutex::default(), readers: Default::default() }
    }

    async fn inflate(&self, Range { start, end }: Range<u64>) -> Result<Bytes> {
        let paused = self.paused.lock().take().filter(|paused| paused.position() <= start);
        let mut inflater =
            paused.unwrap_or_else(|| Inflater::new(self.stored.clone(), self.method, Bytes::new()));
        let mut parts = Vec::new();
        while inflater.position() < end {
            let (at, part);
            at = inflater.position();
            let len = STEP_BYTES.min(if at < start { start } else { end } - at);
            (inflater, part) = inflater.next(len).await?;
            if (part.len() as u64) < len {
                check_length("the array's data", self.values.end, inflater.position())?;
            }
            parts.extend((at >= start).then_some(part));
        }
        if end < self.values.end {
            *self.paused.lock() = Some(inflater);
        } else if inflater.next(MAX_TRAILING_BYTES + 1).await?.1.len() as u64 > MAX_TRAILING_BYTES {
            return Err(Error::corrupt("more than 1 MiB follows the array's data"));
        }
        Ok(if parts.len() == 1 { parts.remove(0) } else { parts.concat().into() })
    }
}

impl ReadAt for Streamed {
    fn size(&self) -> u64 {
        self.values.end - self.values.start
    }

    fn read_uninit<'a>(&self, _: u64, _: &'a mut Uninit) -> Result<&'a mut [u8]> {
        Err(Error::unsupported("a deflated array has no direct path"))
    }
}

impl FileRange for Streamed {
    fn url(&self) -> String {
        self.stored.url()
    }

    fn origin(&self) -> u64 {
        self.stored.origin()
    }

    fn is_local(&self) -> bool {
        false
    }

    fn is_mapped(&self) -> bool {
        false
    }

    fn sequential_lock(&self) -> Option<&tokio::sync::Mutex<()>> {
        Some(&self.readers)
    }

    fn fetch(&self, range: Range<u64>) -> BoxFuture<'_, Bytes> {
        Box::pin(async move {
            check_length("the read", range.end, self.size())?;
            self.inflate(self.values.start + range.start..self.values.start + range.end).await
        })
    }
}
